"""One rule from any model's forecasts to positions, and their returns after costs.

Each forecast is a trade of its own: in at the first open after the origin, out at the target's close, paying for both.
"""

from datetime import timedelta

import numpy as np
import polars as pl

from foldcast.config.stack import TradingSettings

BAND = 2.5631  # p90 - p10 of a normal distribution, in deviations
LOGISTIC = 1.702  # scales the logistic curve to within 0.01 of the normal one


def positions(forecasts: pl.DataFrame, rule: TradingSettings) -> pl.DataFrame:
    """Add position, turnover and cost to rows with asset_class, sigma, q10, q50, q90 and, if there is one, p_up."""
    spread = (pl.col("q90") - pl.col("q10")).clip(1e-9)
    deviation = spread / BAND * pl.col("sigma")
    lean = pl.col("q50") * pl.col("sigma") / deviation  # the expected move, in deviations
    if rule.head == "direction" and "p_up" in forecasts.columns:
        lean = pl.coalesce((pl.col("p_up") / (1 - pl.col("p_up"))).log() / LOGISTIC, lean)
    one_side = pl.col("asset_class").replace_strict(rule.costs, return_dtype=pl.Float64)
    trades = (
        (lean.abs() * deviation > rule.min_edge * 2 * one_side)
        & (lean.abs() > 1e-9)
        & (1 / (1 + (-LOGISTIC * lean.abs()).exp()) >= rule.min_confidence)
        & (spread <= (rule.max_spread or np.inf))
    )
    size = (rule.risk / deviation).clip(0, rule.max_position) if rule.size == "risk" else rule.max_position
    held = forecasts.with_columns(position=pl.when(trades).then(lean.sign() * size).otherwise(0.0))
    turnover = 2 * pl.col("position").abs()
    return held.with_columns(turnover=turnover, cost=turnover * one_side)


def trade(forecasts: pl.DataFrame, rule: TradingSettings) -> pl.DataFrame:
    """`positions`, with gross_return and net_return from `tradable_return`: null until the label is known."""
    gross = pl.col("position") * pl.col("tradable_return")
    return positions(forecasts, rule).with_columns(gross_return=gross, net_return=gross - pl.col("cost"))


def daily_returns(trades: pl.DataFrame, *by: str) -> pl.DataFrame:
    """date, net_return, gross_return, cost and turnover, with capital split evenly over the forecasts due each day.

    Trades due on neighbouring days overlap, so these returns are not independent: resample them in blocks.
    """
    closed = trades.filter(pl.col("origin_kind") != "latest").drop_nulls("net_return")
    date = (pl.col("target_ts") - timedelta(microseconds=1)).dt.date().alias("date")
    means = pl.col("net_return", "gross_return", "cost", "turnover").implode().list.mean()
    return closed.sort("target_ts", "symbol", "origin_ts").group_by(*by, date).agg(means).sort(*by, "date")


def days_a_year(dates: pl.Series) -> float:
    """How many daily returns these dates give in a year."""
    return 365.25 * len(dates) / ((dates[-1] - dates[0]).days + 1)


def annual_sharpe(daily: pl.DataFrame) -> float:
    """Of `daily_returns`, after costs. A model that never trades scores zero."""
    returns = daily["net_return"].to_numpy()
    if len(returns) < 2 or not returns.std():
        return 0.0
    return float(returns.mean() / returns.std() * np.sqrt(days_a_year(daily["date"])))
