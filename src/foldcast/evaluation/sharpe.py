"""Probabilistic and deflated Sharpe ratios (Bailey and López de Prado, 2012 and 2014). Ratios are per period."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

NORMAL = NormalDist()
DAYS_A_YEAR = 365.25  # studies keep a return for every calendar day


@dataclass(frozen=True)
class Sharpe:
    """An estimated ratio with what its error depends on. `kurtosis` is raw: 3 for normal returns."""

    ratio: float
    periods: float
    skew: float = 0.0
    kurtosis: float = 3.0
    freedom: float = math.inf  # of `periods` where that is an estimate: few make the tails those of Student's t

    @classmethod
    def of(cls, returns: ArrayLike) -> "Sharpe":
        """`periods` is the effective count. Returns that never vary have a ratio of 0."""
        values = np.asarray(returns, float)
        if len(values) < 2 or values.std() <= 1e-9 * np.abs(values).max():
            return cls(0.0, len(values))
        scores = (values - values.mean()) / values.std()
        skew, kurtosis = float(np.mean(scores**3)), float(np.mean(scores**4))
        inflation, freedom = variance_inflation(scores), _cosine_terms(len(scores))
        return cls(float(values.mean() / values.std(ddof=1)), len(values) / inflation, skew, kurtosis, freedom)

    @property
    def standard_error(self) -> float:
        variance = 1 - self.skew * self.ratio + (self.kurtosis - 1) * self.ratio**2 / 4
        return math.sqrt(max(variance, 1e-12) / (self.periods - 1)) if self.periods > 1 else math.inf

    @property
    def annual(self) -> float:
        return self.ratio * math.sqrt(DAYS_A_YEAR)

    def annual_interval(self, confidence: float = 0.95) -> tuple[float, float]:
        from scipy.special import stdtrit

        half = float(stdtrit(self.freedom, (1 + confidence) / 2)) * self.standard_error * math.sqrt(DAYS_A_YEAR)
        return self.annual - half, self.annual + half

    def probabilistic(self, benchmark: float = 0.0) -> float:
        """The confidence that the true ratio exceeds `benchmark`."""
        from scipy.special import stdtr

        return float(stdtr(self.freedom, (self.ratio - benchmark) / self.standard_error))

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
    """Long-run over plain variance of standardised returns, from their slowest cosine terms. Never taken below 1."""
    from scipy.fft import dct

    slow = dct(scores, norm="ortho")[1 : _cosine_terms(len(scores)) + 1]
    return max(1.0, float(slow @ slow) / max(len(slow), 1))


def _cosine_terms(periods: int) -> int:
    """The rule of Lazarus, Lewis, Stock and Watson (2018). It is also the estimate's degrees of freedom."""
    return max(1, int(0.4 * periods ** (2 / 3)))
