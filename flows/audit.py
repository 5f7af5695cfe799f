"""Replay a sample three times, stage by stage, and stop at the first stage that looks ahead."""

import logging
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

from prefect import flow

from foldcast.audit import DECISIONS, Check, Replay, compare, corrupted, sample, too_good
from foldcast.flows.pipeline import STAGE_FLOWS
from foldcast.flows.stage import AsOf, Folder, Symbols, require_known
from foldcast.market.history import History
from foldcast.scratch import scratch_workspace
from foldcast.stages import Stage
from foldcast.store.history import load_history
from foldcast.store.pools import declared
from foldcast.store.runs import last_as_of
from foldcast.workspace import Workspace

log = logging.getLogger(__name__)
WRITTEN_BY_RUNS = {"foldcast.toml", "foldcast.duckdb", "state", "cache", "models", "reports", "studies", "bars"}


@flow(name="audit")
def audit(workspace: Folder = ".", cut: AsOf = None, symbols: Symbols = None) -> list[Check]:
    """Check that data after `cut` changes no forecast, weight or choice before it. The workspace is only read."""
    source = Workspace(workspace)
    require_known("symbol", symbols or (), list(source.settings.symbols))
    with source.reader() as store:
        history = load_history(store, source.settings.symbols, last_as_of(store))
        settings = source.settings.model_copy(update={"pools": declared(store, source.settings)})
        checks = [too_good(store)]
    replay = sample(history, settings, symbols or [], cut)
    log.info("Replaying %s, cut at %s UTC", ", ".join(replay.history.symbols()), f"{replay.cut:%Y-%m-%d %H:%M}")
    markets = {
        "original": replay.history,
        "corrupted": corrupted(replay.history, replay.cut),
        "removed": replay.history.at(replay.cut),
    }
    with tempfile.TemporaryDirectory(prefix="foldcast-audit-") as folder:
        copies = {name: _copy(source, Path(folder, name), market, replay) for name, market in markets.items()}
        for stage in DECISIONS:
            if any(check.leak for check in checks):
                break
            for name, copy in copies.items():
                STAGE_FLOWS[stage](str(copy.root), markets[name].as_of)
            checks += _compare(stage, copies, replay)
    return checks


def _copy(source: Workspace, folder: Path, market: History, replay: Replay) -> Workspace:
    """A fresh workspace with no cache, beside which the user's own code and model folders can still be found."""
    copy = scratch_workspace(folder, market, replay.settings)
    for item in source.root.iterdir():
        if item.name not in WRITTEN_BY_RUNS and not (folder / item.name).exists():
            if item.suffix == ".py":
                shutil.copy(item, folder)
            else:
                (folder / item.name).symlink_to(item)
    return copy


def _compare(stage: Stage, copies: dict[str, Workspace], replay: Replay) -> list[Check]:
    with ExitStack() as readers:
        stores = {name: readers.enter_context(copy.reader(replay.cut)) for name, copy in copies.items()}
        return compare(stage, stores.pop("original"), stores)
