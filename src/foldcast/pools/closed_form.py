"""A frictionless pool's value over a whole stretch of linear weights at once."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from foldcast.pools.pool import Pool


def knots(pool: Pool, rows: np.ndarray) -> np.ndarray:
    """`rows`, and every earlier row at which the weights' slope changes."""
    updates = np.arange(0, rows[-1] + 1, pool.chunk)
    bends = np.concatenate([updates, updates + pool.ramp])
    return np.union1d(rows, bends[bends < rows[-1]])


def stretch_growth(weights: Array, logs: Array, sums: Array, knots: np.ndarray) -> Array:
    """The change in log value between knots, given the log prices and their running sums there.

    The price terms are a summation by parts. The cost of moving weights, the sum of w ln(w / previous w), is a
    difference of log-gamma functions, taken by Stirling's series in slope / weight.
    """
    length = np.diff(knots)[:, None, None, None]
    start, end = weights[:-1], weights[1:]
    slope = (end - start) / length
    gain = start * jnp.diff(logs, axis=0) + slope * (length * logs[1:] - jnp.diff(sums, axis=0))
    cost = end - start + slope * (jnp.log(end / start) / 2 + _stirling(slope / start) - _stirling(slope / end))
    return (gain - cost).sum(1)


def _stirling(x: Array) -> Array:
    square = x * x
    return x * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680)))
