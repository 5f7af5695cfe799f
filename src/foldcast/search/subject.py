"""What a nested study tunes: anything that can be fitted before a fold and traded through it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import Protocol

import numpy as np
import polars as pl

from foldcast.search.folds import Fold
from foldcast.search.trial import Params


@dataclass(frozen=True)
class Returns:
    """One value for every calendar day from `start`, as a share of capital. A day without trades is zero."""

    start: date
    net: np.ndarray
    cost: np.ndarray
    turnover: np.ndarray

    @classmethod
    def over(cls, fold: Fold, daily: pl.DataFrame) -> "Returns":
        """From rows of date, net_return, cost and turnover within the fold's test."""
        start = fold.test_start.date()
        values = np.zeros((3, (fold.test_end.date() - start).days))
        days = (daily["date"] - start).dt.total_days().to_numpy()
        values[:, days] = daily.select("net_return", "cost", "turnover").to_numpy().T
        return cls(start, *values)

    @property
    def dates(self) -> list[date]:
        return [self.start + timedelta(days=day) for day in range(len(self.net))]

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame({"date": self.dates, "net": self.net, "cost": self.cost, "turnover": self.turnover})


class Subject(Protocol):
    def returns(self, params: Params, fold: Fold, seed: int) -> Returns:
        """Fit the declared settings, changed by `params`, on the fold's training span; trade its test span."""
        ...

    def by_market(self, params: Params, fold: Fold, seed: int) -> dict[str, Returns]:
        """The same for each market traded alone, where that has a meaning."""
        ...


class DatedSeries(Mapping[str, float]):
    """Net returns of several folds by ISO date, written out only if someone reads them."""

    def __init__(self, parts: Sequence[Returns]) -> None:
        self.parts = parts

    @cached_property
    def _values(self) -> dict[str, float]:
        return {str(day): net for part in self.parts for day, net in zip(part.dates, part.net.tolist(), strict=True)}

    def __getitem__(self, day: str) -> float:
        return self._values[day]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def daily_values(series: Mapping[str, float]) -> np.ndarray:
    """A trial's returns in order, whether it has just run or was read from a journal."""
    if isinstance(series, DatedSeries):
        return np.concatenate([part.net for part in series.parts])
    return np.fromiter(series.values(), float)
