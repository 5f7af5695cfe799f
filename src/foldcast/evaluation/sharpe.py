"""Probabilistic and deflated Sharpe ratios (Bailey and López de Prado, 2012 and 2014). Ratios are per period."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

NORMAL = NormalDist()
DAYS_A_YEAR = 365.25  # studies keep a return for every calendar day
MIN_LAGS = 7  # a week: longer than any horizon, with its weekend


@dataclass(frozen=True)
class Sharpe:
    """An estimated ratio with what its error depends on. `kurtosis` is raw: 3 for normal returns."""

    ratio: float
    periods: float
    skew: float = 0.0
    kurtosis: float = 3.0

    @classmethod
    def of(cls, returns: ArrayLike) -> "Sharpe":
        """`periods` is the effective count. Returns that never vary have a ratio of 0."""
        values = np.asarray(returns, float)
        if len(values) < 2 or values.std() <= 1e-9 * np.abs(values).max():
            return cls(0.0, len(values))
        scores = (values - values.mean()) / values.std()
        skew, kurtosis = float(np.mean(scores**3)), float(np.mean(scores**4))
        return cls(float(values.mean() / values.std(ddof=1)), len(values) / variance_inflation(scores), skew, kurtosis)

    @property
    def standard_error(self) -> float:
        variance = 1 - self.skew * self.ratio + (self.kurtosis - 1) * self.ratio**2 / 4
        return math.sqrt(max(variance, 1e-12) / (self.periods - 1)) if self.periods > 1 else math.inf

    @property
    def annual(self) -> float:
        return self.ratio * math.sqrt(DAYS_A_YEAR)

    def annual_interval(self, confidence: float = 0.95) -> tuple[float, float]:
        half = NORMAL.inv_cdf((1 + confidence) / 2) * self.standard_error * math.sqrt(DAYS_A_YEAR)
        return self.annual - half, self.annual + half

    def probabilistic(self, benchmark: float = 0.0) -> float:
        """The confidence that the true ratio exceeds `benchmark`."""
        return NORMAL.cdf((self.ratio - benchmark) / self.standard_error)

    def deflated(self, trials: int, variance: float | None = None) -> float:
        """The confidence that it exceeds the best of `trials` without skill, whose ratios have this `variance`.

        By default that is the variance of independent trials' ratios by chance alone.
        """
        return self.probabilistic(expected_best(trials, 1 / max(self.periods, 1) if variance is None else variance))


def expected_best(trials: int, variance: float) -> float:
    """The expected highest ratio among independent trials without skill."""
    if trials <= 1:
        return 0.0
    near, far = NORMAL.inv_cdf(1 - 1 / trials), NORMAL.inv_cdf(1 - 1 / (trials * math.e))
    return math.sqrt(variance) * ((1 - np.euler_gamma) * near + np.euler_gamma * far)


def variance_inflation(scores: np.ndarray) -> float:
    """Long-run over plain variance of standardised returns, by Newey and West's weights. Never taken below 1."""
    count = len(scores)
    lags = min(max(MIN_LAGS, round(count ** (1 / 3))), count - 1)
    weighted = sum((1 - lag / (lags + 1)) * float(scores[lag:] @ scores[:-lag]) for lag in range(1, lags + 1))
    return max(1.0, 1 + 2 * weighted / count)
