"""Where a sweep's eras come from: Parquet files, Numerai's datasets, or the workspace's bars."""

from collections.abc import Sequence
from pathlib import Path

from foldcast.store.history import load_history
from foldcast.store.reserve import reserve_start
from foldcast.store.runs import last_as_of
from foldcast.tabular.bars import eras_from_bars
from foldcast.tabular.numerai import download
from foldcast.tabular.table import EraTable
from foldcast.workspace import Workspace

NUMERAI = "numerai:"


def locate(workspace: Workspace, data: Sequence[str]) -> list[Path]:
    """The files that `data` names, relative to the workspace. Each `numerai:NAME` is downloaded into it."""
    return [
        download(item.removeprefix(NUMERAI), workspace.root / "numerai")
        if item.startswith(NUMERAI)
        else workspace.root / Path(item).expanduser()
        for item in data
    ]


def workspace_eras(workspace: Workspace, horizon: int) -> EraTable:
    """The bars as of the last run. Targets end with the last whole month before the reserve.

    So a night's new bars leave the labelled eras as they were, and the sweep resumes.
    """
    with workspace.reader() as store:
        as_of = last_as_of(store)
        history = load_history(store, workspace.settings.symbols, as_of)
        reserve = reserve_start(store, workspace.settings, as_of)
    return eras_from_bars(history, reserve.replace(day=1, hour=0, minute=0, second=0, microsecond=0), horizon)
