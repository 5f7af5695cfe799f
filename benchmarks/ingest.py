"""Validate and store ten million minute bars, beside a bare DuckDB load of the same files."""

import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

from benchmarks.harness import Result
from foldcast.config.settings import Settings
from foldcast.market.calendars import schedule
from foldcast.market.feeds import collect
from foldcast.store.database import Store
from foldcast.store.ingest import load, plan, review, save_instruments
from foldcast.store.migrations import migrate
from foldcast.store.releases import load_releases

END, DAY = datetime(2024, 6, 5, tzinfo=UTC), timedelta(days=1)
MARKETS = [("crypto", "24/7"), ("forex_commodity", "forex"), ("equity", "XNYS"), ("crypto", "24/7")]
SYMBOLS = {f"S{index:02}": MARKETS[index % len(MARKETS)] for index in range(20)}
SETTINGS = Settings.model_validate(
    {
        "forecast": {"start": END},
        "data": {"bars": "bars", "timezone": "UTC"},
        "symbols": {name: {"asset_class": kind, "calendar": calendar} for name, (kind, calendar) in SYMBOLS.items()},
    }
)
COLUMNS = {"ts": "TIMESTAMP", **dict.fromkeys(["open", "high", "low", "close", "volume"], "DOUBLE")}
BARE = {
    "parquet": ("DuckDB read_parquet into a table", "read_parquet($files)"),
    "csv": (
        "DuckDB read_csv, given the schema",
        f"read_csv($files, auto_detect = false, header = true, columns = {COLUMNS})",
    ),
}


def random_bars(times: pl.Series, seed: int) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    path = 100 * np.exp(random.normal(0, 3e-4, len(times) + 1).cumsum())
    wicks = 1 + np.abs(random.normal(0, 2e-4, (2, len(times))))
    high, low = np.maximum(path[1:], path[:-1]) * wicks[0], np.minimum(path[1:], path[:-1]) / wicks[1]
    values = {"open": path[:-1], "high": high, "low": low, "close": path[1:], "volume": random.gamma(2, 50, len(times))}
    return pl.DataFrame({"ts": times, **{name: column.round(4) for name, column in values.items()}})


def write_bars(root: Path, kind: str, total: int) -> None:
    (root / "bars").mkdir(parents=True)
    for seed, (symbol, (_, calendar)) in enumerate(SYMBOLS.items()):
        slots = schedule(calendar, "1m", END - 2000 * DAY, END).filter(pl.col("closed_at") <= END)
        bars = random_bars(slots["ts"].tail(total // len(SYMBOLS)), seed)
        if kind == "csv":
            bars.write_csv(root / "bars" / f"{symbol}.csv", datetime_format="%Y-%m-%d %H:%M:%S")
        else:
            bars.write_parquet(root / "bars" / f"{symbol}.parquet")


def ingest(root: Path, as_of: datetime) -> None:
    """The ingest stage without Prefect, from opening the database to closing it. It also builds hourly bars."""
    with Store(root / "ours.duckdb") as store, store.as_of(as_of), ThreadPoolExecutor(2) as workers:
        migrate(store)
        requests, notices = plan(store, SETTINGS, root, as_of)
        with store.transaction():
            save_instruments(store, SETTINGS.symbols)
            notices += load(store, requests, partial(workers.submit, collect))
            notices += load_releases(store, SETTINGS.data, root, as_of)
        if faults := review(store, SETTINGS, as_of, notices):
            raise RuntimeError(faults)


def bare_load(root: Path, kind: str) -> None:
    with duckdb.connect(root / "bare.duckdb") as database:
        database.execute(f"CREATE TABLE bars AS FROM {BARE[kind][1]}", {"files": str(root / "bars" / f"*.{kind}")})


def seconds(work: Callable[[], None]) -> tuple[float, float]:
    """Wall time and CPU time."""
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def stored_bars(root: Path) -> int:
    with Store(root / "ours.duckdb", read_only=True) as store:
        return store.scalar("SELECT count(*) FROM bars WHERE timeframe = '1m'")


def cold(root: Path, kind: str, total: int) -> Result:
    write_bars(root, kind, total)
    ours, bare = [], []
    for _ in range(2):
        for database in root.glob("*.duckdb"):
            database.unlink()
        bare.append(seconds(partial(bare_load, root, kind)))
        ours.append(seconds(partial(ingest, root, END)))
    (wall, cpu), (bare_wall, bare_cpu) = min(ours), min(bare)
    details = {"bars": stored_bars(root), "cpu_seconds": round(cpu, 2), "baseline_cpu_seconds": round(bare_cpu, 2)}
    return Result(kind, wall, BARE[kind][0], bare_wall, details)


def nights(root: Path, total: int) -> tuple[float, float]:
    """The quickest of three nights, each of which brings one new file of a day's bars for every symbol."""
    write_bars(root, "parquet", total)
    ingest(root, END)
    times = []
    for as_of in (END + DAY, END + 2 * DAY, END + 3 * DAY):
        for seed, (symbol, (_, calendar)) in enumerate(SYMBOLS.items()):
            opens = schedule(calendar, "1m", as_of - DAY, as_of).filter(pl.col("closed_at") <= as_of)["ts"]
            random_bars(opens, seed).write_parquet(root / "bars" / f"{symbol}-{as_of:%Y-%m-%d}.parquet")
        times.append(seconds(partial(ingest, root, as_of)))
    return min(times)


def night(root: Path, total: int) -> Result:
    (wall, cpu), (small_wall, small_cpu) = nights(root / "large", total), nights(root / "small", total // 10)
    details = {"cpu_seconds": round(cpu, 2), "baseline_cpu_seconds": round(small_cpu, 2)}
    return Result("night", wall, "the same night with a tenth as many bars stored", small_wall, details)


def run(peer: Path | None, cases: list[str], total: int = 10_000_000) -> Iterator[Result]:
    for case in cases or [*BARE, "night"]:
        with tempfile.TemporaryDirectory() as folder:
            yield night(Path(folder), total) if case == "night" else cold(Path(folder), case, total)
