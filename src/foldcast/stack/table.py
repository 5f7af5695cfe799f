"""The wide table: one row for each forecast of a symbol, with every member's quantiles side by side.

Quantiles and the outcome `y` are log returns in units of `sigma`, the trailing volatility over the horizon.
"""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
import polars as pl

from foldcast.forecasters.protocol import LEVELS

QUANTILES = ("q10", "q50", "q90")
ROW = ("symbol", "horizon", "origin_ts")
ORIGIN = ("target_ts", "steps", "last_close", "sigma", "origin_kind", "event_context")
TREND_BARS, CALM_BARS = 72, 1500


def wide_table(predictions: pl.DataFrame, labels: pl.DataFrame, states: pl.DataFrame) -> pl.DataFrame:
    """Rows of `ml_predictions` and `labels`, and each symbol's `market_state`, as one table in order of time.

    A forecast made inside its model's training period counts as missing.
    """
    usable = predictions.filter(~pl.col("in_sample")).sort("model_name")
    table = usable.unique(ROW, keep="last").select(*ROW, "asset_class", *ORIGIN)
    for (model,), rows in usable.partition_by("model_name", as_dict=True).items():
        prices = (
            pl.col(name).alias(column) for name, column in zip(("p10", "p50", "p90"), columns(model), strict=True)
        )
        returns = [(price / pl.col("last_close")).log() for price in prices]
        table = table.join(rows.select(*ROW, *returns), on=ROW, how="left")
    outcomes = labels.select(*ROW, "target_ts", "realized_return", "tradable_return", "known_at")
    return (
        table.join(outcomes, on=[*ROW, "target_ts"], how="left")
        .join(states, on=["symbol", "origin_ts"], how="left")
        .with_columns(
            pl.col("^q[159]0:.*$") / pl.col("sigma"),
            y=pl.col("realized_return").log1p() / pl.col("sigma"),
            event=pl.col("event_context").str.json_path_match("$.releases[0]").is_not_null(),
        )
        .sort("origin_ts", "symbol", "horizon")
    )


def market_state(bars: pl.DataFrame) -> pl.DataFrame:
    """At each bar's close: `trend`, the recent move in its own deviations, and `turbulence`, recent over usual."""
    step = pl.col("close").log().diff()
    recent = (step**2).rolling_sum(TREND_BARS, min_samples=2).clip(1e-16).sqrt()
    variance = [(step**2).ewm_mean(span=span).clip(1e-16) for span in (TREND_BARS, CALM_BARS)]
    return bars.select(
        origin_ts="closed_at",
        trend=step.rolling_sum(TREND_BARS, min_samples=2) / recent,
        turbulence=(variance[0] / variance[1]).sqrt(),
    )


def columns(model: str) -> list[str]:
    return [f"{quantile}:{model}" for quantile in QUANTILES]


def with_models(table: pl.DataFrame, models: Sequence[str]) -> pl.DataFrame:
    """The table with empty columns for those models that have no forecast in it."""
    absent = [name for model in models for name in columns(model) if name not in table.columns]
    return table.with_columns(pl.lit(None, pl.Float64).alias(name) for name in absent)


def member_quantiles(table: pl.DataFrame, members: Sequence[str]) -> np.ndarray:
    """Shaped [row, member, level], with NaN where a member is missing."""
    names = [name for member in members for name in columns(member)]
    return with_models(table, members).select(names).to_numpy(order="c").reshape(len(table), len(members), 3)


def with_quantiles(table: pl.DataFrame, quantiles: np.ndarray) -> pl.DataFrame:
    return table.with_columns(pl.Series(name, quantiles[:, level]) for level, name in enumerate(QUANTILES))


def member_forecasts(table: pl.DataFrame, model: str) -> pl.DataFrame:
    """The rows that one model forecast, with its quantiles as q10, q50 and q90."""
    own = with_models(table, [model]).with_columns(**dict(zip(QUANTILES, columns(model), strict=True)))
    return own.drop("p_up", strict=False).drop_nulls("q50")


def known(table: pl.DataFrame, instant: datetime) -> pl.DataFrame:
    """The rows that may be learned from at `instant`: labelled by then, and not dependent on when runs happened."""
    return table.filter(pl.col("known_at") <= instant, pl.col("origin_kind") != "latest")


def pinball(y: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Each row's quantile loss, averaged over the three levels."""
    error, levels = y[:, None] - quantiles, np.array(LEVELS)
    return np.maximum(levels * error, (levels - 1) * error).mean(axis=1)


def loss(forecasts: pl.DataFrame) -> np.ndarray:
    return pinball(forecasts["y"].to_numpy(), forecasts.select(QUANTILES).to_numpy())
