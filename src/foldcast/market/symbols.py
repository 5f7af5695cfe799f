"""What a name says of an instrument: which files are its own, and what kind of market it is."""

import re
from collections import defaultdict
from pathlib import Path, PurePath

from foldcast.config.base import AssetClass
from foldcast.config.data import Instrument, Leader
from foldcast.errors import DataError
from foldcast.market.tables import SUFFIXES, is_data_file

LEADERS: dict[Leader, tuple[str, ...]] = {
    "btc": ("BTCUSDT", "BTCUSD", "BTCUSDC", "XBTUSD", "BTC"),
    "spy": ("SPY",),
    "dxy": ("DXY", "DXYNYB", "USDX"),
    "vix": ("VIX",),
}
LIVE_LEADERS: dict[Leader, str] = {"btc": "BTC/USDT", "spy": "SPY", "dxy": "DX-Y.NYB", "vix": "^VIX"}
_MONEY = "USD|EUR|GBP|JPY|CHF|AUD|NZD|CAD|SEK|NOK|DKK|SGD|HKD|CNH|CNY|MXN|ZAR|TRY|PLN|HUF|CZK|INR|KRW|BRL|ILS|THB"
_COINS = "BTC|XBT|ETH|SOL|XRP|BNB|ADA|DOGE|LTC|DOT|AVAX|LINK|TRX|BCH|XLM"
_KINDS: list[tuple[str, AssetClass, str]] = [
    (rf"(^|_)({_MONEY})[-_/]?({_MONEY})([._-].*|M|\d+)?$|=X$", "forex_commodity", "forex"),
    (r"^(DXY|DX-Y\.NYB|USDX)$", "forex_commodity", "dxy"),
    (r"^(UKOIL|UKOUSD|XBRUSD|BRENT)", "forex_commodity", "brent"),
    (r"(^|_)(X(AU|AG|PT|PD|TI|NG|CU)[-_/]?[A-Z]{3}|USOIL|WTI[A-Z]{3})|=F$|FUTURES", "forex_commodity", "metals"),
    (rf"/|..USD[TC]|.[-_]({_MONEY})$|(^|_)(({_COINS})[-_]?({_MONEY}|{_COINS})|BTC|ETH)$", "crypto", "24/7"),
    (r"^\^?VIX$", "equity", "cboe@00"),
]
# Yahoo's endings. Its hourly bars keep the opening minute across a lunch break.
_EXCHANGES = {"L": "XLON", "DE": "XETR", "PA": "XPAR", "AS": "XAMS", "SW": "XSWX", "MI": "XMIL", "MC": "XMAD"}
_EXCHANGES |= {"ST": "XSTO", "OL": "XOSL", "CO": "XCSE", "HE": "XHEL", "BR": "XBRU", "TO": "XTSE", "AX": "XASX"}
_EXCHANGES |= {"T": "XTKS@00", "HK": "XHKG@30", "SS": "XSHG@30", "SZ": "XSHG@30", "NS": "XBOM", "BO": "XBOM"}
_EXCHANGES |= {"KS": "XKRX", "TW": "XTAI", "SA": "BVMF", "MX": "XMEX", "JO": "XJSE", "SI": "XSES"}
_INDEXES = {"^FTSE": "L", "^GDAXI": "DE", "^STOXX50E": "DE", "^FCHI": "PA", "^N225": "T", "^HSI": "HK", "^NSEI": "NS"}

_DETAIL = r"\d+ ?(m|min|minutes?|h|hours?|d|day)|[mhd]\d+|hourly|daily|minute|(19|20)\d\d([-_.]?\d\d)*"
_AFTER_NAME = rf"(?i)[-_., ]+({_DETAIL}|d|us|1|5|15|30|60|240|720|1440|historical|candlestick|data|ohlcv?)([-_., ].*)?$"


def symbol_key(symbol: str) -> str:
    """BTC/USDT, btc_usdt and BTCUSDT are one symbol."""
    return re.sub(r"[\W_]", "", symbol).upper()


def symbol_of(file: PurePath) -> str:
    """The symbol in a file's name, without timeframe or dates. A file named by those alone takes its folder's name."""
    name = file.name
    while PurePath(name).suffix.lower() in SUFFIXES:
        name = PurePath(name).stem
    if (
        file.parent.name
        and re.fullmatch(rf"(?i)({_DETAIL}|part|data|bars)([-_].*)?", name)
        and not re.fullmatch(_DETAIL, file.parent.name)
    ):
        return file.parent.name.removeprefix("symbol=")
    name = re.sub(_AFTER_NAME, "", re.sub(r"^DAT_(ASCII|MT|XLSX)_", "", name))
    return re.sub(r"^([A-Z]{6})(1|5|15|30|60|240|1440|[MHD]\d+)$", r"\1", name)


def bar_files(folder: Path, skip: Path | None = None) -> dict[str, list[Path]]:
    """The data files in and under a folder, in order of name, by the key of their symbol."""
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder: correct [data] bars, or --bars")
    found = defaultdict(list)
    for file in sorted(folder.rglob("*")):
        if is_data_file(file.relative_to(folder)) and file.is_file() and file != skip:
            found[symbol_key(symbol_of(file.relative_to(folder)))].append(file)
    return dict(found)


def guess_instrument(symbol: str) -> Instrument:
    """A class and a calendar from the name alone. What it does not tell is taken for a New York stock."""
    name = symbol.upper()
    for pattern, asset_class, calendar in _KINDS:
        if re.search(pattern, name):
            return Instrument(asset_class=asset_class, calendar=calendar)
    ending = _INDEXES.get(name) or name.partition(".")[2]
    return Instrument(asset_class="equity", calendar=_EXCHANGES.get(ending, "XNYS"))
