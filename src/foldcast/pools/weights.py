"""Weights through time. A path is (blocks + 1, assets, sets, bouts): the weights at each update."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from foldcast.errors import ConfigError
from foldcast.pools.guardrails import Limits, allowed, limits_of, next_weights
from foldcast.pools.parameters import BOUNDS, START
from foldcast.pools.pool import Market, Pool
from foldcast.pools.rules import Feed, Parameters


def member_outputs(pool: Pool, params: Parameters, market: Market) -> Array:
    """Each member's outputs, from its own estimator state: (updates, assets, sets, members)."""
    flags = pool.use_alt_lamb, pool.use_pre_exp_scaling
    feed = Feed(market.updates, market.forecasts, pool.chunk_days, pool.max_memory_days, *flags)
    sets, assets = params[START].shape
    own = {
        name: jnp.broadcast_to(value, (*value.shape[:2], assets)).reshape(-1, assets)
        for name, value in params.items()
        if name not in (START, *BOUNDS)
    }
    outputs = jax.vmap(lambda member: pool.rule.function(member, feed), out_axes=-1)(own)
    if outputs.shape[:-1] != feed.prices.shape:
        raise ConfigError(f"a rule must return (updates, assets), {feed.prices.shape}, and not {outputs.shape[:-1]}")
    return outputs.reshape(*feed.prices.shape, sets, -1)


def rule_outputs(pool: Pool, params: Parameters, market: Market) -> Array:
    """The members' mean: (updates, assets, sets)."""
    return member_outputs(pool, params, market).mean(-1)


def steer(pool: Pool, limits: Limits, first: Array, outputs: Array) -> Array:
    """The weights after each of `outputs`, starting from `first`."""

    def step(weights: Array, output: Array) -> tuple[Array, Array]:
        return (next_weights(pool, limits, weights, output),) * 2

    return jax.lax.scan(jax.checkpoint(step), first, outputs)[1]


def opening_weights(params: Parameters) -> Array:
    return jax.nn.softmax(jax.lax.stop_gradient(params[START])).T[:, :, None]


def bout_path(pool: Pool, params: Parameters, outputs: Array, firsts: Array, rows: int) -> Array:
    """The path of bouts of `rows` rows. `firsts` is the last update at or before each bout's first row."""
    blocks, limits = (rows - 1) // pool.chunk + 1, limits_of(pool, params)
    seen = jax.vmap(lambda first: jax.lax.dynamic_slice_in_dim(outputs, first, blocks), out_axes=-1)(firsts)
    if pool.rule.target:
        first = allowed(pool, limits, seen[0])
        return jnp.concatenate([first[None], steer(pool, limits, first, seen)])
    first = jnp.broadcast_to(opening_weights(params), seen.shape[1:])
    return jnp.concatenate([first[None], first[None], steer(pool, limits, first, seen[1:])])


def weights_at(pool: Pool, path: Array, rows: np.ndarray) -> Array:
    block, offset = np.divmod(rows, pool.chunk)
    if np.array_equal(rows, np.arange(len(rows)) * pool.chunk):
        return path[: len(rows)]
    return _interpolate(pool, path[block], path[block + 1], offset[:, None, None, None])


def every_weight(pool: Pool, path: Array, rows: int) -> Array:
    """`weights_at` rows 0 to `rows` - 1, without the gather."""
    offset = jnp.arange(pool.chunk)[:, None, None, None]
    return _interpolate(pool, path[:-1, None], path[1:, None], offset).reshape(-1, *path.shape[1:])[:rows]


def _interpolate(pool: Pool, start: Array, end: Array, offset: Array | np.ndarray) -> Array:
    linear = start + jnp.minimum(offset / pool.ramp, 1) * (end - start)
    if pool.linear:
        return linear
    both = linear + start * jnp.exp(jnp.log(end / start) * offset / (pool.ramp + 1))
    return jnp.where(offset < pool.ramp, both / both.sum(-3, keepdims=True), end)
