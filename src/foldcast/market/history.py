"""The market as it was known at one instant."""

from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from typing import Any

import polars as pl

from foldcast.config.data import Instrument

UTC_TIME = pl.Datetime("us", "UTC")
BAR_SCHEMA: dict[str, Any] = {
    "ts": UTC_TIME,
    "closed_at": UTC_TIME,
    **dict.fromkeys(["open", "high", "low", "close", "volume"], pl.Float64),
}
RELEASE_SCHEMA: dict[str, Any] = {
    "ts": UTC_TIME,
    "event_type": pl.String,  # FOMC, CPI, NFP, GDP, PCE, EARNINGS or OTHER
    "event": pl.String,
    "headline": pl.Boolean,
    "impact": pl.String,
    "scheduled": pl.Boolean,  # false for an emergency meeting, which nobody knew of before `ts`
    "symbol": pl.String,  # set for earnings
    **dict.fromkeys(["actual", "forecast", "previous"], pl.Float64),
}
MAJOR = ("FOMC", "CPI", "NFP")
HEADLINES = (*MAJOR, "GDP", "PCE")


class History:
    """Bars that had closed, and releases that had been scheduled or published, by `as_of`."""

    def __init__(
        self,
        instruments: dict[str, Instrument],
        bars: dict[str, pl.DataFrame],
        releases: pl.DataFrame,
        as_of: datetime,
    ) -> None:
        self.instruments, self.as_of = instruments, as_of
        self._bars, self._releases = bars, releases

    def bars(self, symbol: str) -> pl.DataFrame:
        """A symbol's bars in the timeframe it is forecast in, oldest first."""
        bars = self._bars.get(symbol)
        if bars is None:
            return pl.DataFrame(schema=BAR_SCHEMA)
        return bars.head(bars["closed_at"].search_sorted(self.as_of, side="right"))

    @cached_property
    def releases(self) -> pl.DataFrame:
        """Past releases with their figures, and planned ones without, oldest first."""
        past = pl.col("ts") <= self.as_of
        figures = pl.when(past).then(pl.col("actual", "forecast", "previous"))
        return self._releases.filter(past | pl.col("scheduled")).with_columns(figures)

    @property
    def leaders(self) -> dict[str, str]:
        """The symbol that plays each leader's part: btc, spy, dxy or vix."""
        return {item.leader: symbol for symbol, item in self.instruments.items() if item.leader}

    def symbols(self, asset_class: str | None = None) -> list[str]:
        """The symbols that are forecast, in all classes or in one."""
        chosen = (name for name, item in self.instruments.items() if item.forecast)
        return sorted(name for name in chosen if asset_class in (None, self.instruments[name].asset_class))

    def at(self, instant: datetime) -> "History":
        """The same market at an earlier instant. It never moves forward."""
        return History(self.instruments, self._bars, self._releases, min(instant, self.as_of))

    def only(self, symbols: Iterable[str]) -> "History":
        """These symbols and the leaders, holding nothing after `as_of`: what a task is sent."""
        kept = {*symbols, *self.leaders.values()}
        instruments = {name: item for name, item in self.instruments.items() if name in kept}
        return History(instruments, {name: self.bars(name) for name in instruments}, self.releases, self.as_of)
