"""What the volatility member knows at an origin, and what it learns to predict.

The same functions serve training, where every bar is an origin, and forecasting, where the last one is. Nothing
looks back further than `CONTEXT` bars, so both see the same numbers.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from foldcast.market.history import HEADLINES, MAJOR

CONTEXT = 2560
SPANS = np.array([1, 2, 4, 8, 24, 72, 168, 480, 1400])
DAYS, WEEKS = 30, 8  # earlier bars at the same time of day, and of week, that make the usual rhythm
ECHO_DAYS, ECHO_REACH = np.array([91, 182, 273, 364]), 1800  # companies report at nearly the same dates each year
LONGEST_HORIZON = 25  # bars in the day that clocks go back
HOUR = 3_600_000_000
TINY = 1e-9


class Inputs(NamedTuple):
    """One row for each origin."""

    linear: np.ndarray  # terms of the log-linear model of scale
    other: np.ndarray  # what only the trees of scale see
    shape: np.ndarray  # what the quantile trees see; the first column marks a major release
    unit: np.ndarray  # the typical return over the horizon lately, which every target is divided by


class Agenda:
    """Running counts of scheduled releases: major, of high and medium impact, earnings, each headline, each name."""

    def __init__(self, releases: pl.DataFrame, symbol: str, names: Sequence[str]) -> None:
        planned = releases.filter("scheduled", pl.col("symbol").is_null() | (pl.col("symbol") == symbol))
        kind, headline = pl.col("event_type"), pl.col("headline")
        flags = [
            headline & kind.is_in(MAJOR),
            *(pl.col("impact") == impact for impact in ("high", "medium")),
            kind == "EARNINGS",
            *(headline & (kind == name) for name in HEADLINES),
            *(pl.col("event") == name for name in names),
        ]
        counts = planned.select(flag.fill_null(False).cum_sum().alias(str(n)) for n, flag in enumerate(flags))
        self.times = planned["ts"].to_physical().to_numpy()
        self.counts = np.vstack([np.zeros(len(flags)), counts.to_numpy()])

    def between(self, start: np.ndarray, end: np.ndarray, columns: int | slice = slice(None)) -> np.ndarray:
        counts = self.counts[:, columns]
        return counts[np.searchsorted(self.times, end)] - counts[np.searchsorted(self.times, start)]


class Running:
    """Trailing means of one series."""

    def __init__(self, values: np.ndarray) -> None:
        self.values, self.sums = values, np.concatenate([[0], values.cumsum()])

    def total(self, at: np.ndarray, spans: np.ndarray | int) -> np.ndarray:
        """Shaped [index, span]: the sum of the values that end at each index."""
        end = at[:, None] + 1
        return self.sums[end] - self.sums[np.maximum(end - spans, 0)]

    def mean(self, at: np.ndarray, spans: np.ndarray | int) -> np.ndarray:
        return self.total(at, spans) / np.minimum(at[:, None] + 1, spans)


class Tape:
    """A symbol's bars, and the times of the bars scheduled after them."""

    def __init__(self, bars: pl.DataFrame, timeframe: str, agenda: Agenda, ahead: pl.DataFrame | None = None) -> None:
        ts, closed = (
            bars[name] if ahead is None else pl.concat([bars[name], ahead[name]]) for name in ("ts", "closed_at")
        )
        if timeframe == "1h":  # most releases, and the daily rhythm of most markets, keep New York's clock
            ts = ts.dt.convert_time_zone("America/New_York").dt.replace_time_zone(None)
        self.agenda, self.clock, self.closed = agenda, ts.to_physical().to_numpy(), closed.to_physical().to_numpy()
        self.hour_of_week = ((self.clock // HOUR + 72) % 168).astype(np.uint8)
        high, low, close = (np.log(bars[name].to_numpy()) for name in ("high", "low", "close"))
        before = np.r_[np.log(bars["open"][0]), close[:-1]]
        step, volume = close - before, np.nan_to_num(bars["volume"].cast(pl.Float64).to_numpy())
        activity = (np.maximum(high, before) - np.minimum(low, before) + np.abs(step)) / 2
        self.step, self.size, self.square = Running(step), Running(np.abs(step)), Running(step**2)
        self.activity, self.energy, self.volume = Running(activity), Running(activity**2), Running(volume)
        days, weeks = Slots(self.hour_of_week % 24, 24 * DAYS), Slots(self.hour_of_week, 168 * WEEKS)
        # Means of square roots, so that one shock does not set the rhythm.
        self.daily, self.lately = (Running(days.usual(np.sqrt(activity), span) ** 2) for span in (DAYS, 8))
        self.weekly, self.daily_volume = Running(weeks.usual(activity, WEEKS)), Running(days.usual(volume, DAYS))
        usual = self.daily.values[: len(bars)]
        self._note_shocks(np.where(usual > 0, activity / (usual + TINY), 1).clip(0, 15))

    def _note_shocks(self, shock: np.ndarray) -> None:
        closed = self.closed[: len(shock)]
        before = np.r_[closed[0], closed[:-1]]
        major, high = (self.agenda.between(before, closed, slice(2)) > 0).T
        self.reactions = [(Running(shock * held), Running(held)) for held in (major, high & ~major)]
        self.gaps = Running((shock - 2.5).clip(0, 2.5) * ~major * (closed - before > 3 * HOUR))

    def bars_a_day(self) -> int:
        later = np.searchsorted(self.closed, self.closed + 24 * HOUR).clip(max=len(self.closed) - 1)
        exact = np.flatnonzero(self.closed[later] == self.closed + 24 * HOUR)
        return int(np.median(later[exact] - exact)) if len(exact) else 1

    def outcomes(self, at: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """The return over the next `steps` bars, and their realised activity: a far less noisy measure of its size."""
        return self.step.total(at + steps, steps)[:, 0], np.sqrt(self.energy.total(at + steps, steps)[:, 0].clip(0))

    def inputs(self, at: np.ndarray, steps: int) -> Inputs:
        """At the close of each bar in `at`, for a horizon of `steps` bars."""
        unit = self.activity.mean(at, np.array([24, 168])).mean(axis=1, keepdims=True) + TINY
        origin, target = self.closed[at], self.closed[at + steps]
        moves = self.step.total(at, np.array([1, 6, 24, 168])) / (unit * np.sqrt([1, 6, 24, 168]))
        ratios, (reactions, echoes) = self._ratios(at, steps, unit), (self._reactions(at), self._echoes(at, steps))
        due, hour = self.agenda.between(origin, target), self.hour_of_week[at + 1]
        spans = [(origin - HOUR, origin), (origin - 24 * HOUR, origin), (target, target + 6 * HOUR)]
        nearby = np.hstack([self.agenda.between(*span, slice(2)) for span in spans])
        shut = np.log1p(((target - origin) / HOUR - steps).clip(0))
        logs, moves = np.log(ratios.clip(0.05, 20)), moves.clip(-4, 4)
        flags = np.hstack([due, nearby]).clip(max=1)
        expected = np.log(reactions) * flags[:, :2]
        return Inputs(
            np.column_stack([logs, moves, np.abs(moves), flags, expected, shut, echoes[:, [0, 3]], echoes.sum(axis=1)]),
            np.column_stack([hour % 24, hour, reactions, due[:, 1:3], self.gaps.total(at, 200)]),
            np.column_stack([flags[:, 0], moves, logs[:, -2:], hour % 24, shut, echoes.sum(axis=1)]),
            unit[:, 0] * np.sqrt(steps),
        )

    def _ratios(self, at: np.ndarray, steps: int, unit: np.ndarray) -> np.ndarray:
        recent, level = self.activity.mean(at, SPANS), self.activity.mean(at, 720) + TINY
        surprise = recent[:, :6] / (self.daily.mean(at, SPANS[:6]) + TINY)
        coming, spans = self.daily.mean(at + 1, 1), np.array([1, 6, 24])
        return np.hstack(
            [
                recent / unit,
                surprise,
                surprise[:, 1:5] * coming / unit,
                (self.volume.mean(at, spans) + TINY) / (self.daily_volume.mean(at, spans) + TINY),
                np.sqrt(self.square.mean(at, 168)) / unit,
                recent[:, 4:5] / (self.weekly.mean(at, 24) + TINY),
                self.weekly.mean(at + steps, steps) / level,
                self.lately.mean(at + 1, 1) / level,
                coming / level,
                self.size.mean(at, 480) / (recent[:, 7:8] + TINY),
            ]
        )

    def _reactions(self, at: np.ndarray) -> np.ndarray:
        """How many times its usual size this symbol's bar has been at major, and at other important, releases."""
        return np.hstack([(sizes.total(at, 1400) + 2) / (count.total(at, 1400) + 1) for sizes, count in self.reactions])

    def _echoes(self, at: np.ndarray, steps: int) -> np.ndarray:
        """Unexplained opening gaps in the same hours, one to four quarters before."""
        ahead = (at[:, None] + np.arange(1, steps + 1))[..., None]
        wanted = self.clock[ahead] - ECHO_DAYS * 24 * HOUR
        then = np.searchsorted(self.clock, wanted)
        found = (self.clock[then] == wanted) & (ahead - then < ECHO_REACH)
        return (self.gaps.values.take(then, mode="clip") * found).sum(axis=1)


class Slots:
    """Bars, past and scheduled, grouped by their time of day or of week, within `reach` bars of each other."""

    def __init__(self, slots: np.ndarray, reach: int) -> None:
        self.order = np.argsort(slots, kind="stable")
        places = slots[self.order].astype(np.int64) * (len(slots) + reach) + self.order
        self.earlier = np.arange(len(slots)) - np.searchsorted(places, places - reach)

    def usual(self, values: np.ndarray, span: int) -> np.ndarray:
        """For each bar, the mean of the `span` bars before it in its slot; failing that, of a day's bars lately."""
        padded = np.concatenate([values, np.zeros(len(self.order) - len(values))])
        sums, count = np.concatenate([[0], padded[self.order].cumsum()]), np.minimum(self.earlier, span)
        means = np.empty(len(self.order))
        means[self.order] = (sums[:-1] - sums[np.arange(len(count)) - count]) / np.maximum(count, 1)
        alone = self.order[count == 0]
        means[alone] = Running(padded).mean((alone - LONGEST_HORIZON).clip(0), 24)[:, 0]
        return means
