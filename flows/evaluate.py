"""The evaluate stage, and the searches that the stack and the pools run before they fit.

A winner is chosen before the stage that it tunes. So one long run and many nightly ones serve the same forecasts.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import polars as pl
from prefect import Task

from foldcast.errors import DataError, describe
from foldcast.files import remove
from foldcast.flows.run import Run
from foldcast.flows.stage import stage
from foldcast.keys import digest
from foldcast.search.nested import NestedStudy
from foldcast.search.plan import Block, Plan
from foldcast.search.promotion import Promotions, pool_study
from foldcast.search.studies import declared_study
from foldcast.store import studies
from foldcast.store.pool_plans import pool_plans, weighted_through
from foldcast.store.promotions import promote, promoted_studies
from foldcast.store.reserve import opened_through, reserve_start
from foldcast.store.stack_plans import served_through, stack_plans
from foldcast.store.verdicts import Due, update_verdicts
from foldcast.tasks.base import Job
from foldcast.tasks.evaluate import score_blocks, search_blocks

Target = Literal["stack", "pools"]


@stage("evaluate")
def evaluate(run: Run) -> None:
    """Score each study's choice on the outer blocks that have left the reserve, and give the verdicts."""
    due = [*due_blocks(run, "stack"), *due_blocks(run, "pools")]
    search(run, due)
    score(run, due)
    run.skipped = not (judge(run, due) or run.computed or run.cached or run.notices)


def tune(run: Run, target: Target) -> None:
    """Run the searches that have come due for the stack or the pools, and promote their winners."""
    due = due_blocks(run, target)
    search(run, due)
    _retire(run, target, {plan.name for plan, _ in due})


def due_blocks(run: Run, target: Target) -> Due:
    """Each study of the target, with the blocks whose inner folds have left the reserve."""
    if target == "pools":
        plans = pool_plans(run.store, run.settings, run.as_of)
    else:
        study = declared_study(run.settings)
        plans = stack_plans(run.store, run.settings, study, run.workspace.root, run.as_of) if study else []
    reserve, opened = reserve_start(run.store, run.settings, run.as_of), opened_through(run.store, run.as_of)
    return [(plan, plan.blocks(reserve, opened)) for plan in plans]


def search(run: Run, due: Due) -> None:
    """Search for the blocks that the ledger lacks. No search is run twice, even by a forced stage."""
    done, journals = studies.searched(run.store), run.workspace.cache / "journals"
    pending = _where_any([(plan, [block for block in blocks if block.key not in done]) for plan, blocks in due])
    jobs = [_search_job(plan, blocks, journals) for plan, blocks in pending]
    for plan, blocks, folder in _finished(run, search_blocks, pending, jobs, "Searching"):
        with run.store.transaction():
            for block in blocks:
                result = json.loads((folder / f"{block.key}.json").read_text(encoding="utf-8"))
                studies.record_search(run.store, plan, block, result, run.as_of)
                _notice_failures(run, plan, result["trials"])
        for block in blocks:
            remove(journals / block.key)
    _promote_winners(run, due)


def score(run: Run, due: Due) -> None:
    """Trade each completed block with what was chosen for it."""
    chosen, done = studies.searched(run.store), set() if run.forced else studies.scored(run.store)
    ready = [
        (plan, [b for b in blocks if b.tested and b.key in chosen and b.score_key not in done]) for plan, blocks in due
    ]
    pending = _where_any(ready)
    jobs = [_score_job(plan, blocks, chosen) for plan, blocks in pending]
    for plan, blocks, folder in _finished(run, score_blocks, pending, jobs, "Scoring outer blocks"):
        with run.store.transaction():
            for block in blocks:
                returns = pl.read_parquet(folder / f"{block.score_key}.parquet")
                known_at = min(block.fold.test_end + plan.reserve, run.as_of)
                studies.record_score(
                    run.store, plan.name, chosen[block.key].outer_fold, block.score_key, returns, known_at
                )


def judge(run: Run, due: Due) -> bool:
    reserve = reserve_start(run.store, run.settings, run.as_of)
    return update_verdicts(run.store, run.settings, due, reserve, run.as_of, run.forced)


def _where_any(due: Due) -> Due:
    return [(plan, blocks) for plan, blocks in due if blocks]


def _search_job(plan: Plan, blocks: list[Block], journals: Path) -> Job:
    nested = NestedStudy(plan.subject(blocks[-1].fold.train_end), plan.study, plan.nesting)
    folds = {block.key: block.fold for block in blocks}
    return Job(plan.name, digest(list(folds)), {"nested": nested, "blocks": folds, "journals": journals})


def _score_job(plan: Plan, blocks: list[Block], chosen: dict[str, studies.Searched]) -> Job:
    folds = {block.score_key: (chosen[block.key].params, block.tested) for block in blocks if block.tested}
    subject = plan.subject(max(fold.test_end for _, fold in folds.values()))
    return Job(plan.name, digest(list(folds)), {"subject": subject, "blocks": folds, "seed": plan.study.seed})


def _finished(
    run: Run, task: Task, pending: Due, jobs: Sequence[Job], label: str
) -> Iterator[tuple[Plan, list[Block], Path]]:
    """One study's failure stops neither the others nor the night's forecasts."""
    for index, result in run.completed(task, jobs, label) if jobs else ():
        plan, blocks = pending[index]
        if isinstance(result, BaseException):
            run.notice("missing" if isinstance(result, DataError) else "failed", plan.name, describe(result))
        else:
            yield plan, blocks, result


def _notice_failures(run: Run, plan: Plan, trials: list[dict]) -> None:
    if errors := [trial["error"] for trial in trials if trial["state"] == "failed"]:
        run.notice("missing", plan.name, f"some trials failed, and are in the ledger: {errors[0]}")


def _promote_winners(run: Run, due: Due) -> None:
    chosen = studies.searched(run.store)
    for plan, blocks in due:
        is_replay = plan.used_through is not None and plan.used_through > run.as_of
        if not is_replay and all(block.key in chosen for block in blocks):
            changes = ((block.released, chosen[block.key].params) for block in blocks if block.released <= run.as_of)
            promote(run.store, plan.name, Promotions(tuple(changes)), plan.used_through)


def _retire(run: Run, target: Target, active: set[str]) -> None:
    """Where a study is no longer declared, bring back the declared settings."""
    for name in promoted_studies(run.store) - active:
        if target == "stack" and not name.startswith(pool_study("")):
            promote(run.store, name, Promotions(), served_through(run.store, run.settings).get(name, run.as_of))
        elif target == "pools" and name.startswith(pool_study("")):
            promote(run.store, name, Promotions(), weighted_through(run.store, name.removeprefix(pool_study(""))))
