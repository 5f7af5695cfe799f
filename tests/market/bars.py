"""Made-up bars, and the ingest stage without Prefect."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial

import numpy as np
import polars as pl

from foldcast.config.settings import Settings
from foldcast.market.calendars import schedule
from foldcast.market.feeds import collect
from foldcast.store.database import Store
from foldcast.store.ingest import load, plan, review, save_instruments
from foldcast.store.migrations import migrate
from foldcast.store.releases import load_releases

COLUMNS = ["ts", "open", "high", "low", "close", "volume"]
COIN = {"asset_class": "crypto", "calendar": "24/7"}
STOCK = {"asset_class": "equity", "calendar": "XNYS"}


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def priced(times, closes=None):
    """Prices depend on the time alone, so two spans agree where they overlap."""
    times = pl.Series("ts", times, pl.Datetime("us", "UTC"))
    minutes = times.dt.epoch("s").to_numpy() // 60
    close = np.array(closes, float) if closes else (1200 + 50 * np.sin(minutes / 5000) + minutes % 7 / 4).round(2)
    prices = {"open": close * 0.999, "high": close * 1.002, "low": close * 0.997, "close": close}
    return pl.DataFrame(
        {"ts": times, **{name: x.round(4) for name, x in prices.items()}, "volume": 1000.0 + minutes % 97}
    )


def made_up(start, end, timeframe="1h", calendar="24/7"):
    slots = schedule(calendar, timeframe, at(start), at(end))
    return priced(slots.filter(pl.col("closed_at") <= at(end))["ts"])


class Desk:
    """A database and a folder of bars."""

    def __init__(self, root):
        self.root, self.store = root, Store(":memory:")
        (root / "bars").mkdir(parents=True)
        migrate(self.store)

    def write(self, name, bars):
        bars.write_csv(self.root / "bars" / name)

    def ingest(self, as_of, symbols, **data):
        as_of = at(as_of) if isinstance(as_of, str) else as_of
        data = {"bars": "bars", "builtin_releases": False, "retry_seconds": [0, 0], **data}
        self.settings = settings = Settings.model_validate(
            {"forecast": {"start": as_of}, "symbols": symbols, "data": data}
        )
        with self.store.as_of(as_of), self.store.transaction(), ThreadPoolExecutor(2) as workers:
            self.requests, notices = plan(self.store, settings, self.root, as_of)
            save_instruments(self.store, settings.symbols)
            notices += load(self.store, self.requests, partial(workers.submit, collect))
            notices += load_releases(self.store, settings.data, self.root, as_of)
            return {(level, subject): text for level, subject, text in review(self.store, settings, as_of, notices)}

    def query(self, sql, as_of=None):
        with self.store.as_of(as_of and at(as_of)):
            return self.store.query(sql)

    def bars(self, where="true", as_of=None):
        return self.query(f"SELECT {', '.join(COLUMNS)} FROM bars WHERE {where} ORDER BY ts", as_of)
