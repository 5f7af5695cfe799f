"""Download what is new from Yahoo or an exchange, and never take a failure for a lack of bars."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from time import sleep
from typing import Any, Protocol

import polars as pl

from foldcast.config.data import DataSettings, Instrument
from foldcast.errors import ConfigError, DataError, SourceError
from foldcast.market.calendars import DAY, overdue_at, schedule, with_close_times
from foldcast.market.validation import validate

log = logging.getLogger(__name__)
BACKFILL = {"1h": 3 * 365 * DAY, "1d": 20 * 365 * DAY}


@dataclass(frozen=True)
class Backoff:
    delays: Sequence[float]

    def __call__(self, request: Callable[[], Any], *, expect_rows: bool) -> Any:
        """Repeat a request that fails by chance, or that brings no rows where there should be some."""
        for delay in self.delays:
            try:
                if len(rows := request()) or not expect_rows:
                    return rows
            except SourceError as error:
                log.info("%s; trying again in %g s", error, delay)
            sleep(delay)
        return request()


class Client(Protocol):
    reach: timedelta | None  # how far back from now the source goes, where that is known
    delay: timedelta  # how long after its close a bar may still be changing

    def fetch(self, start: datetime, end: datetime, retry: Backoff, *, expect_rows: bool) -> pl.DataFrame:
        """Rows of `ts` and OHLCV. The newest may be unfinished."""


def download(
    symbol: str, item: Instrument, data: DataSettings, last_close: datetime | None, through: datetime
) -> tuple[pl.DataFrame, pl.DataFrame, str | None]:
    """Closed bars from an overlap before `last_close`, the rows set aside, and what could not be had."""
    client, now = _client(item.ticker or symbol, item, data), datetime.now(UTC)
    through = min(through, now - client.delay)
    wanted = last_close - data.overlap_days * DAY if last_close else data.history_start
    start = (wanted or through - BACKFILL[item.timeframe]).replace(hour=0, minute=0, second=0, microsecond=0)
    start = max(start, now - client.reach) if client.reach else start
    if start >= through:
        raise DataError(f"{item.source} cannot give {item.timeframe} bars before {start:%Y-%m-%d}: use a later as-of")
    due = (schedule(item.calendar, item.timeframe, last_close or start, through)["closed_at"] <= through).any()
    bars, rejects = validate(client.fetch(start, through, Backoff(data.retry_seconds), expect_rows=due))
    bars = with_close_times(bars, item.calendar, item.timeframe)
    bars = bars.filter(pl.col("ts") >= start, pl.col("closed_at") <= through)
    if bars.is_empty() and due:
        cause = f"{item.source} sent no bars for {_span(start, through)}, though the market was open"
        raise SourceError(f"{cause}: try later, or set retired = true")
    return bars, rejects, _shortfall(bars, item, last_close or data.history_start or start, through)


def _client(ticker: str, item: Instrument, data: DataSettings) -> Client:
    if item.source != "yahoo":
        from foldcast.market.exchanges import Exchange

        return Exchange(item.source, ticker, item.timeframe, data.exchanges.get(item.source, {}))
    if ticker.endswith("=X") and (item.timeframe, item.calendar) == ("1d", "forex"):
        raise ConfigError('Yahoo ends a forex day at midnight in London, not 17:00 in New York: set calendar = "24/5"')
    from foldcast.market.yahoo import Yahoo

    return Yahoo(ticker, item.timeframe)


def _span(start: datetime, end: datetime) -> str:
    return f"{start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} UTC"


def _shortfall(bars: pl.DataFrame, item: Instrument, since: datetime, through: datetime) -> str | None:
    """The ranges at either end that the calendar expects and the source did not give."""
    if bars.is_empty():
        return None
    ends = [(since, bars["ts"][0]), (bars["closed_at"][-1], through)]
    missed = [_span(a, b) for a, b in ends if (due := overdue_at(a, item.calendar, item.timeframe)) and due <= b]
    return f"{item.source} did not give {' or '.join(missed)}" if missed else None
