"""Every stage and interface, on data that no setting was chosen on: a small input and a large one.

The large one has ten times the origins of the pipeline benchmark, so it runs without the foundation models, whose cost
for each origin is constant.
"""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
import tomlkit

import foldcast as library
from benchmarks._workspaces import foldcast, panel, peak_gigabytes, running_server, stage_seconds
from benchmarks.harness import MARKET, Result, best_of
from foldcast.workspace import Workspace


def run(peer: Path | None, cases: list[str]) -> Iterator[Result]:
    with running_server():
        if not cases or "5-minute-coins" in cases:
            with panel("5m", "2024-07-01", "BTCUSDT,ETHUSDT,SOLUSDT") as workspace:
                yield measure("5-minute-coins", workspace, "2024-09-05")
        if not cases or "daily-stocks" in cases:
            stocks = pl.read_parquet(MARKET / "equity_adj_close.parquet")["symbol"].unique().sort()
            with panel("1d", "2016-07-01", ",".join(stocks)) as workspace:
                settings = tomlkit.parse(workspace.config.read_text())
                settings["forecast"]["members"] = ["volatility"]  # type: ignore[index]
                workspace.config.write_text(tomlkit.dumps(settings))
                yield measure("daily-stocks", workspace, "2025-10-02")


def measure(case: str, workspace: Workspace, as_of: str) -> Result:
    from foldcast.flows.pipeline import pipeline

    folder = "-w", workspace.root
    cold = foldcast("run", *folder, "--as-of", as_of)
    with workspace.reader() as store:
        origins = store.scalar("SELECT count(DISTINCT (symbol, origin_ts)) FROM ml_predictions")
    details = {"origins": origins, "stages": stage_seconds(workspace), "peak GB": peak_gigabytes()}
    seconds = {
        "run, unchanged": foldcast("run", *folder, "--as-of", as_of),
        "flow, unchanged": best_of(lambda: pipeline(str(workspace.root), as_of), 1),
        "run, one more day": foldcast("run", *folder, "--as-of", f"{as_of}T23:59"),
        "status": min(foldcast("status", *folder) for _ in range(3)),
        "sql": min(foldcast("sql", "SELECT count(*) FROM latest_forecasts", *folder) for _ in range(3)),
        "report": foldcast("report", *folder),
        "latest_forecasts()": best_of(lambda: library.latest_forecasts(workspace.root)),
    }
    return Result(case, cold, "none", None, details | {name: round(value, 2) for name, value in seconds.items()})
