"""Nested studies in the ledger: what has been searched and scored, and the rows that add to it."""

import json
from datetime import datetime
from typing import Any, NamedTuple

import polars as pl

from foldcast.search.plan import Block, Plan
from foldcast.search.trial import Params, Trial
from foldcast.store.database import Store
from foldcast.store.ledger import as_json, declare, record_fold, record_trials


class Searched(NamedTuple):
    revision: int
    outer_fold: int
    params: Params


def searched(store: Store) -> dict[str, Searched]:
    """Every search on record, by its block's key."""
    rows = store.query("SELECT fold_key, revision, outer_fold, params FROM fold_records WHERE params IS NOT NULL")
    return {key: Searched(revision, fold, json.loads(params)) for key, revision, fold, params in rows.iter_rows()}


def scored(store: Store) -> set[str]:
    return set(store.query("SELECT DISTINCT score_key FROM outer_return_records")["score_key"])


def record_search(store: Store, plan: Plan, block: Block, result: dict[str, Any], as_of: datetime) -> None:
    """Add a block's fold and trials, from what `search.work.search_block` gave."""
    revision, known_at = declare(store, plan.name, plan.declaration), min(block.released, as_of)
    columns = result["choice"] | {"params": as_json(result["choice"]["params"]), "known_at": known_at}
    outer_fold = record_fold(store, plan.name, revision, block.fold, block.key, **columns)
    record_trials(store, plan.name, revision, map(Trial.from_json, result["trials"]), outer_fold, known_at)


def record_score(
    store: Store, study: str, outer_fold: int, key: str, returns: pl.DataFrame, known_at: datetime
) -> None:
    store.execute("DELETE FROM outer_return_records WHERE score_key = $key", key=key)
    place = {"study": study, "outer_fold": outer_fold, "score_key": key, "known_at": known_at}
    store.append("outer_return_records", returns.with_columns(**{name: pl.lit(x) for name, x in place.items()}))


def record_manual(store: Store, study: str, search: Searched, trial: Trial, as_of: datetime) -> None:
    trial.number = store.scalar(
        "SELECT count(*) FROM trial_records WHERE study = $s AND outer_fold = $f", s=study, f=search.outer_fold
    )
    record_trials(store, study, search.revision, [trial], search.outer_fold, as_of)


def revision_counts(store: Store) -> dict[str, int]:
    """How many declarations each study has searched under."""
    rows = store.query("SELECT study, count(DISTINCT revision) FROM folds WHERE params IS NOT NULL GROUP BY ALL")
    return dict(rows.iter_rows())


def book_returns(store: Store, score_keys: list[str]) -> pl.DataFrame:
    return store.query(
        """
        SELECT net, untuned_net FROM outer_return_records
        WHERE market IS NULL AND list_contains($keys::VARCHAR[], score_key) ORDER BY date
        """,
        keys=score_keys,
    )
