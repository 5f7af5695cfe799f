"""Adaptive conformal bands (Gibbs and Candès, 2021), kept apart for hours with a major, a minor or no release."""

import math
from bisect import bisect_left, insort
from collections import deque

import numpy as np
import polars as pl

from foldcast.config.stack import StackSettings
from foldcast.market.history import MAJOR
from foldcast.stack.table import QUANTILES, with_quantiles

MEMORY = 2000  # past scores kept
PRIOR = 100  # the number of scores at which they carry as much weight as the model's own band
MIN_WIDTH = 0.1  # in volatility units
# Releases are few and hit all symbols at once, so their coverage is known only roughly. Their bands err on the wide
# side: they aim a little higher at major releases, and a run of quiet ones is not enough to narrow them.
MISS_RATE, MAJOR_MISS_RATE, RELEASE_CAUTION = 0.2, 0.17, 0.1


class AdaptiveQuantile:
    """How far to widen a band, from past scores and from how often the widened bands have missed."""

    def __init__(self, step: float, aim: float = MISS_RATE, caution: float = 0) -> None:
        self.step, self.aim, self.caution, self.level = step, aim, caution, aim
        self._arrived: deque[float] = deque()
        self._ranked: list[float] = []

    def widening(self) -> float:
        """Negative only if a band that missed less often, by `caution`, could still be narrowed."""
        return max(self._quantile(self.level), min(self._quantile(self.level - self.caution), 0))

    def _quantile(self, miss_rate: float) -> float:
        """Never beyond the worst score, where the method would ask for an infinite band."""
        if not (count := len(self._ranked)):
            return 0.0
        rank = min(max(math.ceil((count + 1) * (1 - miss_rate)), 1), count)
        return self._ranked[rank - 1] * count / (count + PRIOR)

    def learn(self, score: float, missed: bool) -> None:
        self.level += self.step * (self.aim - missed)
        self._arrived.append(score)
        insort(self._ranked, score)
        if len(self._arrived) > MEMORY:
            del self._ranked[bisect_left(self._ranked, self._arrived.popleft())]


def major_release() -> pl.Expr:
    """Whether an FOMC, CPI or NFP release is scheduled within a row's horizon."""
    return pl.col("event_context").str.contains_any([f'"{name}"' for name in MAJOR])


def calibrate(forecasts: pl.DataFrame, settings: StackSettings) -> pl.DataFrame:
    """One model's rows, with both ends of each band moved out by `widening` times its width."""
    groups = forecasts.with_columns(major=major_release()).partition_by("event", "major", as_dict=True)
    parts = [_calibrate(rows.sort("origin_ts", "symbol"), _state(settings, *key)) for key, rows in groups.items()]
    return pl.concat(parts).drop("major").sort("origin_ts", "symbol")


def _state(settings: StackSettings, event: bool, major: bool) -> AdaptiveQuantile:
    if not event:
        return AdaptiveQuantile(settings.conformal_step)
    return AdaptiveQuantile(settings.release_conformal_step, MAJOR_MISS_RATE if major else MISS_RATE, RELEASE_CAUTION)


def _calibrate(rows: pl.DataFrame, state: AdaptiveQuantile) -> pl.DataFrame:
    low, median, high = rows.select(QUANTILES).to_numpy().T
    width, y = np.maximum(high - low, MIN_WIDTH), rows["y"].to_numpy()
    widening = np.array(_widenings(rows, (np.maximum(low - y, y - high) / width).tolist(), state))
    ends = np.minimum(low - widening * width, median), np.maximum(high + widening * width, median)
    return with_quantiles(rows, np.column_stack([ends[0], median, ends[1]])).with_columns(widening=widening)


def _widenings(rows: pl.DataFrame, scores: list[float], state: AdaptiveQuantile) -> list[float]:
    """Walk through the origins, learning from each label only once it is known."""
    labelled = rows.with_row_index("row").filter(pl.col("y").is_not_null(), pl.col("origin_kind") != "latest")
    waiting = deque(labelled.select(pl.col("known_at").to_physical(), "row").sort("known_at", "row").rows())
    issued: list[float] = []
    for origin in rows["origin_ts"].to_physical():
        while waiting and waiting[0][0] <= origin:
            _, row = waiting.popleft()
            state.learn(scores[row], scores[row] > issued[row])
        issued.append(state.widening())
    return issued
