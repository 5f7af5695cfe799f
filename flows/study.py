"""Run studies by hand, try settings of your own, and open the reserve."""

from datetime import datetime
from typing import Annotated, Any

from prefect import flow
from pydantic import Field

from foldcast.config.search import STACK
from foldcast.errors import ConfigError, DataError
from foldcast.flows.evaluate import due_blocks, judge, score, search
from foldcast.flows.run import Run
from foldcast.flows.stage import Folder, open_run
from foldcast.report.page import write_report
from foldcast.search.nested import NestedStudy
from foldcast.search.promotion import pool_study
from foldcast.search.trial import Params
from foldcast.store import studies
from foldcast.store.reserve import record_opening
from foldcast.store.runs import last_as_of
from foldcast.store.verdicts import Due
from foldcast.workspace import Workspace

LastRun = Annotated[datetime | None, Field(description="Use only what was known then. Empty: as of the last run.")]


@flow(name="study")
def study(
    workspace: Folder = ".",
    name: Annotated[str | None, Field(description="`stack` or a pool's name. Empty: every study.")] = None,
    as_of: LastRun = None,
    params: Annotated[dict[str, Any] | None, Field(description="Settings to score as a manual trial.")] = None,
) -> list[dict[str, Any]]:
    """Search and score the blocks that are due, and write the report. Returns the manual trials, if any."""
    with open_run(workspace, "study", as_of or _last_run(workspace)) as run:
        due = _all_due(run)
        named = _named(due, name or (STACK if params else None))
        for plan, _ in named if params else ():
            plan.check(params or {})
        search(run, named)
        score(run, named)
        tried = _try(run, named, params) if params else []
        judge(run, due)
        write_report(run.workspace, run.store, run.as_of)
    return tried


@flow(name="open-reserve")
def open_reserve(
    reason: Annotated[str, Field(description="Why. It goes on record, and into every later report.")],
    workspace: Folder = ".",
) -> None:
    """Let verdicts and the report use everything up to the last run. This cannot be undone."""
    if not reason.strip():
        raise ConfigError("say why the reserve is opened: the reason goes on record")
    with open_run(workspace, "open-reserve", _last_run(workspace)) as run:
        _all_due(run)  # a bad declaration is refused before the reserve is spent
        record_opening(run.store, run.as_of, reason.strip())
        due = _all_due(run)
        search(run, due)
        score(run, due)
        judge(run, due)
        write_report(run.workspace, run.store, run.as_of)


def _last_run(workspace: str) -> datetime:
    with Workspace(workspace).reader() as store:
        return last_as_of(store)


def _all_due(run: Run) -> Due:
    return [*due_blocks(run, "stack"), *due_blocks(run, "pools")]


def _named(due: Due, name: str | None) -> Due:
    names = [STACK if plan.cell else plan.name.removeprefix(pool_study("")) for plan, _ in due]
    if name is not None and name not in names:
        raise ConfigError(f"there is no study '{name}': this workspace has {', '.join(dict.fromkeys(names)) or 'none'}")
    return [item for item, own in zip(due, names, strict=True) if name in (None, own)]


def _try(run: Run, due: Due, params: Params) -> list[dict[str, Any]]:
    """Score `params` on the inner folds of each study's newest block. A manual trial is counted, and never promoted."""
    chosen, tried = studies.searched(run.store), []
    for plan, block in ((plan, blocks[-1]) for plan, blocks in due if blocks and blocks[-1].key in chosen):
        nested = NestedStudy(plan.subject(block.fold.train_end), plan.study, plan.nesting)
        trial = nested.attempt(block.fold, 0, dict(sorted(params.items())), "manual")
        studies.record_manual(run.store, plan.name, chosen[block.key], trial, run.as_of)
        tried.append({"study": plan.name, "objective": trial.objective, "error": trial.error})
    if not tried:
        raise DataError("the history before the reserve is too short for inner folds: start earlier, or wait")
    return tried
