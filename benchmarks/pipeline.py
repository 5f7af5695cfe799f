"""What the pipeline costs beyond its models, on 19 hourly series over two years. It takes as long as a cold run."""

import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks._workspaces import (
    COINS,
    foldcast,
    panel,
    peak_gigabytes,
    running_server,
    stage_seconds,
    timed,
    without_server,
)
from benchmarks.harness import Result, best_of
from foldcast.workspace import Workspace

SYMBOLS = f"{COINS},EURUSD,GBPUSD,USDJPY,AUDUSD,XAUUSD,XAGUSD,UKOIL,SPY,QQQ,AAPL,MSFT,NVDA,AMZN"
SAMPLE = ["EURUSD", "AAPL"]
COLD = datetime(2026, 1, 25, tzinfo=UTC)  # a Sunday
NIGHT = COLD + timedelta(days=2)  # after a full weekday
EMPTY_FLOW = "from prefect import flow; flow(lambda: None, name='empty')()"


def run(peer: Path | None, cases: list[str]) -> Iterator[Result]:
    with running_server(), panel("1h", "2024-01-01", SYMBOLS) as workspace:
        cold = foldcast("run", "-w", workspace.root, "--as-of", COLD)
        details = {"cold stages": stage_seconds(workspace), "cold peak GB": peak_gigabytes()}
        foldcast("run", "-w", workspace.root, "--as-of", NIGHT - timedelta(days=1))
        nightly = foldcast("run", "-w", workspace.root, "--as-of", NIGHT)
        if not cases or "nightly" in cases:
            yield Result("nightly", nightly, "the cold run", cold, details | {"stages": stage_seconds(workspace)})
        if not cases or "unchanged" in cases:
            yield unchanged(workspace)
        if not cases or "backfill" in cases:
            yield backfill(workspace)


def unchanged(workspace: Workspace) -> Result:
    """Both start their own temporary server. The best of three leaves out the run that creates its database."""
    alone = without_server()
    seconds = min(foldcast("run", "-w", workspace.root, "--as-of", NIGHT, environment=alone) for _ in range(3))
    with tempfile.TemporaryDirectory() as home:
        quiet = alone | {"PREFECT_HOME": home, "PREFECT_LOGGING_LEVEL": "CRITICAL"}
        empty = min(timed(sys.executable, "-c", EMPTY_FLOW, environment=quiet) for _ in range(3))
    return Result("unchanged", seconds, "an empty Prefect flow", empty, {"stages": stage_seconds(workspace)})


def backfill(workspace: Workspace) -> Result:
    """The forecast flow, forced for two symbols, against the members alone on windows cut beforehand."""
    from foldcast.flows.backfill import Backfill
    from foldcast.flows.forecast import forecast
    from foldcast.flows.stage import open_run
    from foldcast.forecasters.inference import loaded
    from foldcast.forecasters.registry import build_members

    members, calls = build_members(workspace.settings, workspace.root), []
    with open_run(workspace.root, "benchmark", NIGHT, force=True, symbols=SAMPLE) as stage:
        plan = Backfill(stage, members)
        for name, member in members.items():
            for work in plan.work(name):
                model = loaded(
                    member, work.version and work.version.folder(workspace.models), name + work.model_version
                )
                calls.append((model, work.batch.windows(member.context)))
    for model, windows in calls:
        model.forecast(windows[:1])  # loads the libraries and weights, for both sides
    with ThreadPoolExecutor(workspace.settings.run.cores) as pool:
        direct = best_of(lambda: list(pool.map(lambda call: call[0].forecast(call[1]), calls)), 1)
    seconds = best_of(lambda: forecast(str(workspace.root), NIGHT, symbols=SAMPLE, force=True), 1)
    details = {"windows": sum(len(windows) for _, windows in calls), "tasks": len(calls)}
    return Result("backfill", seconds, "the members called directly, a thread for each core", direct, details)
