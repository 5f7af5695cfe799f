"""Bouts: runs of a pool over the same number of rows, from different starts. Only the rows asked for are returned."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from foldcast.pools.closed_form import knots, stretch_cost, stretch_gain
from foldcast.pools.pool import Market, Pool
from foldcast.pools.reserves import arbitraged_reserves, frictionless_growth, rebalanced_growth
from foldcast.pools.rules import Parameters
from foldcast.pools.runtime import running
from foldcast.pools.weights import bout_path, every_weight, rule_outputs, weights_at

Rows = np.ndarray | None  # ascending; None is every row


@dataclass(frozen=True)
class Bouts:
    """Rows are numbered from `skipped`: the pool runs through the earlier ones, unobserved."""

    pool: Pool
    market: Market
    paths: Array
    starts: Array
    length: int
    follows: Array | None = None  # (paths, bouts), marking each bout's path; None where each has its own
    skipped: int = 0

    @classmethod
    def of(cls, pool: Pool, params: Parameters, market: Market, starts: Array, length: int, span: int = 0) -> "Bouts":
        """If all `starts` are known to follow `span` successive updates, bouts that follow the same share a path."""
        outputs, firsts = rule_outputs(pool, params, market), market.lead + starts // pool.chunk
        if not 0 < span < len(starts):
            return cls(pool, market, bout_path(pool, params, outputs, firsts, length), starts, length)
        shared = firsts.min() + np.arange(span)
        follows = (shared[:, None] == firsts).astype(float)
        return cls(pool, market, bout_path(pool, params, outputs, shared, length), starts, length, follows)

    @property
    def path(self) -> Array:
        return self._for_bouts(self.paths)

    @property
    def rows(self) -> int:
        return self.length - self.skipped

    def after(self, rows: int) -> "Bouts":
        return replace(self, skipped=rows)

    def prices(self, rows: Rows = None) -> Array:
        return self._read(self.market.prices, self._absolute(rows))

    def weights(self, rows: Rows = None) -> Array:
        return _pick(self._weights(), self._absolute(rows))

    def reserves(self, rows: Rows = None) -> Array:
        return self._simulate(self._absolute(rows))[1]

    def values(self, rows: Rows = None) -> Array:
        """(rows, sets, bouts)"""
        return self._simulate(self._absolute(rows))[0]

    def log_returns(self, rows: np.ndarray) -> Array:
        """From each of `rows` to the next."""
        bends = knots(self.pool, absolute := self._absolute(rows))
        if self.pool.form == "closed" and self.pool.arb_rows == 1 and np.array_equal(bends, absolute):
            return self._stretch_growth(bends)
        return jnp.diff(jnp.log(self.values(rows) + 1e-12), axis=0)

    def turnover(self) -> Array:
        """The mean absolute change, from row to row, in the assets' shares of the pool's value."""
        if self.pool.form == "closed" and not self.skipped:
            shares = weights_at(self.pool, self.path, knots(self.pool, np.array([self.length - 1])))
        else:
            holdings = self.reserves() * self.prices()
            shares = holdings / holdings.sum(1, keepdims=True)
        return jnp.abs(jnp.diff(shares, axis=0)).sum((0, 1)) / (self.rows - 1)

    def _for_bouts(self, of_paths: Array) -> Array:
        return of_paths if self.follows is None else of_paths @ self.follows

    def _absolute(self, rows: Rows) -> np.ndarray:
        return self.skipped + (np.arange(self.rows) if rows is None else rows)

    def _read(self, series: Array, rows: np.ndarray) -> Array:
        """`series` at each bout's `rows`: (rows, ..., 1, bouts)."""
        if _consecutive(rows):
            read = jax.vmap(lambda start: jax.lax.dynamic_slice_in_dim(series, start + rows[0], len(rows)))(self.starts)
        else:
            read = series[self.starts[:, None] + rows]
        return jnp.moveaxis(read, 0, -1)[..., None, :]

    def _weights(self) -> Array:
        """The weights in every row. They wait while the market is closed."""
        weights = every_weight(self.pool, self.path, self.length)
        if self.market.awake is None:
            return weights
        latest = jnp.maximum(self._read(self.market.awake, np.arange(self.length))[:, 0] - self.starts, 0)
        return jax.vmap(lambda bout, rows: bout[rows], in_axes=-1, out_axes=-1)(weights, latest)

    def _simulate(self, rows: np.ndarray) -> tuple[Array, Array]:
        """Values and reserves at `rows`. XLA drops whichever is not used."""
        pool, prices = self.pool, self._read(self.market.prices, rows)
        if pool.form == "rebalanced" or (pool.form in ("closed", "frictionless") and pool.arb_rows == 1):
            values, weights = self._at_equilibrium(rows, 1)
            return values, values[:, None] * weights / prices
        reserves = self._reserves(rows // pool.arb_rows)
        return (reserves * prices).sum(1), reserves

    def _reserves(self, visits: np.ndarray) -> Array:
        """The reserves after each of these visits of the arbitrageurs."""
        pool, every = self.pool, self.pool.arb_rows
        if pool.form in ("kernel", "pair"):
            from foldcast.pools.arbitrage import kernel_reserves  # Numba loads only for pools with fees

            if pool.linear:
                return kernel_reserves(pool, self.market, self.starts, self.path, visits)
            weights, each_row = self._weights(), replace(pool, chunk=1, ramp=1)
            return kernel_reserves(each_row, self.market, self.starts, jnp.concatenate([weights, weights[-1:]]), visits)
        prices = self._read(self.market.prices, np.arange(self.length))[::every]
        if pool.form == "held":
            return jnp.broadcast_to(pool.value * self.path[0] / prices[0], (len(visits), *self.path.shape[1:]))
        if pool.form == "arbitraged":
            return _pick(arbitraged_reserves(pool, self._weights()[::every], prices), visits)
        values, weights = self._at_equilibrium(visits, every)
        return values[:, None] * weights / _pick(prices, visits)

    def _at_equilibrium(self, visits: np.ndarray, every: int) -> tuple[Array, Array]:
        """Values and weights, for the forms in which each visit leaves holdings in proportion to the weights."""
        pool, logs = self.pool, self.market.logs
        if pool.form == "closed" and not _consecutive(visits):
            bends = knots(pool, visits)
            weights, growth = weights_at(pool, self.path, bends), self._stretch_growth(bends)
            visits = bends.searchsorted(visits)
        elif pool.form == "rebalanced":
            weights = self._weights()
            growth = rebalanced_growth(weights, self._read(self.market.prices, np.arange(self.length)), pool.terms.fees)
        else:
            weights, read = self._weights()[::every], self._read(logs[:, 0], np.arange(self.length))[::every]
            growth = frictionless_growth(weights, read, pool.steps, self.market.awake is None)
        total = running(jnp.add, jnp.concatenate([jnp.zeros_like(weights[:1, 0]), growth]))
        return pool.value * jnp.exp(_pick(total, visits)), _pick(weights, visits)

    def _stretch_growth(self, bends: np.ndarray) -> Array:
        weights, read = weights_at(self.pool, self.paths, bends), self._read(self.market.logs, bends)
        gain = stretch_gain(self._for_bouts(weights), read[:, 0], read[:, 1], bends, self.pool.steps)
        return gain if self.pool.steps > 1 else gain - self._for_bouts(stretch_cost(weights, bends))


def _consecutive(rows: np.ndarray) -> bool:
    return len(rows) > 1 and bool((np.diff(rows) == 1).all())


def _pick(series: Array, rows: np.ndarray) -> Array:
    return series[rows[0] : rows[-1] + 1] if _consecutive(rows) else series[rows]
