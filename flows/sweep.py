"""The sweep flow: trials run outside the writer's lock, which is taken only to publish them."""

import logging
import time
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from prefect import flow
from pydantic import Field

from foldcast.config.sweep import Family
from foldcast.errors import ConfigError, ModelError
from foldcast.files import replacing
from foldcast.flows.stage import Folder
from foldcast.report.page import write_report
from foldcast.search.folds import Fold
from foldcast.search.trial import Trial
from foldcast.store import ledger
from foldcast.store.database import Store
from foldcast.store.runs import last_as_of
from foldcast.store.sweeps import PREFIX
from foldcast.tabular import account
from foldcast.tabular.configs import load_config
from foldcast.tabular.mirror import Mirror
from foldcast.tabular.numerai import read_eras
from foldcast.tabular.sources import locate, workspace_eras
from foldcast.tabular.sweep import Sweep
from foldcast.tasks.sweep import run_trials
from foldcast.workspace import Workspace

log = logging.getLogger(__name__)
PUBLISH_SECONDS = 60
LOCK_SHARE = 0.05  # of a sweep's time, at most, goes on publishing
HOPELESS_TRIALS = 100


@flow(name="sweep")
def sweep(
    workspace: Folder = ".",
    config: Annotated[str, Field(description="A W&B sweep configuration, relative to the workspace.")] = "sweep.yaml",
    data: Annotated[list[str] | None, Field(description="Parquet files of eras. Empty: the workspace's bars.")] = None,
    count: Annotated[int | None, Field(ge=0, description="Trials for this worker. Empty: until stopped.")] = None,
    models: Annotated[list[Family] | None, Field(description="Families that share the trials equally.")] = None,
    target: Annotated[str, Field(description="The files' column to predict.")] = "target",
    purge: Annotated[int | None, Field(ge=0, description="Later eras that a target in the files overlaps.")] = None,
    horizon: Annotated[int, Field(ge=1, description="Trading days of return, for the workspace's bars.")] = 5,
    wandb: Annotated[bool, Field(description="Copy each trial to Weights & Biases.")] = False,
) -> None:
    """Search era models' parameters, and leave a report and the selected model's predictions."""
    place = Workspace(workspace)
    settings = load_config(place.root / config, models or ())
    if not data and (purge is not None or target != "target"):
        raise ConfigError("--purge and --target apply to files: give --data, or use --horizon for the workspace's bars")
    if settings.metric.goal == "minimize" and settings.metric.name != "val_loss":
        log.warning(
            "This sweep seeks the lowest %s: for the highest, set metric.goal to maximize", settings.metric.name
        )
    mirror = Mirror(settings, place.root) if wandb else None
    files = locate(place, data or ())
    table = read_eras(*files, target=target, purge=purge) if files else workspace_eras(place, horizon)
    _ensure_workspace(place)
    search = Sweep(settings, table, place.root / "studies" / "sweeps")
    log.info("%s", "\n".join(account.opening(search)))
    try:
        _work(place, search, count, mirror)
    except KeyboardInterrupt:
        log.info("Stopped. The same command resumes the sweep.")
    finally:
        _publish(place, search)
    _conclude(place, search)


def _ensure_workspace(place: Workspace) -> None:
    if not place.config.exists():
        with replacing(place.config) as draft:
            start = f"{datetime.now(UTC):%Y-%m-%d}"
            draft.write_text(f"# Made by `foldcast sweep`, which needs no symbols.\n[forecast]\nstart = {start}\n")
    _ = place.settings  # a bad file is refused now, not after a night's trials


def _work(place: Workspace, search: Sweep, count: int | None, mirror: Mirror | None) -> None:
    """Run trials, and publish them now and then, unless a run is writing: they are safe in the journal."""
    due, states = time.monotonic() + PUBLISH_SECONDS, Counter[str]()

    def on_trial(trial: Trial) -> None:
        states[trial.state] += 1
        log.info("%s", account.outcome(trial, search.config.metric.name))
        if mirror:
            mirror.send(trial)

    while (done := states.total()) != count:
        if count is None and states["failed"] == done == HOPELESS_TRIALS:
            log.warning("The first %d trials all failed, so the sweep stops.", done)
            return
        most = HOPELESS_TRIALS - done % HOPELESS_TRIALS if count is None else count - done
        if not run_trials(search, most, on_trial):
            log.info("The sweep is finished: it has reached its run_cap, its target or the end of its grid.")
            return
        if (start := time.monotonic()) >= due and not place.is_busy():
            _publish(place, search)
            due = start + max(PUBLISH_SECONDS, (time.monotonic() - start) / LOCK_SHARE)


def _publish(place: Workspace, search: Sweep) -> None:
    """Write the predictions, merge every worker's ended trials into the ledger, and rewrite the report."""
    search.write_predictions(_predictions(place, search))
    trials = search.trials()
    with place.writer() as store:
        with store.transaction():
            _record(store, search, trials)
        as_of = last_as_of(store)
        with store.as_of(as_of):
            write_report(place, store, as_of)


def _record(store: Store, search: Sweep, trials: list[Trial]) -> None:
    study, table, fold = PREFIX + search.config.name, search.table, None
    revision = ledger.declare(store, study, search.declaration)
    seen, holdout = table.span(table.split.train, table.split.validation), table.span(table.split.holdout)
    if seen and holdout:
        fold = ledger.record_fold(store, study, revision, Fold(*seen, *holdout))
    ledger.record_trials(store, study, revision, trials, fold, known_at=holdout and holdout[1])


def _predictions(place: Workspace, search: Sweep) -> Path:
    return place.root / "predictions" / f"{search.stem}.csv"


def _conclude(place: Workspace, search: Sweep) -> None:
    log.info("Report: %s", place.reports / "latest.html")
    if best := search.selected():
        if len(search.table.unlabelled):
            log.info("Predictions: %s", _predictions(place, search))
        log.info("%s", account.selection(best, search.config.metric.name))
    elif errors := [trial.error for trial in search.trials() if trial.error]:
        raise ModelError(f"no trial has succeeded. The last failed with {errors[-1]}")
