"""The forecasts that should exist, each with a key for all that goes into it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from foldcast.config.forecast import ForecastSettings
from foldcast.forecasters.protocol import PLANNED_AHEAD, Member, Window
from foldcast.forecasters.random_walk import RandomWalk, trailing_sigma
from foldcast.keys import seed
from foldcast.market.history import History
from foldcast.market.origins import find_origins, targets, timetable


class SymbolPlan:
    """One symbol's origins. A key covers only what was known at its origin, so later data changes none."""

    def __init__(self, history: History, symbol: str, settings: ForecastSettings) -> None:
        self.history, self.symbol, self.seed = history, symbol, settings.seed
        self.instrument, self.bars = history.instruments[symbol], history.bars(symbol)
        self.slots = timetable(history, symbol, settings.start)
        self.origins = find_origins(history, symbol, self.slots, settings)

    @cached_property
    def targets(self) -> pl.DataFrame:
        """One row for each origin and horizon, with the columns of `ml_predictions` that no member sets."""
        rows = targets(self.origins, self.slots, self.history, self.instrument.timeframe)
        sigma = pl.lit(self.bars.select(trailing_sigma()).to_series()).gather(pl.col("bar")) * pl.col("steps").sqrt()
        return rows.with_columns(symbol=pl.lit(self.symbol), sigma=sigma).drop("bar", "slot")

    def wanted(self, member: Member) -> pl.DataFrame:
        """The origins that `member` can forecast, each with a `data_key`."""
        end = self.origins["bar"].to_numpy() + 1
        start = np.maximum(end - max(member.context, RandomWalk.context), 0)
        parts = [self._bar_sums[end] - self._bar_sums[start], self._target_keys]
        if member.uses_releases:
            parts.append(self._release_keys)
        if member.uses_leaders:
            parts.append(self._leader_keys)
        key = pl.DataFrame(parts, orient="col").hash_rows()
        return self.origins.with_columns(data_key=key).filter(pl.col("bar") + 1 >= max(member.min_bars, 2))

    def batch(self, name: str, origins: pl.DataFrame) -> "Batch":
        history = self.history.at(origins["origin_ts"][-1]).only([self.symbol])
        return Batch(name, self.symbol, history, self.slots, origins, self.seed)

    @cached_property
    def _bar_sums(self) -> np.ndarray:
        return _running_hash(self.bars)

    @cached_property
    def _target_keys(self) -> np.ndarray:
        parts = self.targets.select("origin_ts", "target_ts", "steps", "origin_kind", "event_context").hash_rows()
        return parts.to_numpy().reshape(self.origins.height, -1).sum(axis=1)

    @cached_property
    def _release_keys(self) -> np.ndarray:
        """Of the releases published by each origin, and of those planned around its targets."""
        releases = self.history.releases.filter(pl.col("symbol").fill_null(self.symbol) == self.symbol)
        planned = releases.filter("scheduled").select("ts", "event_type", "headline", "impact")
        ends = self.targets.group_by("origin_ts", maintain_order=True).agg(pl.col("target_ts").max())["target_ts"]
        return _known_by(releases, "ts", self.origins["origin_ts"]) + _known_by(planned, "ts", ends + PLANNED_AHEAD)

    @cached_property
    def _leader_keys(self) -> np.ndarray:
        leaders = (self.history.bars(name) for name in self.history.leaders.values())
        keys = (_known_by(bars, "closed_at", self.origins["origin_ts"]) for bars in leaders)
        return sum(keys, np.zeros(self.origins.height, np.uint64))


def outstanding(wanted: pl.DataFrame, model_key: int, stored: pl.DataFrame | None) -> pl.DataFrame:
    """Add `input_key`, and drop the origins whose stored forecast is current, or is live and so always stands."""
    keyed = wanted.with_columns(input_key=pl.col("data_key").hash(model_key))
    if stored is None:
        return keyed
    live = stored.filter(mode="live")["origin_ts"]
    return keyed.remove(
        pl.col("input_key").is_in(stored["input_key"].implode()) | pl.col("origin_ts").is_in(live.implode())
    )


def _running_hash(rows: pl.DataFrame) -> np.ndarray:
    """Sums of row hashes that wrap round, so that any run of rows has a key in one subtraction."""
    return np.concatenate([np.zeros(1, np.uint64), np.cumsum(rows.hash_rows().to_numpy(), dtype=np.uint64)])


def _known_by(rows: pl.DataFrame, time: str, instants: pl.Series) -> np.ndarray:
    return _running_hash(rows)[rows[time].search_sorted(instants, "right").to_numpy()]


@dataclass(frozen=True)
class Batch:
    """Origins of one symbol for one member, with no data after the last of them."""

    name: str
    symbol: str
    history: History
    slots: pl.DataFrame
    origins: pl.DataFrame
    seed: int

    def windows(self, context: int) -> Sequence[Window]:
        """Each is cut at its own origin, so a member cannot see the future by mistake."""
        bars, slots = self.history.bars(self.symbol), self.slots.select("ts", "closed_at")
        return [
            Window(
                symbol=self.symbol,
                instrument=self.history.instruments[self.symbol],
                origin=origin,
                bars=bars[max(bar + 1 - context, 0) : bar + 1],
                ahead=slots.slice(slot, max(steps)),
                steps=tuple(steps),
                seed=seed(self.seed, self.name, self.symbol, origin),
                history=self.history.at(origin),
            )
            for origin, bar, slot, steps in self.origins.select("origin_ts", "bar", "slot", "steps").iter_rows()
        ]
