"""The regime canary: how far Kronos, which was trained on these markets, has drifted from zero-shot Chronos-2."""

from datetime import datetime, timedelta

import polars as pl

from foldcast.config.members import CanarySettings

CHRONOS = "chronos-2"
KRONOS_BASES = ("kronos-base", "kronos-small", "kronos-mini", "kronos-local")
QUANTILES = ("p10", "p50", "p90")
KEYS = ("asset_class", "symbol", "origin_ts", "horizon")
QUARTILES_PER_DEVIATION = 1.349
MIN_DEVIATION = 0.05


def canary(predictions: pl.DataFrame, settings: CanarySettings) -> pl.DataFrame:
    """asset_class, ts, divergence, threshold and tripped, at the UTC midnight after each day with forecasts.

    `predictions` has the columns of ml_predictions and `asset_class`. A row uses origins before its `ts` only,
    and its threshold those before its own running window.
    """
    window = f"{settings.window_days}d"
    running = pl.col("total").rolling_sum_by("ts", window) / pl.col("count").rolling_sum_by("ts", window)
    days = (
        divergences(predictions)
        .group_by("asset_class", ts=pl.col("origin_ts").dt.truncate("1d") + timedelta(days=1))
        .agg(total=pl.col("divergence").sum(), count=pl.len())
        .sort("asset_class", "ts")
        .select("asset_class", "ts", divergence=running.over("asset_class").round(9))
    )
    classes = days.partition_by("asset_class") or [days]
    return pl.concat(_trips(_thresholds(rows, settings), settings.cooldown_days) for rows in classes)


def divergences(predictions: pl.DataFrame) -> pl.DataFrame:
    """The mean gap between the two members' quantiles as a share of their mean band, one bar ahead.

    Release origins are left out: they come in bunches, and would trip the canary on schedule.
    """
    rows = predictions.filter(pl.col("origin_kind") == "grid", ~pl.col("in_sample"), pl.col("steps") == 1)
    present = set(rows["model_name"].unique())
    kronos = next((name for name in KRONOS_BASES if name in present), KRONOS_BASES[0])
    ours, theirs = (rows.filter(model_name=name).select(*KEYS, *QUANTILES) for name in (kronos, CHRONOS))
    gap = pl.mean_horizontal((pl.col(name) - pl.col(f"{name}_right")).abs() for name in QUANTILES)
    band = (pl.col("p90") - pl.col("p10") + pl.col("p90_right") - pl.col("p10_right")) / 2
    return ours.join(theirs, KEYS).filter(band > 0).select(*KEYS, divergence=(gap / band).clip(0, 2)).sort(KEYS)


def _thresholds(days: pl.DataFrame, settings: CanarySettings) -> pl.DataFrame:
    """So many robust deviations above the median of earlier log divergences, which an old break barely moves."""
    level = pl.col("divergence").clip(1e-6).log()
    deviation = ((level.quantile(0.75) - level.quantile(0.25)) / QUARTILES_PER_DEVIATION).clip(MIN_DEVIATION)
    enough = pl.col("day").max() - pl.col("day").min() >= timedelta(days=settings.min_history_days)
    threshold = pl.when(enough).then((level.median() + settings.deviations * deviation).exp())
    period, offset = f"{settings.history_days}d", f"-{settings.history_days + settings.window_days}d"
    earlier = days.with_columns(day="ts").rolling("ts", period=period, offset=offset).agg(threshold=threshold)
    return days.with_columns(earlier["threshold"])


def _trips(days: pl.DataFrame, cooldown_days: int) -> pl.DataFrame:
    trips: list[datetime] = []
    for ts in days.filter(pl.col("divergence") > pl.col("threshold"))["ts"]:
        if not trips or ts - trips[-1] >= timedelta(days=cooldown_days):
            trips.append(ts)
    return days.with_columns(tripped=pl.col("ts").is_in(pl.Series(trips, dtype=days["ts"].dtype).implode()))
