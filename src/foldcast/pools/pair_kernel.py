"""Arbitrage between two assets with no cost but fees, for WIDTH pools at once. It equals `kernel`, and is quicker.

In logs, a trade only pulls the ratio of the reserves back to a band round logit(weight) - ln(price ratio). The
derivatives are carried forward over each stretch of linear weights, so nothing is replayed or kept for each row.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from foldcast.pools.lanes import anywhere, every, exp, gather, inner, load, log, outer, store, where

FIELDS = 8  # of a stretch's record: the fields of `_Carried` for the ratio, then for the growth
_TERMS = 5


class Band(NamedTuple):
    """Paying in grows a log reserve by u without fees, and by u + ln(1 + bonus (1 - exp(-u))) with them."""

    half_width: float
    fees: float
    resolution: float
    bonus: float
    series: tuple[float, ...]  # of that last term, in u
    limit: float  # the greatest u for which the series is exact


@cache
def band(gamma: float, kept: float, resolution: float) -> Band:
    """The series is that of the cumulants of a coin that falls heads with probability `kept`."""
    cumulant, terms = Polynomial([0, 1]), []
    for order in range(2, _TERMS + 2):
        cumulant = Polynomial([0, 1, -1]) * cumulant.deriv() / order
        terms.append(float(cumulant(kept)))
    limit = min((1e-17 / (abs(terms.pop()) + 1e-30)) ** (1 / (_TERMS + 1)), 0.05)
    return Band(-np.log(gamma), 1 - gamma, resolution, kept - 1, (kept - 1, *terms), limit)


class _Carried(NamedTuple):
    """A quantity, and its derivatives by the stretch's opening ratio, opening weight and change of weight."""

    value: Any
    by_ratio: Any
    by_weight: Any
    by_change: Any


@inner
def _bonus(band: Band, u: Any) -> tuple[Any, Any]:
    """What fees add to the log reserve paid into, and its derivative."""
    (a, b, c, d, e), square = band.series, u * u
    value = u * ((a + b * u) + square * ((c + d * u) + square * e))
    slope = (a + (2 * b) * u) + square * ((3 * c + (4 * d) * u) + square * (5 * e))
    large = u > band.limit
    if anywhere(large):
        left = band.bonus * exp(0 - u)
        total = 1 + band.bonus - left
        value, slope = where(large, log(total), value), where(large, left / total, slope)
    return value, slope


@inner
def _moved(old: _Carried, step: Any, by_gap: Any, by_weight: Any, gap: _Carried, done: float) -> _Carried:
    return _Carried(
        old.value + step,
        old.by_ratio + by_gap * gap.by_ratio,
        old.by_weight + by_weight + by_gap * gap.by_weight,
        old.by_change + done * by_weight + by_gap * gap.by_change,
    )


@inner
def _attempt(band: Band, ratio: _Carried, growth: _Carried, level: Any, weight: Any, done: float) -> tuple:
    """`ratio` is ln(first reserve / second), `level` that at equilibrium, and `growth` the change in ln(second)."""
    spread = weight * (1 - weight)
    steep = 1 / spread
    gap = _Carried(level - ratio.value, 0 - ratio.by_ratio, steep - ratio.by_weight, done * steep - ratio.by_change)
    first = gap.value > 0  # the first asset is paid in
    sign, paid = where(first, 1, -1), where(first, weight, 1 - weight)
    excess = where(first, gap.value, 0 - gap.value) - band.half_width
    # A small trade earns spread * excess ** 2 / 2 of the pool's value, over the last factor.
    trades = excess * where(excess > 0, excess, 0) * spread > 2 * band.resolution * (1 - band.fees * paid)
    excess, active = where(trades, excess, 0), where(trades, 1, 0)
    bonus, slope = _bonus(band, (1 - paid) * excess)
    pull, signed = slope * (1 - paid), sign * excess
    ratio = _moved(ratio, signed + sign * bonus, active + active * pull, 0 - slope * excess, gap, done)
    step, by_gap = where(first, 0, bonus) - weight * signed, active * (0 - weight - where(first, 0, pull))
    return ratio, _moved(growth, step, by_gap, 0 - signed * (1 + where(first, 0, slope)), gap, done)


@inner
def _next_logit(logit: Any, before: Any, after: Any) -> Any:
    """The change is 2 atanh(q), which is quicker than a logarithm."""
    q = (after - before) / (after + before - 2 * after * before)
    square = q * q
    logit = logit + q * ((2 + square * (2 / 3)) + square * square * (2 / 5 + square * (2 / 7)))
    large = square > 2e-4
    return where(large, log(after / (1 - after)), logit) if anywhere(large) else logit


@outer
def run(
    band: Band, prices: np.ndarray, starts: np.ndarray, rows: int, knots: np.ndarray, weights: np.ndarray, records: Any
) -> None:
    """`prices` are logs of first over second. Visits are `rows` apart; `weights`, the first asset's, are at `knots`."""
    zero, weight = every(0), load(weights, 0)
    opening = log(weight / (1 - weight)) - gather(prices, starts, 0)
    for stretch in range(len(knots) - 1):
        start, length = load(weights, stretch), knots[stretch + 1] - knots[stretch]
        change, pace = load(weights, stretch + 1) - start, 1 / length
        ratio, growth = _Carried(opening, every(1), zero, zero), _Carried(zero, zero, zero, zero)
        weight, logit = start, log(start / (1 - start))
        for step in range(length):
            price = gather(prices, starts, (knots[stretch] + step + 1) * rows)
            ratio, growth = _attempt(band, ratio, growth, logit - price, weight, step * pace)
            before, weight = weight, start + (step + 1) * pace * change
            logit = _next_logit(logit, before, weight)
            ratio, growth = _attempt(band, ratio, growth, logit - price, weight, (step + 1) * pace)
        opening = ratio.value
        for field in range(4):
            store(records, stretch * FIELDS + field, ratio[field])
            store(records, stretch * FIELDS + 4 + field, growth[field])
