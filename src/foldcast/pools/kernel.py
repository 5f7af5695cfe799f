"""Arbitrage with fees for WIDTH pools at once, and its adjoint: `reserves.arbitraged_reserves`, compiled by Numba.

The forward pass keeps the reserves at every SEGMENT-th visit of the arbitrageurs. The reverse pass replays one segment
at a time onto a tape that stays in the CPU's cache, so memory hardly grows with the length of a bout.
"""

from typing import Any, NamedTuple

import numpy as np

from foldcast.pools.lanes import WIDTH, every, inner, load, log1p_and_power, outer, store, where

SEGMENT = 32
_SHARE, _GAP, _RISE, _PAYER, _PAYEE, _FIELDS = range(6)


class Group(NamedTuple):
    """WIDTH pools. Arrays of theirs end in (assets, WIDTH)."""

    prices: np.ndarray  # the whole market: (rows, assets)
    starts: np.ndarray
    path: np.ndarray
    visits: np.ndarray  # those whose reserves are wanted, ascending
    chunk: int
    ramp: int
    arb_rows: int
    gamma: float
    kept: float  # of an amount paid in, net of fees: what the pool keeps for each unit
    gas_cost: float
    arb_fees: float
    resolution: float


class Scratch(NamedTuple):
    """One segment's working memory. Weights have one more row: those of the visit before."""

    prices: np.ndarray
    weights: np.ndarray
    reserves: np.ndarray
    tape: np.ndarray


