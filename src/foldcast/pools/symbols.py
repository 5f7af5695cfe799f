"""Which of a workspace's symbols a pool holds."""

import re
from collections.abc import Collection

from foldcast.config.data import Instrument
from foldcast.config.pools import CASH
from foldcast.errors import ConfigError

DEFAULT_SIZE = 10
_QUOTES = ("USDT", "USD", "USDC")


def default_symbols(instruments: dict[str, Instrument], listed: Collection[str]) -> tuple[str, ...]:
    """The first class with two symbols, else all symbols, else the only one and cash. `listed` ones are preferred."""
    traded = [name for name, item in instruments.items() if item.forecast and not item.retired]
    traded = [name for name in traded if name in listed] or traded
    classes = ("crypto", "forex_commodity", "equity")
    groups = ([name for name in traded if instruments[name].asset_class == kind] for kind in classes)
    chosen = next((group for group in groups if len(group) > 1), traded)[:DEFAULT_SIZE]
    return (*chosen, CASH) if len(chosen) == 1 else tuple(chosen)


def resolve(token: str, known: Collection[str]) -> str:
    """The symbol itself, or its dollar pair: BTC finds BTCUSDT, BTC-USD or BTC/USDC."""
    if token in known or token == CASH:
        return token
    plain = {re.sub(r"[-_/]", "", name): name for name in sorted(known)}
    if found := next((plain[token + quote] for quote in _QUOTES if token + quote in plain), None):
        return found
    raise ConfigError(f"the workspace has no bars of '{token}': choose from {', '.join([*sorted(known), CASH])}")
