"""The arbitrage kernels as functions that JAX can differentiate."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

from foldcast.pools import kernel, pair_kernel
from foldcast.pools.closed_form import knots
from foldcast.pools.lanes import WIDTH
from foldcast.pools.pool import RESOLUTION, Market, Pool
from foldcast.pools.runtime import on_host
from foldcast.pools.weights import weights_at

SPARSE = 4  # visits for each one wanted, below which the pair kernel's records would outgrow a replay


def kernel_reserves(pool: Pool, market: Market, starts: Array, path: Array, visits: np.ndarray) -> Array:
    """The reserves after each of `visits`: (visits, assets, sets, bouts)."""
    terms, opening = pool.terms, pool.value * path[0] / market.prices[starts].T[:, None]
    kept = (1 - terms.fees * terms.protocol_fee_split) / (1 - terms.fees)
    costs = jnp.stack([1 - terms.fees, kept, terms.gas_cost, terms.arb_fees, RESOLUTION])
    if pool.form == "pair" and SPARSE * len(visits) <= visits[-1]:
        return opening * jnp.exp(_pair_growth(pool, market, starts, path, visits, costs))
    constants = market.prices, _grouped(jnp.broadcast_to(starts, path.shape[2:])), costs
    return _ungrouped(_reserves(_Clock(visits, pool), constants, _grouped(path), _grouped(opening)), path.shape[2:])


def _grouped(array: Array) -> Array:
    """(..., sets, bouts) as (groups, ..., WIDTH). The last pool is repeated to fill its group."""
    flat = array.reshape(*array.shape[:-2], -1)
    padded = jnp.pad(flat, [(0, 0)] * (flat.ndim - 1) + [(0, -flat.shape[-1] % WIDTH)], mode="edge")
    return jnp.moveaxis(padded.reshape(*flat.shape[:-1], -1, WIDTH), -2, 0)


def _ungrouped(array: Array, runs: tuple[int, ...]) -> Array:
    flat = jnp.moveaxis(array, 0, -2).reshape(*array.shape[1:-1], -1)
    return flat[..., : runs[0] * runs[1]].reshape(*flat.shape[:-1], *runs)


def _each_group(run: Callable[[int], None], starts: np.ndarray, last_row: int, prices: np.ndarray) -> None:
    """On as many threads as there are cores. The kernels check no bounds, so this does."""
    if starts.min() < 0 or starts.max() + last_row >= len(prices):
        raise IndexError("a bout runs past the end of the prices")
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        list(threads.map(run, range(len(starts))))


def _pair_growth(pool: Pool, market: Market, starts: Array, path: Array, visits: np.ndarray, costs: Array) -> Array:
    """The change in both log reserves. The kernel gives each stretch's values and derivatives; JAX chains them."""
    rows = pool.arb_rows
    bends = knots(pool, visits * rows)
    bends = np.union1d(bends // rows, -(-bends // rows))

    def fill(records: np.ndarray, costs: np.ndarray, prices: np.ndarray, starts: np.ndarray, weights: Any) -> None:
        band = pair_kernel.band(*costs[[0, 1, 4]].tolist())

        def run(index: int) -> None:
            pair_kernel.run(band, prices, starts[index], rows, bends, weights[index], records[index])

        _each_group(run, starts, bends[-1] * rows, prices)

    both, prices = weights_at(pool, path, bends * rows), market.logs[:, 0, 0] - market.logs[:, 0, 1]
    weights, lanes = both[:, 0] / both.sum(1), _grouped(jnp.broadcast_to(starts, path.shape[2:]))
    shape = jax.ShapeDtypeStruct((len(lanes), len(bends) - 1, pair_kernel.FIELDS, WIDTH), float)
    (records,) = on_host(fill, (shape,), *stop_gradient((costs, prices, lanes, _grouped(weights))))
    opening = jnp.log(weights[0] / (1 - weights[0])) - prices[starts]
    ratios, growth = _chained(_ungrouped(records, path.shape[2:]), opening, weights)
    return jnp.stack([growth + ratios - opening, growth], axis=1)[bends.searchsorted(visits)]


def _chained(records: Array, opening: Array, weights: Array) -> tuple[Array, Array]:
    """The recorded ratios and summed growths, plus terms that are zero but have the recorded derivatives."""

    def step(carried: tuple[Array, Array], stretch: tuple[Array, Array, Array]) -> tuple[tuple, tuple]:
        (ratio, growth), (record, weight, change) = carried, stretch
        nudges = [value - stop_gradient(value) for value in (ratio, weight, change)]
        ratio, gain = (record[at] + sum(record[at + 1 + i] * nudges[i] for i in range(3)) for at in (0, 4))
        return ((ratio, growth + gain),) * 2

    first = opening, jnp.zeros_like(opening)
    ratios, growth = jax.lax.scan(step, first, (records, weights[:-1], jnp.diff(weights, axis=0)))[1]
    return jnp.concatenate([first[0][None], ratios]), jnp.concatenate([first[1][None], growth])


class _Clock:
    """What is compiled in: when weights move, and which visits are wanted."""

    def __init__(self, visits: np.ndarray, pool: Pool) -> None:
        self.visits, self.periods = visits, (pool.chunk, pool.ramp, pool.arb_rows)

    def each_group(self, work: Callable, prices: Any, starts: Any, terms: Any, paths: Any) -> None:
        """Call `work(index, group, scratch, axes)` for each group of pools."""

        def run(index: int) -> None:
            group = kernel.Group(prices, starts[index], paths[index], self.visits, *self.periods, *terms)
            work(index, group, kernel.scratch(prices.shape[1]), (0,) * prices.shape[1])

        _each_group(run, starts, self.visits[-1] * self.periods[2], prices)


@partial(jax.custom_vjp, nondiff_argnums=[0])
def _reserves(clock: _Clock, constants: tuple, paths: Array, opening: Array) -> Array:
    return _forward(clock, constants, paths, opening)[0]


def _forward(clock: _Clock, constants: tuple, paths: Array, opening: Array) -> tuple[Array, tuple]:
    def fill(reserves: np.ndarray, saved: np.ndarray, opening: np.ndarray, *inputs: np.ndarray) -> None:
        def run(index: int, group: kernel.Group, work: kernel.Scratch, axes: tuple) -> None:
            work.reserves[:] = opening[index]
            kernel.forward(group, work, reserves[index], saved[index], axes)

        clock.each_group(run, *inputs)

    lengths = len(clock.visits), int(clock.visits[-1]) // kernel.SEGMENT + 1
    shapes = tuple(jax.ShapeDtypeStruct((len(paths), length, *paths.shape[2:]), float) for length in lengths)
    reserves, saved = on_host(fill, shapes, opening, *constants, paths)
    return reserves, (constants, paths, reserves, saved)


def _reverse(clock: _Clock, kept: tuple, by_reserves: Array) -> tuple[None, Array, Array]:
    def fill(by_paths: np.ndarray, by_logs: np.ndarray, saved: np.ndarray, seeds: np.ndarray, *inputs: Any) -> None:
        def run(index: int, group: kernel.Group, work: kernel.Scratch, axes: tuple) -> None:
            by_log, by_path = kernel.aligned_zeros(len(axes)), kernel.aligned_zeros(*group.path.shape[:2])
            kernel.reverse(group, work, saved[index], seeds[index], by_log, by_path, axes)
            by_logs[index], by_paths[index] = by_log, by_path

        clock.each_group(run, *inputs)

    constants, paths, reserves, saved = kept
    shapes = tuple(jax.ShapeDtypeStruct(like.shape, float) for like in (paths, saved[:, 0]))
    by_paths, by_logs = on_host(fill, shapes, saved, by_reserves * reserves, *constants, paths)
    return None, by_paths, by_logs / saved[:, 0]


_reserves.defvjp(_forward, _reverse)
