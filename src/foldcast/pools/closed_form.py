"""A frictionless pool's value over a whole stretch of linear weights at once."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from foldcast.pools.pool import Pool
from foldcast.pools.reserves import within_bar


def knots(pool: Pool, rows: np.ndarray) -> np.ndarray:
    """`rows`, and every earlier row at which the weights' slope changes."""
    updates = np.arange(0, rows[-1] + 1, pool.chunk)
    bends = np.concatenate([updates, updates + pool.ramp])
    return np.union1d(rows, bends[bends < rows[-1]])


def stretch_growth(weights: Array, logs: Array, sums: Array, knots: np.ndarray, steps: int) -> Array:
    """The change in log value between knots, given the log prices and their running sums there.

    The price terms are a summation by parts: the weights at each end of a stretch earn their share of its returns.
    """
    pace = 1 / np.diff(knots)[:, None, None, None]
    start, end, mean = weights[:-1], weights[1:], jnp.diff(sums, axis=0) * pace
    gain = start * (mean - logs[:-1]) + end * (logs[1:] - mean)
    if steps == 1:
        return (gain - _cost(pace, start, end)).sum(1)
    return (gain + (end - start) * pace * within_bar(start, end, jnp.diff(logs, axis=0), steps)).sum(1)


@partial(jax.custom_jvp, nondiff_argnums=[0])
def _cost(pace: np.ndarray, start: Array, end: Array) -> Array:
    return _cost_and_slopes(pace, start, end)[0]


@_cost.defjvp
def _cost_jvp(pace: np.ndarray, weights: tuple[Array, Array], changes: tuple[Array, Array]) -> tuple[Array, Array]:
    """By hand, because differentiating the series term by term takes a third of a whole update."""
    cost, by_start, by_end = _cost_and_slopes(pace, *weights)
    return cost, by_start * changes[0] + by_end * changes[1]


def _cost_and_slopes(pace: np.ndarray, start: Array, end: Array) -> tuple[Array, Array, Array]:
    """The sum of w ln(w / previous w) is a difference of log-gamma functions: Stirling's series in slope / weight."""
    slope = (end - start) * pace
    a, b = slope / start, slope / end
    series = jnp.log(end / start) / 2 + _stirling(a) - _stirling(b)
    by_change = 1 + pace * (series + _scaled_slope(a) - _scaled_slope(b))
    by_start, by_end = -by_change - a * (0.5 + _scaled_slope(a)), by_change + b * (0.5 + _scaled_slope(b))
    return end - start + slope * series, by_start, by_end


def _stirling(x: Array) -> Array:
    square = x * x
    return x * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square * (1 / 1680))))


def _scaled_slope(x: Array) -> Array:
    """x times the derivative of `_stirling`."""
    square = x * x
    return x * (1 / 12 - square * (1 / 120 - square * (1 / 252 - square * (1 / 240))))
