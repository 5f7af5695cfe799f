"""A workspace's own bars as an era table: one era a date, with features and target ranked across symbols."""

from datetime import datetime

import polars as pl

from foldcast.errors import DataError
from foldcast.market.history import History
from foldcast.tabular.table import EraTable, split_eras

MIN_SYMBOLS = 3
RANK_LEVELS = 100

_close, _change = pl.col("close"), pl.col("close").log().diff()
FEATURES = {
    **{f"feature_return_{days}": _close / _close.shift(days) for days in (1, 5, 21, 63, 126, 252)},
    **{f"feature_volatility_{days}": _change.rolling_std(days) for days in (21, 63)},
    "feature_best_day_21": _change.rolling_max(21),
    "feature_range_5": (pl.col("high") / pl.col("low")).rolling_mean(5),
    "feature_to_average_50": _close / _close.rolling_mean(50),
    "feature_to_high_252": _close / _close.rolling_max(252),
    "feature_volume_5_to_63": pl.col("volume").rolling_mean(5) / pl.col("volume").rolling_mean(63),
}


def eras_from_bars(history: History, labels_through: datetime, horizon: int = 5) -> EraTable:
    """The eras whose targets were all known by `labels_through`, and the newest era, without a target.

    The target is the rank of the return over `horizon` trading days. It starts at the close after the era's own,
    a price that can still be had when the features are known.
    """
    symbols = [_symbol_rows(history.bars(symbol), symbol, horizon) for symbol in history.symbols()]
    rows = pl.concat(symbols).filter(_enough_symbols()) if symbols else pl.DataFrame()
    if rows.is_empty():
        raise DataError(f"eras need bars of {MIN_SYMBOLS} symbols on the same dates: ingest more, or give --data")
    known = (pl.col("known_at").max().over("era") <= labels_through) & pl.col("later_return").is_not_null()
    live = rows.filter(pl.col("era") == pl.col("era").max())
    rows = pl.concat([rows.filter(known).filter(_enough_symbols()), live]).sort("era", "id")
    levels = ((_rank(pl.col(name).fill_nan(None)) - 0.5) * RANK_LEVELS for name in FEATURES)
    features = rows.select(level.round().fill_null(0).cast(pl.Int8) for level in levels)
    rows = rows.select("id", "era", "origin_ts", "known_at", target=_rank(pl.col("later_return")).cast(pl.Float32))
    return EraTable(features.to_numpy(order="c"), list(FEATURES), rows, split_eras(rows))


def _symbol_rows(bars: pl.DataFrame, symbol: str, horizon: int) -> pl.DataFrame:
    days = bars.group_by(era=pl.col("ts").dt.date(), maintain_order=True).agg(
        pl.col("closed_at", "close").last(), pl.col("high").max(), pl.col("low").min(), pl.col("volume").sum()
    )
    return days.select(
        pl.col("era").cast(pl.String),
        id=pl.lit(symbol),
        origin_ts="closed_at",
        known_at=pl.col("closed_at").shift(-1 - horizon),
        later_return=_close.shift(-1 - horizon) / _close.shift(-1) - 1,
        **FEATURES,
    )


def _enough_symbols() -> pl.Expr:
    return pl.len().over("era") >= MIN_SYMBOLS


def _rank(values: pl.Expr) -> pl.Expr:
    """Between 0 and 1 within the era."""
    return ((values.rank() - 0.5) / values.count()).over("era")
