"""Bars from a crypto exchange, through ccxt."""

import json
from datetime import datetime, timedelta
from functools import cache, partial
from threading import Lock
from typing import Any

import ccxt
import polars as pl

from foldcast.errors import ConfigError, DataError, SourceError
from foldcast.market.calendars import bar_length
from foldcast.market.history import UTC_TIME
from foldcast.market.live import Backoff
from foldcast.market.validation import VALUES

_USUAL_PAGE = 100  # bars, where ccxt does not state the exchange's limit
_ONE_AT_A_TIME = Lock()  # ccxt spaces its requests for each client, and a client is not made for threads


@cache
def _connect(name: str, options: str) -> Any:
    if name not in ccxt.exchanges:
        raise ConfigError(f"unknown source '{name}': use files, yahoo, or an exchange's ccxt name such as binance")
    return getattr(ccxt, name)({"enableRateLimit": True, "requests_trust_env": True, **json.loads(options)})


class Exchange:
    reach: timedelta | None = None
    delay = timedelta(seconds=5)

    def __init__(self, name: str, pair: str, timeframe: str, options: dict[str, Any]) -> None:
        self.name, self.pair, self.timeframe = name, pair, timeframe
        with _ONE_AT_A_TIME:
            self.client = _connect(name, json.dumps(options, sort_keys=True))
        if timeframe not in (self.client.timeframes or {}):
            raise ConfigError(f"{name} has no {timeframe} bars: choose another source")
        spot = (self.client.features or {}).get("spot") or {}
        self.page = (spot.get("fetchOHLCV") or {}).get("limit") or _USUAL_PAGE
        self.step = bar_length(timeframe) // timedelta(milliseconds=1)

    def fetch(self, start: datetime, end: datetime, retry: Backoff, *, expect_rows: bool) -> pl.DataFrame:
        """Page until the end is reached. Neither a short page nor an empty one means that history has ended."""
        cursor, candles = int(start.timestamp() * 1000), []
        while cursor + self.step <= end.timestamp() * 1000:
            page = retry(partial(self._page, cursor), expect_rows=expect_rows)
            candles += page
            # Before a listing or in an outage, some exchanges answer only for the window that was asked for.
            cursor = int(page[-1][0]) + self.step if page else cursor + max(1, self.page - 2) * self.step
            expect_rows = bool(page)
        rows = pl.DataFrame(candles, schema={"ts": pl.Int64, **dict.fromkeys(VALUES, pl.Float64)}, orient="row")
        if self.timeframe == "1d" and (rows["ts"] % self.step != 0).any():
            raise DataError(f'{self.name} starts its days at another hour than 00:00 UTC: set timeframe = "1h"')
        return rows.with_columns((pl.col("ts") * 1000).cast(UTC_TIME))

    def _page(self, cursor: int) -> list[list[float]]:
        """Asked from a bar early, an exchange that leaves out `since` itself still sends the bar at the cursor."""
        try:
            with _ONE_AT_A_TIME:
                page = self.client.fetch_ohlcv(self.pair, self.timeframe, since=cursor - self.step, limit=self.page)
            return sorted((row[:6] for row in page if row[0] >= cursor), key=lambda row: row[0])
        except ccxt.BadSymbol:
            raise DataError(f"{self.name} has no market {self.pair}: correct its ticker or its source") from None
        except ccxt.OperationFailed as error:
            advice = "try later, or set its source to another exchange if this one is closed to your country"
            raise SourceError(f"{self.name} failed for {self.pair} ({str(error)[:300]}): {advice}") from None
        except ccxt.BaseError as error:
            raise DataError(f"{self.name} refused {self.pair} ({str(error)[:300]}): check its settings") from None
