"""From a rule's output to the next weights. Arrays are (assets, sets, bouts)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from foldcast.pools.estimators import decay_of
from foldcast.pools.pool import Pool
from foldcast.pools.rules import Parameters


class Limits(NamedTuple):
    """What the guardrails take from the parameters."""

    lower: Array
    upper: Array
    floors: Array  # the greater of the lower bound and the pool's minimum weight
    inertia: Array  # the share of its weights that a target rule keeps at each update


def limits_of(pool: Pool, params: Parameters) -> Limits:
    zero = jnp.zeros_like(params["initial_weights_logits"])
    lower, upper, inertia = zero, zero + 1, zero
    if pool.bounded:
        lower = jax.nn.sigmoid(params["raw_min_budget"])[:, None] * jax.nn.softmax(params["raw_min_logits"])
        upper = lower + (1 - lower) * jax.nn.sigmoid(params["raw_gap_logits"])
        upper *= jnp.maximum(1, 1 / (upper.sum(-1, keepdims=True) + 1e-6))
    if pool.rule.target:
        decay = decay_of(params["memory_days_2"], pool.chunk_days)
        capped = jnp.minimum(decay, decay_of(pool.max_memory_days, pool.chunk_days))
        inertia += _straight_through(decay, capped, True).mean(1)
    extra, room = jnp.maximum(lower - pool.floor, 0), 1 - zero.shape[1] * pool.floor
    floors = pool.floor + extra * room / jnp.maximum(extra.sum(-1, keepdims=True), room)
    return Limits._make(limit.T[:, :, None] for limit in (lower, upper, floors, inertia))


def next_weights(pool: Pool, limits: Limits, weights: Array, output: Array) -> Array:
    wanted = limits.inertia * weights + (1 - limits.inertia) * output if pool.rule.target else weights + output
    move = allowed(pool, limits, wanted) - weights
    speed = jnp.abs(move).max(0) / (pool.ramp * pool.minutes)
    slowed = move * jnp.where(speed > pool.maximum_change, pool.maximum_change / (speed + 1e-10), 1)
    return weights + _straight_through(move, slowed, pool.ste_max_change)


def allowed(pool: Pool, limits: Limits, wanted: Array) -> Array:
    """The nearest thing to `wanted` that adds up to 1 within the bounds and above the floor."""
    weights = wanted / wanted.sum(0)
    if pool.bounded:
        weights = _project(pool, limits, weights)
    low = weights < pool.floor
    weights = _clip(pool, weights, pool.floor, 1 - (len(weights) - 1) * pool.floor)
    weights = jnp.where(low, weights, _share_rest(weights, low, pool.floor))
    return _restore_floors(weights, limits.floors) if len(weights) > 2 or pool.bounded else weights


def _project(pool: Pool, limits: Limits, weights: Array) -> Array:
    """Clip to the bounds, and hand what that took or gave to the assets with room for it."""
    weights = _clip(pool, weights, limits.lower, limits.upper)
    missing = 1 - weights.sum(0)
    room = jnp.where(missing > 0, limits.upper - weights, weights - limits.lower)
    weights = _clip(pool, weights + missing * room / (room.sum(0) + 1e-10), limits.lower, limits.upper)
    return weights / weights.sum(0)


def _share_rest(weights: Array, pinned: Array, floors: Array) -> Array:
    """Scale the free weights to fill what the pinned ones leave."""
    free = jnp.where(pinned, 0, weights).sum(0)
    return weights * (1 - jnp.where(pinned, floors, 0).sum(0)) / jnp.where(free > 0, free, 1)


def _restore_floors(weights: Array, floors: Array) -> Array:
    """Making room for low weights can push others under their floor. Pin every one that would end there."""
    values, least = stop_gradient((weights, floors))
    slack = values / least
    tighter = slack[:, None] < slack  # (other, asset, ...): the other is pinned before this asset is
    left = 1 - jnp.where(tighter, least[:, None], 0).sum(0)
    pinned = slack * left < (1 - 1e-9) * jnp.where(tighter, 0, values[:, None]).sum(0)
    return jnp.where(pinned.any(0), jnp.where(pinned, floors, _share_rest(weights, pinned, floors)), weights)


def _clip(pool: Pool, weights: Array, lower: Array, upper: Array) -> Array:
    clipped = jnp.where(weights < lower, lower, jnp.where(weights > upper, upper, weights))
    return _straight_through(weights, clipped, pool.ste_min_max_weight)


def _straight_through(before: Array, after: Array, enabled: bool) -> Array:
    """The value of `after`, with the derivative of `before` if `enabled`."""
    return stop_gradient(after) + (before - stop_gradient(before)) if enabled else after
