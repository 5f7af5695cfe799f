"""Skill in the bands: quantile loss against the random walk, by Hansen's test of superior predictive ability."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

MIN_DAYS = 30
MIN_BLOCK = 7  # days: longer than any horizon, with its weekend
DRAWS = 1000


@dataclass(frozen=True)
class BandSkill:
    band_skill: float | None = None  # the share of the random walk's loss that is saved
    band_p_value: float | None = None
    band_finding: str = "too few days"


def superior_predictive_ability(benchmark: ArrayLike, models: ArrayLike, seed: int = 0) -> float:
    """The p-value of "no model beats the benchmark", from losses by date: [date] and [date, model]."""
    from arch.bootstrap import SPA

    base = np.asarray(benchmark, float)
    losses = np.asarray(models, float).reshape(len(base), -1)
    differing = losses[:, np.ptp(losses - base[:, None], axis=0) > 1e-12]
    if not differing.size:
        return float((losses.mean(axis=0) >= base.mean() - 1e-12).all())
    test = SPA(base, differing, block_size=max(MIN_BLOCK, math.isqrt(len(base))), reps=DRAWS, seed=seed)
    test.compute()
    return float(test.pvalues["consistent"])


def band_skill(served: np.ndarray, random_walk: np.ndarray, alpha: float) -> BandSkill:
    """From each day's mean loss over symbols, so that correlated symbols count once."""
    if len(served) < MIN_DAYS or not random_walk.any():
        return BandSkill()
    p_value = superior_predictive_ability(random_walk, served)
    finding = "better than the random walk" if p_value <= alpha else "not shown to beat the random walk"
    return BandSkill(float(1 - served.mean() / random_walk.mean()), p_value, finding)
