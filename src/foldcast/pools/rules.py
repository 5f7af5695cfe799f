"""Update rules. Each turns one member's parameters, and what is known at each update, into that update's output."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from foldcast.pools.estimators import decay_of, ewma, memory_days, squareplus, trend, variance

Parameters = dict[str, Array]


@dataclass(frozen=True)
class Feed:
    """What a rule may read. Arrays are (updates, assets), and row j was known at update j."""

    prices: Array
    forecasts: Array  # the served median return in units of its own deviation; 0 where none is in force
    chunk_days: float
    max_memory_days: Array
    use_alt_lamb: bool
    use_pre_exp_scaling: bool

    def decay(self, days: Array) -> Array:
        return decay_of(jnp.minimum(days, self.max_memory_days), self.chunk_days)

    def memory(self, params: Parameters) -> Array:
        """The days of memory that `logit_lamb` stands for."""
        return jnp.minimum(memory_days(jax.nn.sigmoid(params["logit_lamb"]), self.chunk_days), self.max_memory_days)

    def trend(self, params: Parameters) -> Array:
        def capped(logit: Array) -> Array:
            return jnp.minimum(jax.nn.sigmoid(logit), decay_of(self.max_memory_days, self.chunk_days))

        logit = params["logit_lamb"]
        level = capped(logit + params.get("logit_delta_lamb", 0)) if self.use_alt_lamb else None
        return trend(self.prices, capped(logit), level)


@dataclass(frozen=True)
class Parameter:
    """A parameter of a user's own. Space-filling initialisation spreads members over `span`, if it has one."""

    base: float
    span: tuple[float, float] | None = None


@dataclass(frozen=True)
class Rule:
    """A change rule's outputs are added to the weights. A target rule's are approached, at `memory_days_2`."""

    function: Callable[[Parameters, Feed], Array]
    parameters: tuple[tuple[str, Parameter | None], ...]
    target: bool


def rule(*standard: str, target: bool = False, **own: Parameter) -> Callable[[Callable], Rule]:
    """Make a rule of `function(params, feed)`, naming the standard parameters it uses and declaring its own."""
    return lambda function: Rule(function, (*((name, None) for name in standard), *own.items()), target)


def balanced(signal: Array, k: Array) -> Array:
    """Changes of weight that follow `signal` with strength `k`, and add up to zero."""
    return k * (signal - (k * signal).sum(-1, keepdims=True) / k.sum())


def _power(slope: Array, exponent: Array, params: Parameters, feed: Feed) -> Array:
    scale = 2 * squareplus(params["sp_pre_exp_scaling"]) if feed.use_pre_exp_scaling else 1
    size = jnp.where(slope == 0, 1, jnp.abs(slope) / scale)  # a flat price must not make the gradient NaN
    return jnp.sign(slope) * jnp.exp(exponent * jnp.log(size))


_DECAYS = ("logit_lamb", "logit_delta_lamb")
_POWER = ("sp_exponents", "sp_pre_exp_scaling")


@rule("log_k", *_DECAYS)
def momentum(params: Parameters, feed: Feed) -> Array:
    return balanced(feed.trend(params), 2 ** params["log_k"] * feed.memory(params))


@rule("log_k", *_DECAYS)
def anti_momentum(params: Parameters, feed: Feed) -> Array:
    return -momentum.function(params, feed)


@rule("sp_k", *_DECAYS, *_POWER)
def power_channel(params: Parameters, feed: Feed) -> Array:
    exponent = jnp.maximum(squareplus(params["sp_exponents"]), 1)
    signal = _power(feed.trend(params), exponent, params, feed)
    return balanced(signal, squareplus(params["sp_k"]) * feed.memory(params))


@rule("sp_k", *_DECAYS, "sp_amplitude", "sp_width", *_POWER)
def mean_reversion_channel(params: Parameters, feed: Feed) -> Array:
    """Revert inside a channel of slopes, and follow the trend outside it."""
    slope, width, memory = feed.trend(params), squareplus(params["sp_width"]), feed.memory(params)
    inside = jnp.exp(-(slope**2) / (2 * width**2))
    x = jnp.pi * slope / (3 * width)
    reversion = -squareplus(params["sp_amplitude"]) * memory * (x - x**3 / 6) / 0.5415
    following = _power(slope, squareplus(params["sp_exponents"]), params, feed)
    return balanced(inside * reversion + (1 - inside) * following, squareplus(params["sp_k"]) * memory)


@rule("k", "memory_days_1", "memory_days_2")
def difference_momentum(params: Parameters, feed: Feed) -> Array:
    days = params["memory_days_1"], params["memory_days_2"]
    first, second = (ewma(feed.prices, feed.decay(memory)) for memory in days)
    return balanced(1 - second / first, params["k"] * jnp.maximum(*days))


@rule("memory_days_1", "memory_days_2", target=True)
def min_variance(params: Parameters, feed: Feed) -> Array:
    precision = 1 / jnp.maximum(variance(feed.prices, feed.decay(params["memory_days_1"])), 1e-30)
    return precision / precision.sum(-1, keepdims=True)


@rule(log_gain=Parameter(1.0, (-2.0, 4.0)), memory_days_2=Parameter(3.0, (1.0, 10.0)), target=True)
def forecast(params: Parameters, feed: Feed) -> Array:
    """Tilt equal weights toward the assets whose served median is highest for the width of its band."""
    return jax.nn.softmax(2 ** params["log_gain"] * feed.forecasts, axis=-1)
