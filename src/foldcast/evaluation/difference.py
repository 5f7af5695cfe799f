"""The difference of two Sharpe ratios, by the studentised block bootstrap of Ledoit and Wolf (2008)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from foldcast.errors import DataError

MIN_BLOCKS = 4


@dataclass(frozen=True)
class Difference:
    """First less second. With too little data the interval is infinite and `p_value` (two-sided) is 1."""

    estimate: float
    low: float
    high: float
    standard_error: float
    p_value: float


def sharpe_difference(
    first: ArrayLike,
    second: ArrayLike,
    *,
    periods_per_year: float = 1,
    block: int | None = None,
    confidence: float = 0.95,
    draws: int = 999,
    seed: int = 0,
) -> Difference:
    """Compare two series of returns on the same dates. One that never varies has a Sharpe ratio of 0."""
    terms = _terms(first, second)
    length, scale = len(terms), math.sqrt(periods_per_year)
    if length < 2:
        return Difference(0.0, -math.inf, math.inf, math.inf, 1.0)
    block = block or max(2, round(length ** (1 / 3)))
    estimate, gradient = _difference(terms.mean(axis=0))
    centre = float(estimate) * scale
    if length < MIN_BLOCKS * block:
        return Difference(centre, -math.inf, math.inf, math.inf, 1.0)
    means = _circular_means(terms, block)
    error = math.sqrt(np.var(means @ gradient) * block / length)
    if error < 1e-12:
        return Difference(centre, centre, centre, 0.0, 1.0)
    starts = np.random.default_rng(seed).integers(length, size=(draws, length // block))
    pivots = _pivots(means[starts], estimate)
    half = float(np.quantile(pivots, confidence, method="higher")) * error
    p_value = (1 + np.sum(pivots >= abs(estimate) / error)) / (draws + 1)
    return Difference(centre, centre - half * scale, centre + half * scale, error * scale, float(p_value))


def _terms(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Columns r1, r2, r1^2, r2^2."""
    one, two = np.asarray(first, float), np.asarray(second, float)
    if one.shape != two.shape or not np.isfinite([one, two]).all():
        raise DataError("Sharpe ratios are compared on finite returns for the same dates")
    return np.column_stack([one, two, one**2, two**2])


def _difference(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The difference and its gradient, from means of the terms on the last axis."""
    mean, square = moments[..., :2], moments[..., 2:]
    variance = square - mean**2
    variance = np.where(variance > 1e-12 * square, variance, np.inf)
    sign = np.array([1.0, -1.0])
    gradient = np.concatenate([sign * square / variance**1.5, -sign * mean / (2 * variance**1.5)], axis=-1)
    return (mean / np.sqrt(variance)) @ sign, gradient


def _circular_means(terms: np.ndarray, block: int) -> np.ndarray:
    """The mean of the block that starts at each date, wrapping round the end."""
    wrapped = np.concatenate([terms, terms[: block - 1]])
    return np.lib.stride_tricks.sliding_window_view(wrapped, block, axis=0).mean(axis=-1)


def _pivots(blocks: np.ndarray, estimate: np.ndarray) -> np.ndarray:
    """|D* - D| / se* of each draw, from block means shaped [draw, block, term]."""
    differences, gradients = _difference(blocks.mean(axis=1))
    errors = np.sqrt(np.einsum("dbt,dt->db", blocks, gradients).var(axis=1) / blocks.shape[1])
    return np.abs(differences - estimate) / np.maximum(errors, 1e-12)
