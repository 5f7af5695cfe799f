"""The recursions of a pool's reserves, row by row. Weights and prices are (rows, assets, sets, bouts)."""

import jax
import jax.numpy as jnp
from jax import Array

from foldcast.pools.pool import RESOLUTION, Pool, Terms


def frictionless_growth(weights: Array, logs: Array, steps: int, always_open: bool) -> Array:
    """The change in log value over each row, when arbitrage is free: price moves, less the cost of new weights."""
    start, end, moves = weights[:-1], weights[1:], jnp.diff(logs, axis=0)
    if steps == 1:
        return (start * moves - end * jnp.log(end / start)).sum(1)
    return (start * moves + (end - start) * within_bar(start, end, moves if always_open else 0, steps)).sum(1)


def within_bar(start: Array, end: Array, moves: Array | int, steps: int) -> Array:
    """What a unit change of weight earns if it is spread over `steps` of a bar whose log price `moves` evenly.

    Made in one step, a day's change would lose a thousand times what the real pool does.
    """
    return ((steps - 1) * moves - jnp.log(end / start)) / (2 * steps)


def rebalanced_growth(weights: Array, prices: Array, fees: Array) -> Array:
    """The same for a portfolio that trades at market prices, paying `fees` on what it sells."""
    before = weights[:-1]
    drifted = before * (prices[1:] / prices[:-1])
    value = drifted.sum(1, keepdims=True)
    restored = value[:, 0] - fees * jnp.maximum(drifted - before * value, 0).sum(1)
    return jnp.log(restored * (1 - fees * jnp.maximum(before - weights[1:], 0).sum(1)))


def arbitraged_reserves(pool: Pool, weights: Array, prices: Array) -> Array:
    """Each row has two attempts at arbitrage: with the weights of the row before, then with its own."""

    @jax.checkpoint
    def step(reserves: Array, row: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        before, after, price = row
        return (_attempt(pool, _attempt(pool, reserves, before, price), after, price),) * 2

    opening = pool.value * weights[0] / prices[0]
    return jnp.concatenate([opening[None], jax.lax.scan(step, opening, (weights[:-1], weights[1:], prices[1:]))[1]])


def _attempt(pool: Pool, reserves: Array, weights: Array, prices: Array) -> Array:
    terms, holdings = pool.terms, reserves * prices
    trade = _to_equilibrium(holdings, weights) if pool.free_trade else _best_pair(holdings, weights, 1 - terms.fees)
    hurdle = terms.gas_cost + 0.5 * terms.arb_fees * jnp.abs(trade).sum(0) + RESOLUTION * holdings.sum(0)
    return _settle(terms, holdings, jnp.where(-trade.sum(0) >= hurdle, trade, 0)) / prices


def _to_equilibrium(holdings: Array, weights: Array) -> Array:
    return weights * jnp.exp((weights * jnp.log(holdings / weights)).sum(0)) - holdings


def _best_pair(holdings: Array, weights: Array, gamma: Array) -> Array:
    """The value that the most profitable two-asset trade adds to each holding. Pairs are (paid in, taken out)."""
    level = jnp.log(holdings / weights)
    gap = jnp.log(gamma) + level - level[:, None]
    gap, share = jnp.where(gap > 0, gap, 0), weights[:, None] / (weights[:, None] + weights)
    paid, taken = holdings[:, None] * jnp.expm1((1 - share) * gap) / gamma, holdings * jnp.expm1(-share * gap)
    loss = jax.lax.stop_gradient(paid + taken).reshape(-1, *holdings.shape[1:])
    best = (jnp.arange(len(loss))[:, None, None] == loss.argmin(0)).reshape(paid.shape)
    return jnp.where(best, paid, 0).sum(1) + jnp.where(best, taken, 0).sum(0)


def _settle(terms: Terms, holdings: Array, trade: Array) -> Array:
    """Make the trade, add the fees of noise traders, and take out the protocol's share."""
    fee, holdings = terms.fees * jnp.where(trade > 0, trade, 0), holdings + trade
    noise = terms.noise_trader_ratio * (1 - terms.protocol_fee_split) * fee.sum(0) / holdings.sum(0)
    return holdings * (1 + noise) - terms.protocol_fee_split * fee
