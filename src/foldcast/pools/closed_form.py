"""A frictionless pool's value over a whole stretch of linear weights at once."""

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


def stretch_gain(weights: Array, logs: Array, sums: Array, knots: np.ndarray, steps: int) -> Array:
    """What prices add to the log value between knots, given the log prices and their running sums there.

    It is a summation by parts: the weights at each end of a stretch earn their share of its returns.
    With several `steps` in a row, the cost of moving the weights is included.
    """
    pace = _pace(knots)
    start, end, mean = weights[:-1], weights[1:], jnp.diff(sums, axis=0) * pace
    gain = start * (mean - logs[:-1]) + end * (logs[1:] - mean)
    if steps > 1:
        gain += (end - start) * pace * within_bar(start, end, jnp.diff(logs, axis=0), steps)
    return gain.sum(1)


def stretch_cost(weights: Array, knots: np.ndarray) -> Array:
    """What moving the weights once a row takes from the log value between knots, whatever the prices."""

    # As a loop, because XLA would work each series out again for each end of its stretch.
    def step(start: Array, stretch: tuple[Array, Array]) -> tuple[Array, Array]:
        pace, end = stretch
        return end, _cost(pace, start, end).sum(0)

    return jax.lax.scan(step, weights[0], (jnp.asarray(_pace(knots)), weights[1:]))[1]


def _pace(knots: np.ndarray) -> np.ndarray:
    return 1 / np.diff(knots)[:, None, None, None]


@jax.custom_jvp
def _cost(pace: Array, start: Array, end: Array) -> Array:
    return _cost_and_slopes(pace, start, end)[0]


@_cost.defjvp
def _cost_jvp(inputs: tuple[Array, ...], changes: tuple[Array, ...]) -> tuple[Array, Array]:
    """By hand, because differentiating the series term by term takes a third of a whole update."""
    cost, by_start, by_end = _cost_and_slopes(*inputs)
    return cost, by_start * changes[1] + by_end * changes[2]


def _cost_and_slopes(pace: Array, start: Array, end: Array) -> tuple[Array, Array, Array]:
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