def aligned_zeros(*shape: int) -> np.ndarray:
    """(*shape, WIDTH), starting on a cache line."""
    size = int(np.prod(shape)) * WIDTH
    memory = np.zeros(size + 8)
    return memory[-memory.ctypes.data % 64 // 8 :][:size].reshape(*shape, WIDTH)


def scratch(assets: int) -> Scratch:
    shapes = (SEGMENT, assets), (SEGMENT + 1, assets), (assets,), (2 * SEGMENT, _FIELDS)
    return Scratch._make(aligned_zeros(*shape) for shape in shapes)


@inner
def _place(group: Group, visit: int) -> tuple[int, float]:
    """A visit's block, and how far the block's change of weights has gone."""
    row = max(visit, 0) * group.arb_rows
    block: Any = np.intp(np.uint64(row) // np.uint64(group.chunk))
    return block, min(row - block * group.chunk, group.ramp) / group.ramp


@inner
def _stage(group: Group, work: Scratch, first: int, count: int, assets: int) -> None:
    """Lay out a segment's prices and weights, lane beside lane."""
    for lane in range(WIDTH):
        start = group.starts[lane] + first * group.arb_rows
        for step in range(count):
            for asset in range(assets):
                work.prices[step, asset, lane] = group.prices[np.uintp(start + step * group.arb_rows), asset]
    for step in range(count + 1):
        block, done = _place(group, first + step - 1)
        for asset in range(assets):
            before, after = load(group.path, block * assets + asset), load(group.path, (block + 1) * assets + asset)
            store(work.weights, step * assets + asset, before + done * (after - before))


@inner
def _pair(gamma: float, held_a: Any, held_b: Any, weight_a: Any, weight_b: Any) -> tuple:
    """The best trade between two assets: its direction, the terms of the tape, and the value taken and paid."""
    level_a, level_b = held_a * weight_b, held_b * weight_a
    pay_a = level_b > level_a
    low = where(pay_a, level_a, level_b)
    excess = (gamma * where(pay_a, level_b, level_a) - low) / low
    excess = where(excess > 0, excess, 0)
    share = where(pay_a, weight_a, weight_b) / (weight_a + weight_b)
    gap, fall = log1p_and_power(excess, 0 - share)
    rise = excess + fall + excess * fall
    taken, paid = (0 - fall) * where(pay_a, held_b, held_a), rise * (where(pay_a, held_a, held_b) * (1 / gamma))
    return pay_a, share, gap, rise, fall, taken, paid


@inner
def _attempt(group: Group, work: Scratch, step: int, second: int, assets: int) -> None:
    """Make the most profitable trade, if it covers its costs, and tape it."""
    prices, weights = step * assets, (step + second) * assets
    value = profit = volume = share = gap = rise = fall = every(0)
    payer = payee = every(-1)
    for a in range(assets):
        held, weight = load(work.reserves, a) * load(work.prices, prices + a), load(work.weights, weights + a)
        value = value + held
        for b in range(a + 1, assets):
            other = load(work.reserves, b) * load(work.prices, prices + b)
            trade = _pair(group.gamma, held, other, weight, load(work.weights, weights + b))
            pay_a, taken, paid = trade[0], trade[5], trade[6]
            best = taken - paid > profit
            profit, volume = where(best, taken - paid, profit), where(best, taken + paid, volume)
            share, gap = where(best, trade[1], share), where(best, trade[2], gap)
            rise, fall = where(best, trade[3], rise), where(best, trade[4], fall)
            payer, payee = where(best, where(pay_a, a, b), payer), where(best, where(pay_a, b, a), payee)
    idle = group.gas_cost + 0.5 * group.arb_fees * volume + group.resolution * value > profit
    payer, payee = where(idle, -1, payer), where(idle, -1, payee)
    for asset in range(assets):
        reserve = load(work.reserves, asset)
        change = where(payer == asset, group.kept * rise, where(payee == asset, fall, 0))
        store(work.reserves, asset, reserve + reserve * change)
    entry = (2 * step + second) * _FIELDS
    store(work.tape, entry + _SHARE, share)
    store(work.tape, entry + _GAP, gap)
    store(work.tape, entry + _RISE, rise)
    store(work.tape, entry + _PAYER, payer)
    store(work.tape, entry + _PAYEE, payee)


@inner
def _unwind(
    group: Group, work: Scratch, step: int, second: int, by_log: Any, by_path: Any, first: int, assets: int
) -> None:
    """The adjoint of `_attempt`: `by_log` is the derivative by log reserves, and `by_path` by the path."""
    entry = (2 * step + second) * _FIELDS
    share, gap, rise = load(work.tape, entry + _SHARE), load(work.tape, entry + _GAP), load(work.tape, entry + _RISE)
    payer, payee = load(work.tape, entry + _PAYER), load(work.tape, entry + _PAYEE)
    by_in = by_out = every(0)
    for asset in range(assets):
        by_in = where(payer == asset, load(by_log, asset), by_in)
        by_out = where(payee == asset, load(by_log, asset), by_out)
    by_in = by_in * (group.kept * (1 + rise) / (1 + group.kept * rise))
    by_gap = (1 - share) * by_in - share * by_out
    by_odds = by_gap - gap * share * (1 - share) * (by_in + by_out)
    block, done = _place(group, first + step + second - 1)
    for asset in range(assets):
        side, row = where(payer == asset, 1, where(payee == asset, -1, 0)), block * assets + asset
        store(by_log, asset, load(by_log, asset) - side * by_gap)
        by_weight = side * by_odds / load(work.weights, (step + second) * assets + asset)
        store(by_path, row, load(by_path, row) + (1 - done) * by_weight)
        store(by_path, row + assets, load(by_path, row + assets) + done * by_weight)


@inner
def _copy(source: Any, source_row: int, target: Any, target_row: int, assets: int) -> None:
    for asset in range(assets):
        store(target, target_row * assets + asset, load(source, source_row * assets + asset))


@outer
def forward(group: Group, work: Scratch, reserves: np.ndarray, saved: np.ndarray, axes: tuple) -> None:
    """Run from the reserves in `work`. Numba compiles the length of `axes`, the number of assets, in."""
    assets, wanted = len(axes), 0
    for segment in range(len(saved)):
        first = segment * SEGMENT
        count = min(SEGMENT, group.visits[-1] + 1 - first)
        _copy(work.reserves, 0, saved, segment, assets)
        _stage(group, work, first, count, assets)
        for step in range(count):
            for second in range(2):
                _attempt(group, work, step, second, assets)
            while wanted < len(group.visits) and group.visits[wanted] == first + step:
                _copy(work.reserves, 0, reserves, wanted, assets)
                wanted += 1


@outer
def reverse(
    group: Group,
    work: Scratch,
    saved: np.ndarray,
    seeds: np.ndarray,
    by_log: np.ndarray,
    by_path: np.ndarray,
    axes: tuple,
) -> None:
    """Carry `seeds`, the derivatives by the log of the wanted reserves, back to the path and the opening reserves."""
    assets, wanted = len(axes), len(group.visits) - 1
    for segment in range(len(saved) - 1, -1, -1):
        first = segment * SEGMENT
        count = min(SEGMENT, group.visits[-1] + 1 - first)
        _copy(saved, segment, work.reserves, 0, assets)
        _stage(group, work, first, count, assets)
        for attempt in range(2 * count):
            _attempt(group, work, attempt >> 1, attempt & 1, assets)
        for step in range(count - 1, -1, -1):
            while wanted >= 0 and group.visits[wanted] == first + step:
                for asset in range(assets):
                    store(by_log, asset, load(by_log, asset) + load(seeds, wanted * assets + asset))
                wanted -= 1
            for second in range(1, -1, -1):
                _unwind(group, work, step, second, by_log, by_path, first, assets)
