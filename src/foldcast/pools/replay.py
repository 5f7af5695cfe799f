"""Run one pool through time, changing its parameters at each refit."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import jax
import jax.numpy as jnp
import numpy as np
import polars as pl
from jax import Array

from foldcast.config.pools import DAY, PoolSettings
from foldcast.errors import ModelError
from foldcast.pools.guardrails import allowed, limits_of
from foldcast.pools.history import Arrays
from foldcast.pools.pool import Market, Pool
from foldcast.pools.prices import Prices, round_up
from foldcast.pools.rules import Parameters
from foldcast.pools.runtime import compiled, float64
from foldcast.pools.simulation import Bouts
from foldcast.pools.weights import member_outputs, opening_weights, steer
from foldcast.pools.window import market_from

PADDED_DAYS = 96  # spans are padded to this times a power of two, so that few lengths are compiled


@dataclass(frozen=True)
class Leg:
    """Parameters, and the instant from which they may be used."""

    trained_through: datetime
    settings: PoolSettings
    params: Arrays


@dataclass(frozen=True)
class Track:
    weights: pl.DataFrame  # ts, symbol, weight, change, member_spread, trained_through: the target set at each update
    days: pl.DataFrame  # day, known_at, value, hold_value, net_return, hold_return, turnover: each whole UTC day


def replay(legs: Sequence[Leg], prices: Prices) -> Track:
    """From the first update at or after the first leg, to the last price. Legs share a chunk period."""
    settings = legs[0].settings
    firsts = [prices.row(round_up(leg.trained_through, settings.chunk_minutes)) for leg in legs]
    path: list[np.ndarray] = []
    frames = []
    with float64():
        for leg, first, stop in zip(legs, firsts, [*firsts[1:], len(prices.closes)], strict=True):
            weights, spreads = _follow(leg, prices, first, stop, path[-1][-1] if path else None)
            path.append(weights[1:] if path else weights)
            frames.append(_targets(leg, prices, first, weights, spreads))
        days = _days(settings, prices, firsts[0], np.concatenate(path))
    return Track(pl.concat(frames), days)


def _padded(rows: int, pool: Pool) -> int:
    least = PADDED_DAYS * pool.day
    return least << ((max(rows, 1) - 1) // least).bit_length()


def _follow(leg: Leg, prices: Prices, first: int, stop: int, opening: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """The weights before and after each update in rows `first` to `stop`, and the members' spread at each."""
    pool = Pool.of(leg.settings, prices.minutes, fast=False)
    rows, updates = _padded(stop - first, pool), len(range(first, stop, pool.chunk))
    market, _ = market_from(leg.settings, prices, prices.time(first), rows)
    given = np.full(len(prices.symbols), np.nan) if opening is None else opening
    weights, spreads = map(np.asarray, _steered(rows // pool.chunk + 1, pool, market, leg.params, given))
    if not np.isfinite(weights[: updates + 1]).all():
        raise ModelError(f"rule '{leg.settings.rule}' gave weights that are not finite after {leg.trained_through}")
    return weights[: updates + 1], spreads[:updates]


@compiled("updates")
def _steered(updates: int, pool: Pool, market: Market, params: Parameters, opening: Array) -> tuple[Array, Array]:
    """NaN for `opening` starts from the initial weights, brought within the bounds."""
    outputs = jax.lax.dynamic_slice_in_dim(member_outputs(pool, params, market), market.lead, updates)
    limits, opening = limits_of(pool, params), opening[:, None, None]
    first = jnp.where(jnp.isnan(opening), allowed(pool, limits, opening_weights(params)), opening)
    path = jnp.concatenate([first[None], steer(pool, limits, first, outputs.mean(-1, keepdims=True))])
    return path[..., 0, 0], outputs.std(-1)[..., 0]


def _targets(leg: Leg, prices: Prices, first: int, weights: np.ndarray, spreads: np.ndarray) -> pl.DataFrame:
    updates, assets = spreads.shape
    minutes = np.repeat(np.arange(updates) * leg.settings.chunk_minutes, assets)
    columns = {"weight": weights[1:], "change": np.diff(weights, axis=0), "member_spread": spreads}
    return pl.DataFrame({"minutes": minutes} | {name: value.ravel() for name, value in columns.items()}).select(
        (prices.time(first) + pl.duration(minutes="minutes")).alias("ts"),
        pl.Series("symbol", prices.symbols * updates, pl.String),
        *columns,
        trained_through=pl.lit(leg.trained_through),
    )


def _days(settings: PoolSettings, prices: Prices, first: int, path: np.ndarray) -> pl.DataFrame:
    pool, known = Pool.of(settings, prices.minutes, fast=False), len(prices.closes) - first
    rows, start = _padded(known, pool), prices.time(first)
    market, _ = market_from(settings, prices, start, rows)
    padded = path[np.minimum(np.arange(rows // pool.chunk + 2), len(path) - 1), :, None, None]
    values, weights = map(np.asarray, _valued(rows, pool, market, padded))
    marks = np.union1d([0], np.arange(prices.row(round_up(start, DAY)) - first, known, pool.day))
    held = np.asarray(market.prices)[marks]
    value, hold = values[marks], pool.value * (held / held[0]) @ path[0]
    turned = np.concatenate([[0], np.abs(np.diff(weights, axis=0)).sum(1).cumsum()])[marks]
    ends = pl.Series("known_at", [prices.time(first + int(mark)) for mark in marks[1:]], pl.Datetime("us", "UTC"))
    columns = {"value": value[1:], "hold_value": hold[1:], "turnover": np.diff(turned)}
    returns = {"net_return": value[1:] / value[:-1] - 1, "hold_return": hold[1:] / hold[:-1] - 1}
    return pl.DataFrame({"day": ends.dt.offset_by("-1d").dt.date(), "known_at": ends} | columns | returns)


@compiled("rows")
def _valued(rows: int, pool: Pool, market: Market, path: Array) -> tuple[Array, Array]:
    bouts = Bouts(pool, market, path, jnp.zeros(1, int), rows)
    return bouts.values()[:, 0, 0], bouts.weights()[..., 0, 0]
