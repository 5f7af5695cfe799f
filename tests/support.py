"""Small workspaces, and the real command."""

import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

from polars.testing import assert_frame_equal

from foldcast.config.settings import Settings
from foldcast.market.history import History
from foldcast.market.simulated import simulate
from foldcast.scratch import scratch_workspace
from foldcast.workspace import Workspace

COMMAND = [sys.executable, "-P", "-m", "foldcast"]
FINDINGS = ("bars", "models", "ml_predictions", "signal_evaluations", "served_forecasts", "positions", "pool_weights")
CLOCKS = ("created_at", "seconds", "revision", "known_at", "revised_at")


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


FIRST_BAR, START, END = at("2023-01-01"), at("2023-03-01"), at("2023-05-10")


def market(symbols=("SIM-COIN1", "SIM-STOCK1"), end=END, start=FIRST_BAR):
    return simulate(start=start, end=end, symbols=symbols).history()


def changed(history, **bars):
    """The same market with some symbols' bars replaced."""
    series = {symbol: history.bars(symbol) for symbol in history.instruments} | bars
    return History(history.instruments, series, history.releases, history.as_of)


def member(name, **options):
    return {"path": f"members.py:{name}", "options": options}


def small_workspace(folder, history=None, custom=None, start=START, **tables):
    custom = custom or {"drift": member("Drift"), "fitted": member("Fitted")}
    forecast = {"start": start, "members": list(custom), "custom": custom, **tables.pop("forecast", {})}
    settings = Settings.model_validate({"forecast": forecast, "pools": {}, "studies": {}, **tables})
    workspace = scratch_workspace(Path(folder), history or market(), settings)
    shutil.copy(Path(__file__).with_name("members.py"), workspace.root)
    return workspace


def run(workspace, as_of=END, **options):
    from foldcast.flows.pipeline import pipeline

    pipeline(str(workspace.root), as_of, **options)


def foldcast(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=1200, **options)


def query(workspace, sql, as_of=None, **bound):
    with Workspace(workspace.root).reader(as_of) as store:
        return store.query(sql, **bound)


def computed(workspace):
    """By stage, how many tasks the last run computed."""
    rows = query(
        workspace,
        "SELECT stage, computed FROM stage_runs WHERE run_id = (SELECT arg_max(run_id, started_at) FROM runs)",
    )
    return dict(rows.iter_rows())


def findings(workspace, as_of=None, views=FINDINGS):
    tables = {view: query(workspace, f"FROM {view}", as_of).drop(*CLOCKS, strict=False) for view in views}
    return {view: rows.sort(rows.columns) for view, rows in tables.items()}


def assert_same(first, second):
    assert first.keys() == second.keys()
    for view in first:
        try:
            assert_frame_equal(first[view], second[view], check_exact=True)
        except AssertionError as error:
            raise AssertionError(f"{view}: {error}") from None
