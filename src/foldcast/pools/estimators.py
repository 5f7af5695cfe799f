"""Causal estimators over update prices, shaped (updates, assets). Row j uses rows 0 to j alone."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def squareplus(x: ArrayLike) -> Array:
    return (x + jnp.sqrt(x * x + 4)) / 2


def memory_days(decay: Array, chunk_days: float) -> Array:
    return 2 * chunk_days * jnp.cbrt(6 * decay) / (1 - decay)


def decay_of(days: ArrayLike, chunk_days: float) -> Array:
    """The inverse of `memory_days`, as a hyperbolic root: Cardano's form cancels badly for long memories."""
    positive = jnp.asarray(days) > 0
    root = jnp.sqrt((jnp.where(positive, days, 1) / (2 * chunk_days)) ** 3 / 2)
    return jnp.where(positive, 1 - 2 / root * jnp.sinh(jnp.arcsinh(1.5 * root) / 3), 0)


def ewma(values: Array, decay: Array) -> Array:
    def step(mean: Array, value: Array) -> tuple[Array, Array]:
        return (value + decay * (mean - value),) * 2

    return jax.lax.scan(step, values[0], values)[1]


def trend(prices: Array, decay: Array, level_decay: Array | None = None) -> Array:
    """The slope of prices per update, relative to their moving average. No gradient reaches `prices`."""
    slope = _forward_mode(partial(_slope, relative=level_decay is None), prices, decay)
    return slope if level_decay is None else slope / ewma(prices, level_decay)


def _slope(prices: Array, decay: Array, relative: bool) -> Array:
    gain, scale = 1 / (1 - decay), (1 - decay) ** 3 / decay

    def step(state: tuple[Array, Array], price: Array) -> tuple[tuple[Array, Array], Array]:
        mean = price + decay * (state[0] - price)
        total = decay * state[1] + (price - mean) * gain
        total = jnp.where(jnp.abs(total) < 1e-10, 0, total)
        return (mean, total), total * scale / (mean if relative else 1)

    return jax.lax.scan(step, (prices[0], jnp.zeros_like(prices[0])), prices)[1]


@partial(jax.custom_jvp, nondiff_argnums=[0])
def _forward_mode(estimator: Callable[[Array, Array], Array], prices: Array, decay: Array) -> Array:
    """Each asset's estimate depends on its own decay alone, so one pass gives the derivative too, with no way back."""
    return estimator(prices, decay)


@_forward_mode.defjvp
def _forward_mode_jvp(estimator: Callable, inputs: tuple[Array, Array], changes: tuple[Array, Array]) -> tuple:
    prices, decay = inputs
    estimate, derivative = jax.jvp(partial(estimator, prices), (decay,), (jnp.ones_like(decay),))
    return estimate, derivative * changes[1]


def variance(prices: Array, decay: Array) -> Array:
    """The moving variance of returns, which is 1 until there are two of them."""
    returns = prices[1:] / prices[:-1] - 1
    surprises = (returns[1:] - ewma(returns, decay)[:-1]) ** 2
    moving = ewma(jnp.concatenate([jnp.zeros_like(prices[:1]), decay * surprises]), decay)
    return jnp.concatenate([jnp.ones_like(prices[:2]), moving[1:]])
