"""The gate: the ensemble serves only while its Sharpe ratio after costs leads every member's by a margin."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import polars as pl

from foldcast.config.forecast import BASELINE, ENSEMBLE
from foldcast.evaluation.difference import sharpe_difference
from foldcast.stack.refit import Refit
from foldcast.stack.table import known, loss, member_forecasts
from foldcast.stack.trading import annual_sharpe, daily_returns, days_a_year

FIRST_CHOICE = "volatility"  # until there are labels to choose by
INCUMBENCY = 0.01  # a member takes over from another only with a loss lower by this share


@dataclass(frozen=True)
class Decision:
    """What serves from `decided_at`. Sharpe ratios are annual, and `low` to `high` is the lead's 95% interval."""

    decided_at: datetime
    ranking: tuple[str, ...]  # the members, best first by quantile loss
    served: str
    reason: str  # holds no figure, since those may come from the reserve
    days: int = 0
    streak: int = 0  # decisions in a row, to this one, at which the ensemble passed
    ensemble_sharpe: float | None = None
    rival: str | None = None
    rival_sharpe: float | None = None
    low: float | None = None
    high: float | None = None


def decide(table: pl.DataFrame, trades: pl.DataFrame, refit: Refit, last: Decision | None) -> Decision:
    """Decide at the start of a period, from the forecasts and every model's trades whose labels were known then."""
    settings = refit.stack.resolved()
    losses = relative_losses(known(table, refit.start), [*refit.members, ENSEMBLE], settings.min_labels)
    ranking = _ranking(refit.members, losses, last)
    daily = daily_returns(known(trades, refit.start), "model_name")
    dates = daily.filter(model_name=ENSEMBLE).select("date")
    decision = Decision(refit.start, ranking, ranking[0], "too few days to judge the ensemble", len(dates))
    if len(dates) < settings.gate_min_days:
        return decision
    decision, lead = _compared(decision, {name: _on(dates, daily, name) for name in [ENSEMBLE, *refit.members]})
    if lead < settings.gate_margin:
        return replace(decision, reason="the ensemble's Sharpe ratio lacks the margin over the best member's")
    decision = replace(decision, streak=1 + (last.streak if last else 0))
    if decision.streak < settings.gate_patience:
        return replace(decision, reason="the ensemble passed the gate, but not yet often enough in a row")
    if not settings.classic and losses.get(ENSEMBLE, 0) > losses.get(ranking[0], float("inf")):
        return replace(decision, reason="the ensemble passed the gate, but its quantile loss is higher")
    return replace(decision, served=ENSEMBLE, reason="the ensemble passed the gate")


def relative_losses(past: pl.DataFrame, models: Sequence[str], min_labels: int) -> dict[str, float]:
    """Quantile loss over the random walk's on the same rows, for the models that have enough of them."""
    ratios = {}
    for model in models:
        baseline = member_forecasts(member_forecasts(past, model), BASELINE)
        if len(baseline) >= min_labels:
            ratios[model] = float(loss(member_forecasts(baseline, model)).sum() / (loss(baseline).sum() or 1))
    return ratios


def _ranking(members: Sequence[str], losses: dict[str, float], last: Decision | None) -> tuple[str, ...]:
    incumbent = last.ranking[0] if last else FIRST_CHOICE

    def place(member: str) -> tuple[float, bool]:
        return losses.get(member, float("inf")) * (1 - INCUMBENCY * (member == incumbent)), member != incumbent

    return tuple(sorted(members, key=place))


def _on(dates: pl.DataFrame, daily: pl.DataFrame, model: str) -> pl.DataFrame:
    """A model's returns on these dates. Without a forecast it is flat."""
    return dates.join(daily.filter(model_name=model), on="date", how="left").fill_null(0).sort("date")


def _compared(decision: Decision, daily: dict[str, pl.DataFrame]) -> tuple[Decision, float]:
    sharpes = {name: annual_sharpe(returns) for name, returns in daily.items()}
    rival = max(decision.ranking, key=sharpes.__getitem__)
    ours, theirs = daily[ENSEMBLE], daily[rival]
    lead = sharpe_difference(ours["net_return"], theirs["net_return"], periods_per_year=days_a_year(ours["date"]))
    figures = replace(
        decision,
        ensemble_sharpe=sharpes[ENSEMBLE],
        rival=rival,
        rival_sharpe=sharpes[rival],
        low=lead.low,
        high=lead.high,
    )
    return figures, sharpes[ENSEMBLE] - sharpes[rival]
