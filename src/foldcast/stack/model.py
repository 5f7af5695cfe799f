"""One fit of the stack, for one asset class and horizon, and its forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from foldcast.config.stack import StackSettings
from foldcast.stack.features import Regimes, features
from foldcast.stack.heads import DirectionHead, Sample, WeightHead, blend, fit_direction, fit_weights
from foldcast.stack.table import columns, known, member_quantiles, pinball, with_models, with_quantiles

HELD_OUT = 0.3


@dataclass(frozen=True)
class Stack:
    members: tuple[str, ...]
    settings: StackSettings
    regimes: Regimes
    weight_head: WeightHead
    direction_head: DirectionHead
    rule: str  # confident or blend
    labels: int
    note: str  # what the fit did

    def predict(self, table: pl.DataFrame, rule: str | None = None) -> pl.DataFrame:
        """The rows that some member forecast, with q10, q50, q90, p_up, meta_confidence, weights, branch and regime."""
        rows = with_any(table, self.members)
        x, quantiles, _ = self.sample(rows)
        weights = self.weight_head.weights(x, quantiles, self.settings.shrinkage)
        p_up = self.direction_head.p_up(x)
        confidence = np.maximum(p_up, 1 - p_up)
        unsure = (confidence < self.settings.confidence) & ((rule or self.rule) == "confident")
        return with_quantiles(
            rows, np.where(unsure[:, None], widest(quantiles), blend(weights, quantiles))
        ).with_columns(
            self.regimes.flag(),
            p_up=p_up,
            meta_confidence=confidence,
            weights=pl.DataFrame(weights, schema=self.members, orient="row").to_struct(),
            branch=pl.Series(np.where(unsure, "widest", "blend"), dtype=pl.String),
        )

    @property
    def metrics(self) -> dict[str, Any]:
        return {"labels": self.labels, "rule": self.rule, "rounds": self.weight_head.rounds, **vars(self.regimes)}

    def sample(self, rows: pl.DataFrame) -> Sample:
        x = features(rows, self.members, self.regimes, self.settings.classic)
        return Sample(x, member_quantiles(rows, self.members), rows["y"].to_numpy())


def fit_stack(
    table: pl.DataFrame, members: Sequence[str], settings: StackSettings, as_of: datetime, *, direction: bool = True
) -> Stack:
    """Fit on the rows of a wide table whose labels were known at `as_of`.

    The newest of them are held out, to stop the weight head, calibrate the direction head and choose the rule.
    Without `direction`, only the weights are fitted.
    """
    settings = settings.resolved()
    past = known(with_any(table, members), as_of).tail(settings.max_labels)
    rule = "blend" if settings.rule == "auto" else settings.rule
    note = f"equal weights: {len(past)} labels are too few"
    heads = WeightHead(np.zeros(len(members))), DirectionHead()
    stack = Stack(tuple(members), settings, Regimes(), *heads, rule, len(past), note)
    if len(past) < settings.min_labels:
        return stack
    stack = replace(stack, regimes=Regimes.of(past))
    early, late = purged_split(past)
    return _fit_heads(stack, past, early, late, direction) if early.any() else stack


def purged_split(past: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the held-out rows, and before them of the rows whose labels were known when those began."""
    start = past["origin_ts"][int(len(past) * (1 - HELD_OUT))]
    return (past["known_at"] <= start).to_numpy(), (past["origin_ts"] >= start).to_numpy()


def widest(quantiles: np.ndarray) -> np.ndarray:
    spread = np.nan_to_num(quantiles[:, :, 2] - quantiles[:, :, 0], nan=-np.inf)
    return quantiles[np.arange(len(quantiles)), spread.argmax(axis=1)]


def with_any(table: pl.DataFrame, members: Sequence[str]) -> pl.DataFrame:
    """The rows that at least one of `members` forecast."""
    present = (pl.col(columns(member)[1]).is_not_null() for member in members)
    return with_models(table, members).filter(pl.any_horizontal(present))


def _fit_heads(stack: Stack, past: pl.DataFrame, early: np.ndarray, late: np.ndarray, direction: bool) -> Stack:
    sample, settings = stack.sample(past), stack.settings
    train, check = sample.rows(early), sample.rows(late)
    trial = fit_weights(train, settings, settings.rounds, check)
    if direction:
        stack = replace(stack, weight_head=trial, direction_head=fit_direction(train, check, settings))
    if direction and settings.rule == "auto":
        stack = replace(stack, rule=_better_rule(stack, past.filter(late)))
    kind = "weights that follow the market" if trial.rounds else "constant weights"
    final = fit_weights(sample, settings, trial.rounds)
    return replace(stack, weight_head=final, note=f"{kind}, from {len(past)} labels")


def _better_rule(stack: Stack, held_out: pl.DataFrame) -> str:
    """The confidence rule, only where it beats the blend by more than twice the standard error."""
    y = held_out["y"].to_numpy()
    blended, ruled = (stack.predict(held_out, rule).select("q10", "q50", "q90") for rule in ("blend", "confident"))
    gain = pinball(y, blended.to_numpy()) - pinball(y, ruled.to_numpy())
    return "confident" if gain.mean() > 2 * gain.std() / np.sqrt(len(gain)) else "blend"
