"""Judge every study from the ledger, and keep each edition of the verdicts."""

from dataclasses import asdict
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from foldcast.config.forecast import BASELINE
from foldcast.config.settings import Settings
from foldcast.evaluation.bands import BandSkill, band_skill
from foldcast.evaluation.difference import sharpe_difference
from foldcast.evaluation.sharpe import DAYS_A_YEAR
from foldcast.evaluation.verdict import Verdict, judge, required_confidence
from foldcast.keys import code_digest, digest
from foldcast.search.folds import boundaries
from foldcast.search.plan import Block, Plan
from foldcast.search.promotion import pool_study, stack_study
from foldcast.search.studies import cells
from foldcast.stack.table import loss
from foldcast.store import studies
from foldcast.store.database import Store, named_query
from foldcast.store.stack import asset_classes

Due = list[tuple[Plan, list[Block]]]


def update_verdicts(
    store: Store, settings: Settings, due: Due, reserve_start: datetime, as_of: datetime, force: bool = False
) -> bool:
    """Add an edition if anything that the verdicts rest on has changed, and say whether it had."""
    rows = _evidence(store, settings, due)
    losses = _daily_losses(store, settings, rows, reserve_start)
    key = digest(rows, losses, settings.evaluation, code_digest("evaluation", "store/verdicts.py"))
    if not rows or (key == store.scalar("SELECT report_key FROM verdicts") and not force):
        return False
    judged = [_judged(store, settings, row, len(rows)) | asdict(_bands(settings, row, losses)) for row in rows]
    with store.transaction():
        if force:
            store.execute("DELETE FROM verdict_records WHERE report_key = $key AND known_at = $t", key=key, t=as_of)
        edition = store.scalar("SELECT coalesce(max(edition), 0) + 1 FROM verdict_records")
        stamp = {"report_key": key, "edition": edition, "known_at": as_of}
        keys = dict.fromkeys(["fold_keys", "score_keys"], pl.List(pl.String))
        store.append("verdict_records", pl.DataFrame([row | stamp for row in judged], schema_overrides=keys))
    return True


def _evidence(store: Store, settings: Settings, due: Due) -> list[dict[str, Any]]:
    """For each verdict, the scored blocks and revisions behind it, or what it is waiting for."""
    scored, revisions = studies.scored(store), studies.revision_counts(store)
    planned = {plan.name for plan, _ in due}
    # Dropping or renaming a pool does not undo having looked at its results.
    dropped = sum(n for name, n in revisions.items() if name.startswith(pool_study("")) and name not in planned)
    rows = {
        stack_study(*cell): _row(stack_study(*cell), cell, [], 0, "The [studies] table has no study of the stack.")
        for cell in cells(settings)
    }
    for plan, blocks in due:
        tested = [block for block in blocks if block.tested]
        count = revisions.get(plan.name, 0) + (0 if plan.cell else dropped)
        waiting = _waiting(plan, tested, scored)
        rows[plan.name] = _row(plan.name, plan.cell, [] if waiting else tested, count, waiting)
        rows[plan.name]["fold_keys"] = [block.key for block in blocks]
    return list(rows.values())


def _row(study: str, cell: tuple[str, str] | None, tested: list[Block], revisions: int, waiting: str) -> dict[str, Any]:
    asset_class, horizon = cell or (None, None)
    return {
        "study": study,
        "asset_class": asset_class,
        "horizon": horizon,
        "fold_keys": [],
        "score_keys": [block.score_key for block in tested],
        "scored_through": max((block.tested.test_end for block in tested if block.tested), default=None),
        "revisions": revisions,
        "reason": waiting,
    }


def _waiting(plan: Plan, tested: list[Block], scored: set[str]) -> str:
    if plan.span is None:
        return "There are no outcomes to test yet."
    if not tested:
        ready = plan.nesting.first().test_end + plan.reserve
        return f"The history is too short: the first test block leaves the reserve on {ready:%Y-%m-%d}."
    if any(block.score_key not in scored for block in tested):
        return "Some test blocks have not been scored: run the evaluate stage."
    return ""


def _judged(store: Store, settings: Settings, row: dict[str, Any], tests: int) -> dict[str, Any]:
    if row["reason"]:
        required = required_confidence(settings.evaluation, tests)
        return row | asdict(Verdict("inconclusive", row["reason"], required, row["revisions"]))
    net, untuned = studies.book_returns(store, row["score_keys"]).to_numpy().T
    verdict = judge(net, settings.evaluation, tests, row["revisions"], "" if row["horizon"] else " against holding")
    gain = sharpe_difference(net, untuned, periods_per_year=DAYS_A_YEAR)
    gains = {"tuning_gain": gain.estimate, "tuning_gain_low": gain.low, "tuning_gain_high": gain.high}
    return row | asdict(verdict) | {name: value if np.isfinite(value) else None for name, value in gains.items()}


def _daily_losses(store: Store, settings: Settings, rows: list[dict[str, Any]], reserve: datetime) -> pl.DataFrame:
    """Served and random-walk losses by day, up to the last block's end, so that the finding moves with the verdict."""
    ends = boundaries(settings.forecast.start, reserve, settings.evaluation.block)
    through = max([settings.forecast.start, *ends, *filter(None, (row["scored_through"] for row in rows))])
    served = store.query(
        named_query("verdict_losses"), classes=asset_classes(settings), baseline=BASELINE, through=through
    )
    days = served.with_columns(served=loss(served)).group_by("asset_class", "horizon", "date", maintain_order=True)
    return days.agg(pl.col("served", "random_walk").mean().round(10)).sort("asset_class", "horizon", "date")


def _bands(settings: Settings, row: dict[str, Any], losses: pl.DataFrame) -> BandSkill:
    if row["horizon"] is None:
        return BandSkill(band_finding="")
    own = losses.filter(asset_class=row["asset_class"], horizon=row["horizon"])
    return band_skill(own["served"].to_numpy(), own["random_walk"].to_numpy(), settings.evaluation.alpha)
