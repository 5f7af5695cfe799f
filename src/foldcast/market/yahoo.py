"""Bars from Yahoo Finance, through yfinance."""

from datetime import UTC, datetime, timedelta
from threading import Lock
from typing import Any

import polars as pl
import yfinance
from yfinance.data import YfData
from yfinance.exceptions import YFException, YFPricesMissingError

from foldcast.errors import SourceError
from foldcast.market.history import BAR_SCHEMA, UTC_TIME
from foldcast.market.live import Backoff
from foldcast.market.validation import VALUES

_ONE_AT_A_TIME = Lock()  # yfinance has one session for the process, and Yahoo throttles bursts


class Yahoo:
    """Prices are adjusted for splits but not for dividends, which would restate all history every quarter."""

    delay = timedelta(minutes=20)  # many exchanges' quotes are delayed

    def __init__(self, ticker: str, timeframe: str) -> None:
        self.ticker, self.timeframe = ticker, timeframe
        self.reach: timedelta | None = (
            timedelta(days=729) if timeframe == "1h" else None
        )  # it refuses a start over 730 days ago

    def fetch(self, start: datetime, end: datetime, retry: Backoff, *, expect_rows: bool) -> pl.DataFrame:
        return retry(lambda: self._rows(start, end), expect_rows=expect_rows)

    def _rows(self, start: datetime, end: datetime) -> pl.DataFrame:
        table = self._history(start, end)
        if table is None or table.empty:
            return pl.DataFrame(schema=BAR_SCHEMA).drop("closed_at")
        # A daily bar is stamped at midnight of its date where the exchange is.
        times = table.index.tz_localize(None) if self.timeframe == "1d" else table.index.tz_convert(None)
        values = {name: table[name.title()].to_numpy(dtype=float) for name in VALUES}
        return pl.DataFrame({"ts": times.as_unit("us").to_numpy(), **values}, nan_to_null=True).cast({"ts": UTC_TIME})

    def _history(self, start: datetime, end: datetime) -> Any:
        # Asking past the end keeps whole a day that starts before midnight UTC.
        span = {"start": start.astimezone(UTC), "end": end.astimezone(UTC) + timedelta(days=1)}
        with _ONE_AT_A_TIME:
            yfinance.config.debug.hide_exceptions = False  # or a failure comes back as an empty table
            YfData.cache_get.cache_clear()  # or a retry is given the failed reply again
            try:
                return yfinance.Ticker(self.ticker).history(
                    **span, interval=self.timeframe, auto_adjust=False, actions=False, prepost=False, timeout=30
                )
            except YFPricesMissingError as error:
                if error.yahoo_reason is None and "status_code" not in str(error):
                    return None
                raise SourceError(f"yahoo: {error}") from None
            except (YFException, OSError, ValueError, KeyError, TypeError) as error:  # the last three: a garbled reply
                raise SourceError(
                    f"yahoo failed for {self.ticker} ({error}): check the name and the connection"
                ) from None
