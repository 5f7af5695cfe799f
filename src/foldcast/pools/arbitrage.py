"""The arbitrage kernel as a function that JAX can differentiate."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from foldcast.pools import kernel
from foldcast.pools.lanes import WIDTH
from foldcast.pools.pool import RESOLUTION, Pool
from foldcast.pools.runtime import on_host


def kernel_reserves(pool: Pool, prices: Array, starts: Array, path: Array, visits: np.ndarray) -> Array:
    """The reserves after each of `visits`: (visits, assets, sets, bouts)."""
    sets, bouts = path.shape[2:]
    lanes = np.minimum(np.arange(-(-sets * bouts // WIDTH) * WIDTH), sets * bouts - 1)  # the last one fills its group
    starts = starts[lanes % bouts].reshape(-1, WIDTH)
    paths = path.reshape(*path.shape[:2], -1)
    paths = jnp.pad(paths, ((0, 0), (0, 0), (0, len(lanes) - sets * bouts)), mode="edge")
    paths = jnp.moveaxis(paths.reshape(*path.shape[:2], -1, WIDTH), 2, 0)
    opening = pool.value * paths[:, 0] / prices[starts].swapaxes(1, 2)
    terms = pool.terms
    kept = (1 - terms.fees * terms.protocol_fee_split) / (1 - terms.fees)
    constants = prices, starts, jnp.stack([1 - terms.fees, kept, terms.gas_cost, terms.arb_fees, RESOLUTION])
    reserves = _reserves(_Clock(visits, pool), constants, paths, opening)
    flat = jnp.moveaxis(reserves, 0, 2).reshape(*reserves.shape[1:3], -1)
    return flat[..., : sets * bouts].reshape(*flat.shape[:2], sets, bouts)


class _Clock:
    """What is compiled in: when weights move, and which visits are wanted."""

    def __init__(self, visits: np.ndarray, pool: Pool) -> None:
        self.visits, self.periods = visits, (pool.chunk, pool.ramp, pool.arb_rows)

    def each_group(self, work: Callable, prices: Any, starts: Any, terms: Any, paths: Any) -> None:
        """Call `work(index, group, scratch, axes)` for each group of pools, on as many threads as there are cores."""
        if starts.min() < 0 or starts.max() + self.visits[-1] * self.periods[2] >= len(prices):
            raise IndexError("a bout runs past the end of the prices")

        def run(index: int) -> None:
            group = kernel.Group(prices, starts[index], paths[index], self.visits, *self.periods, *terms)
            work(index, group, kernel.scratch(prices.shape[1]), (0,) * prices.shape[1])

        with ThreadPoolExecutor(os.cpu_count()) as threads:
            list(threads.map(run, range(len(starts))))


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
