"""What serves each origin of one asset class and horizon, calibrated, and the positions that every model takes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from foldcast.config.forecast import BASELINE, ENSEMBLE
from foldcast.config.stack import StackSettings
from foldcast.keys import seed
from foldcast.market.history import UTC_TIME
from foldcast.stack.conformal import calibrate
from foldcast.stack.gate import Decision, decide
from foldcast.stack.refit import Refit
from foldcast.stack.table import QUANTILES, ROW, columns, member_forecasts
from foldcast.stack.trading import trade

SERVED = "served"
TRADE = (*ROW, "model_name", "target_ts", "origin_kind", "known_at")
RETURNS = ("position", "turnover", "cost", "gross_return", "net_return")
GATE_SCHEMA: dict[str, Any] = {
    "decided_at": UTC_TIME,
    **dict.fromkeys(["served", "reason", "rival"], pl.String),
    **dict.fromkeys(["days", "streak"], pl.Int32),
    **dict.fromkeys(["ensemble_sharpe", "rival_sharpe", "low", "high"], pl.Float64),
}


class Serving(NamedTuple):
    served: pl.DataFrame  # the table, with the served q10, q50 and q90, model_name, branch, reason and widening
    trades: pl.DataFrame
    gate: pl.DataFrame


def serve(table: pl.DataFrame, refits: Sequence[Refit], settings: StackSettings) -> Serving:
    """`table` is a wide table with the ensemble's columns from `forecast_period`."""
    models = dict.fromkeys([ENSEMBLE, *refits[0].members, BASELINE])
    trades = _trades(pl.concat(_forecasts(table, model) for model in models), refits)
    decisions: list[Decision] = []
    for refit in refits:
        decisions.append(decide(table, trades, refit, decisions[-1] if decisions else None))
    periods = zip(refits, decisions, strict=True)
    chosen = pl.concat(_choose(refit.rows(table), refit, decision) for refit, decision in periods)
    served = pl.concat(
        _bands(table, model, settings.resolved()).join(rows, on=ROW).sort("origin_ts", "symbol")
        for (model,), rows in sorted(chosen.partition_by("model_name", as_dict=True).items())
    )
    own_odds = pl.when(pl.col("model_name") == ENSEMBLE).then("p_up")
    served_trades = _trades(served.with_columns(p_up=own_odds, model_name=pl.lit(SERVED)), refits)
    gate = pl.DataFrame([vars(decision) for decision in decisions], schema=GATE_SCHEMA)
    return Serving(served, pl.concat([trades, served_trades]), gate)


def _forecasts(table: pl.DataFrame, model: str) -> pl.DataFrame:
    odds = pl.when(model == ENSEMBLE).then("stack_odds")
    own = member_forecasts(table.with_columns(stack_odds="p_up"), model)
    return own.with_columns(p_up=odds, model_name=pl.lit(model))


def _trades(forecasts: pl.DataFrame, refits: Sequence[Refit]) -> pl.DataFrame:
    return pl.concat(trade(refit.rows(forecasts), refit.trading).select(*TRADE, *RETURNS) for refit in refits)


def _choose(rows: pl.DataFrame, refit: Refit, decision: Decision) -> pl.DataFrame:
    """The gate's choice for each row or, where that model has no forecast, the next best that has one."""
    order = dict.fromkeys([decision.served, *decision.ranking, BASELINE])
    model = pl.coalesce(pl.when(pl.col(columns(name)[1]).is_not_null()).then(pl.lit(name)) for name in order)
    as_decided = model == decision.served
    branch = pl.col("ensemble_branch") if decision.served == ENSEMBLE else pl.lit("single")
    # A row's own inputs, without the other symbols' history: adding a symbol must not revise what was served.
    inputs = pl.struct(
        "target_ts",
        "origin_kind",
        *(name for member in sorted(order) if member != ENSEMBLE for name in columns(member)),
    )
    return rows.select(
        *ROW,
        model_name=model,
        branch=pl.when(as_decided).then(branch).otherwise(pl.lit("fallback")),
        reason=pl.when(as_decided)
        .then(pl.lit(decision.reason))
        .otherwise(pl.lit(f"{decision.served} has no forecast")),
        input_key=inputs.hash(seed(refit.recipe, refit.trading, refit.start)),
    ).drop_nulls("model_name")


def _bands(table: pl.DataFrame, model: str, settings: StackSettings) -> pl.DataFrame:
    """A model is calibrated on its own whole record, so its bands are ready on the day it starts to serve."""
    forecasts = member_forecasts(table, model)
    bands = calibrate(forecasts, settings) if settings.calibrate else forecasts.with_columns(widening=0.0)
    return table.join(bands.select(*ROW, *QUANTILES, "widening"), on=ROW)
