"""A pool's prices on a regular grid of calendar time. Each row holds the last close known at its instant."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from foldcast.config.pools import CASH, DAY
from foldcast.errors import DataError
from foldcast.keys import digest

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MINUTE = timedelta(minutes=1)
LEAST_HISTORY = timedelta(days=30)
MAX_CELLS = 200_000_000


def round_up(instant: datetime, minutes: int) -> datetime:
    """Grids are anchored at the epoch, so that no later bar moves them."""
    return instant + (EPOCH - instant) % (minutes * MINUTE)


def round_down(instant: datetime, minutes: int) -> datetime:
    return instant - (instant - EPOCH) % (minutes * MINUTE)


@dataclass(frozen=True)
class Prices:
    """Arrays are (rows, assets). Row r is the instant `start + r * minutes`."""

    symbols: tuple[str, ...]
    start: datetime
    minutes: int
    closes: np.ndarray
    fresh: np.ndarray | None = None  # whether a bar closed since the row before
    market_closes: bool = False  # if so, the pool waits through rows in which no bar closed
    forecasts: np.ndarray | None = None

    @property
    def end(self) -> datetime:
        return self.time(len(self.closes) - 1)

    @property
    def first_fit(self) -> datetime:
        """The first midnight with enough history to fit on."""
        return round_up(self.start + LEAST_HISTORY, DAY)

    @property
    def key(self) -> str:
        return digest(list(vars(self).values()))

    def time(self, row: int) -> datetime:
        return self.start + row * self.minutes * MINUTE

    def row(self, instant: datetime) -> int:
        """The last row at or before `instant`."""
        return (instant - self.start) // (self.minutes * MINUTE)

    def between(self, first: datetime, last: datetime) -> "Prices":
        rows = slice(max(self.row(first), 0), max(self.row(last) + 1, 0))
        arrays: dict[str, Any] = {name: item[rows] for name, item in vars(self).items() if isinstance(item, np.ndarray)}
        return replace(self, start=self.time(rows.start), **arrays)

    def until(self, instant: datetime) -> "Prices":
        return self.between(self.start, instant)

    def gaps(self) -> pl.DataFrame:
        """Each stretch of rows that carry an old close: symbol, `since` that close, and its length in minutes."""
        frames = [pl.DataFrame(schema={"symbol": pl.String, "since": pl.Datetime("us", "UTC"), "minutes": pl.Int64})]
        for symbol, fresh in zip(self.symbols, () if self.fresh is None else self.fresh.T, strict=False):
            rows = np.flatnonzero(np.concatenate([[symbol != CASH], fresh[1:], [True]]))
            gaps = pl.DataFrame({"row": rows[:-1], "missed": np.diff(rows) - 1}).filter(pl.col("missed") > 0)
            since = self.start + pl.duration(minutes=pl.col("row") * self.minutes)
            frames.append(gaps.select(symbol=pl.lit(symbol), since=since, minutes=pl.col("missed") * self.minutes))
        return pl.concat(frames)


def grid_prices(
    bars: pl.DataFrame,
    symbols: tuple[str, ...],
    minutes: int,
    as_of: datetime,
    *,
    market_closes: bool = False,
    next_close: datetime = EPOCH,
) -> Prices:
    """From bars (symbol, closed_at, close), starting when every symbol has a price.

    Rows go on past the newest bar while no other is due, so that a weekend's do not wait for Monday's bars.
    """
    series = {name: bars.filter(symbol=name).sort("closed_at") for name in symbols if name != CASH}
    for name, own in series.items():
        if own.is_empty():
            raise DataError(f"{name} has no bars by {as_of:%Y-%m-%d %H:%M}: ingest some, or take it out of the pool")
        if not (own["close"] > 0).all():
            raise DataError(f"{name} has a close that is not positive, which a pool cannot hold: take it out")
    start = round_up(max(own["closed_at"][0] for own in series.values()), minutes)
    newest = max(own["closed_at"][-1] for own in series.values())
    quiet = round_down(min(next_close - MINUTE, as_of), minutes)
    end = min(max(round_up(newest, minutes), quiet), as_of)
    rows = max((end - start) // (minutes * MINUTE) + 1, 1)
    if rows * len(symbols) > MAX_CELLS:
        raise DataError(
            f"{rows:,} rows of {len(symbols)} prices is over the limit of {MAX_CELLS:,}: use a longer `bar`"
        )
    times = _instants(start, minutes, -1, rows)
    closes, fresh = np.ones((rows, len(symbols))), np.zeros((rows, len(symbols)), bool)
    for name, own in series.items():
        latest = own["closed_at"].to_numpy().searchsorted(times, side="right") - 1
        closes[:, symbols.index(name)] = own["close"].to_numpy()[latest[1:]]
        fresh[:, symbols.index(name)] = np.diff(latest) > 0
    return Prices(symbols, start, minutes, closes, fresh, market_closes)


def with_forecasts(prices: Prices, served: pl.DataFrame) -> Prices:
    """Add each symbol's newest forecast (symbol, origin_ts, target_ts, score), from its origin until its target."""
    times, scores = _instants(prices.start, prices.minutes, 0, len(prices.closes)), np.zeros_like(prices.closes)
    for column, symbol in enumerate(prices.symbols):
        if (own := served.filter(symbol=symbol).sort("origin_ts")).height:
            newest = own["origin_ts"].to_numpy().searchsorted(times, side="right") - 1
            in_force = (newest >= 0) & (times < own["target_ts"].to_numpy()[newest])
            scores[:, column] = np.where(in_force, own["score"].to_numpy()[newest], 0)
    return replace(prices, forecasts=scores)


def _instants(start: datetime, minutes: int, first: int, stop: int) -> np.ndarray:
    return np.datetime64(start.replace(tzinfo=None), "us") + np.arange(first, stop) * np.timedelta64(minutes, "m")
