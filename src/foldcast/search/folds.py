"""Chronological folds, anchored in the calendar, purged by when labels became known."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import pairwise

import polars as pl

from foldcast.config.search import Block, EvaluationSettings, StudySettings
from foldcast.periods import refit_times

MIN_INNER_FOLDS = 2
SHORTEST_DAYS = {"week": 7, "month": 28, "quarter": 90, "year": 365}


@dataclass(frozen=True)
class Fold:
    """Fit on what was known by `train_end`; test from `test_start` until `test_end`."""

    train_start: datetime
    train_end: datetime
    test_start: datetime
    test_end: datetime

    def train(self, origin: str = "origin_ts", known: str = "known_at") -> pl.Expr:
        """The rows that a fit may use. Those whose label came after `train_end` are purged."""
        return (pl.col(origin) >= self.train_start) & (pl.col(known) <= self.train_end)

    def test(self, origin: str = "origin_ts", known: str = "known_at") -> pl.Expr:
        """The rows that are scored. One whose label falls after the end would tell of the next block."""
        return (pl.col(origin) >= self.test_start) & (pl.col(known) <= self.test_end)


@dataclass(frozen=True)
class Nesting:
    """How a history that begins at `start` is cut. `window` makes training roll; without it, it expands."""

    start: datetime
    block: Block = "quarter"
    inner_block: Block = "month"
    inner_folds: int = 12
    embargo: timedelta = timedelta(days=1)
    window: timedelta | None = None

    @classmethod
    def of(cls, start: datetime, evaluation: EvaluationSettings, study: StudySettings) -> "Nesting":
        window = timedelta(days=study.window_days) if study.window_days else None
        embargo = timedelta(days=evaluation.embargo_days)
        return cls(start, evaluation.block, study.inner_block, study.inner_folds, embargo, window)

    def fold(self, test_start: datetime, test_end: datetime) -> Fold:
        train_end = test_start - self.embargo
        train_start = max(self.start, train_end - self.window) if self.window else self.start
        return Fold(train_start, train_end, test_start, test_end)

    def outer(self, end: datetime) -> list[Fold]:
        """The blocks that have begun by `end` and have enough inner folds behind them. The last runs past `end`."""
        edges = boundaries(self.start, end + timedelta(days=SHORTEST_DAYS[self.block] + 3), self.block)
        folds = (self.fold(first, last) for first, last in pairwise(edges) if first <= end)
        return [fold for fold in folds if len(self.inner(fold)) >= MIN_INNER_FOLDS]

    def first(self) -> Fold:
        """The first outer block, however far ahead it lies."""
        return self.outer(self.start + 2 * self.embargo + timedelta(days=4 * SHORTEST_DAYS[self.inner_block] + 366))[0]

    def inner(self, outer: Fold) -> list[Fold]:
        """The latest whole periods before `outer`, moved back by the embargo so that they end by its `train_end`."""
        # The first fit gets at least half a period to learn from.
        earliest = self.start + 2 * self.embargo + timedelta(days=SHORTEST_DAYS[self.inner_block] / 2)
        edges = [edge - self.embargo for edge in boundaries(earliest, outer.test_start, self.inner_block)]
        return [self.fold(first, last) for first, last in pairwise(edges[-self.inner_folds - 1 :])]


@lru_cache(maxsize=1024)
def boundaries(start: datetime, end: datetime, block: Block) -> tuple[datetime, ...]:
    """The first instants of calendar periods, after `start` and up to `end`."""
    return tuple(refit_times(start, end, block)[1:])
