"""Read the market out of the store."""

from datetime import datetime

import polars as pl

from foldcast.config.data import Instrument
from foldcast.market.history import BAR_SCHEMA, RELEASE_SCHEMA, History
from foldcast.store.database import Store


def load_history(store: Store, instruments: dict[str, Instrument], as_of: datetime) -> History:
    """The instruments' bars and all releases, as they were known at `as_of`."""
    wanted = pl.DataFrame(
        [(symbol, item.timeframe) for symbol, item in instruments.items()],
        schema={"symbol": pl.String, "timeframe": pl.String},
        orient="row",
    )
    with store.as_of(as_of):
        bars = store.query(
            f"SELECT symbol, {', '.join(BAR_SCHEMA)} FROM bars JOIN wanted USING (symbol, timeframe) ORDER BY 1, 2",
            wanted=wanted,
        )
        releases = store.query(f"SELECT {', '.join(RELEASE_SCHEMA)} FROM releases ORDER BY ALL")
    series = bars.partition_by("symbol", as_dict=True, include_key=False)
    return History(instruments, {symbol: frame for (symbol,), frame in series.items()}, releases, as_of)


def last_closes(store: Store, instruments: dict[str, Instrument]) -> dict[str, datetime]:
    """The newest close among each class's forecast symbols."""
    newest = store.query("SELECT symbol, max(closed_at) FROM bars GROUP BY ALL ORDER BY 2, 1").iter_rows()
    forecast = {symbol: item.asset_class for symbol, item in instruments.items() if item.forecast}
    return {forecast[symbol]: close for symbol, close in newest if symbol in forecast}
