"""Workspaces on the real panel, run through the real command."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import MARKET
from foldcast import telemetry
from foldcast.cli import server
from foldcast.cli.runtime import new_login
from foldcast.workspace import Workspace

COINS = "BTCUSDT,ETHUSDT,SOLUSDT,XRPUSDT,BNBUSDT,ADAUSDT"


def timed(*command: object, environment: dict[str, str] | None = None) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr, env=environment)
    return time.perf_counter() - start


def foldcast(*arguments: object, environment: dict[str, str] | None = None) -> float:
    """The wall time of one command, from a cold process."""
    return timed(sys.executable, "-P", "-m", "foldcast", *arguments, environment=environment)


def without_server() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")} | telemetry.OFF


@contextmanager
def panel(timeframe: str, start: str, symbols: str) -> Iterator[Workspace]:
    """A new workspace. It is kept if FOLDCAST_KEEP names a folder for it."""
    if not MARKET.is_dir():
        sys.exit(f"this benchmark reads real bars from {MARKET}: set FOLDCAST_MARKET to their folder")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(os.environ.get("FOLDCAST_KEEP", scratch), f"{timeframe}-{start}")
        data = "--bars", MARKET / "bars" / timeframe, "--calendar", MARKET / "calendar.parquet"
        foldcast("init", folder, *data, "--kronos", "local", "--start", start, "--symbols", symbols)
        yield Workspace(folder)


@contextmanager
def running_server() -> Iterator[None]:
    """Flows and commands in this block use one server. Enter it before Prefect is imported."""
    os.environ.update(PREFECT_LOGGING_LEVEL="ERROR", OMP_NUM_THREADS="1")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        server.start(Path(home), new_login())
        yield


def stage_seconds(workspace: Workspace) -> dict[str, float]:
    with workspace.reader() as store:
        last = "SELECT arg_max(run_id, started_at) FROM runs"
        return dict(store.query(f"SELECT stage, round(seconds, 1) FROM stage_runs WHERE run_id = ({last})").iter_rows())


def peak_gigabytes() -> float:
    """Of the largest command so far."""
    import resource

    return round(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20, 2)
