"""The ledger of revisions, folds and trials. Rows are only added, and adding one twice changes nothing."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import polars as pl
from pydantic_core import to_json

from foldcast.keys import digest
from foldcast.market.history import UTC_TIME
from foldcast.search.folds import Fold
from foldcast.search.trial import Trial
from foldcast.store.database import Store

_TRIAL: dict[str, Any] = {
    **dict.fromkeys(["number", "seed"], pl.Int64),
    **dict.fromkeys(["kind", "family", "state", "params", "metrics", "error", "trial_key"], pl.String),
    **dict.fromkeys(["objective", "seconds"], pl.Float64),
    "data_through": UTC_TIME,
    "periods": pl.List(pl.String),
    "returns": pl.List(pl.Float64),
}


def as_json(value: Any) -> str:
    """Settings, times and NumPy numbers as JSON, with null for what is not finite."""
    return to_json(value, inf_nan_mode="null", fallback=lambda number: number.tolist()).decode()


def declare(store: Store, study: str, declaration: Any) -> int:
    """The number of this declaration's revision, from 1. One not seen before is a new revision."""
    key = digest(declaration)
    known = store.query("SELECT declaration_key FROM study_revisions WHERE study = $s ORDER BY revision", s=study)
    if key in (keys := known["declaration_key"].to_list()):
        return keys.index(key) + 1
    row = {"study": study, "revision": len(keys) + 1, "declaration_key": key, "declaration": as_json(declaration)}
    store.append("study_revisions", pl.DataFrame([row | {"created_at": datetime.now(UTC)}]))
    return len(keys) + 1


def record_fold(store: Store, study: str, revision: int, fold: Fold, key: str = "", **columns: Any) -> int:
    """The fold's `outer_fold` number, from 0. It is new unless the same dates came before with the same `key`."""
    key = key or digest(revision, asdict(fold))
    known = store.query("SELECT fold_key FROM fold_records WHERE study = $s ORDER BY outer_fold", s=study)
    if key in (keys := known["fold_key"].to_list()):
        return keys.index(key)
    row = {"study": study, "revision": revision, "outer_fold": len(keys), "fold_key": key, **asdict(fold)}
    store.append("fold_records", pl.DataFrame([row | {"known_at": fold.test_start} | columns]))
    return len(keys)


def record_trials(
    store: Store,
    study: str,
    revision: int,
    trials: Iterable[Trial],
    outer_fold: int | None = None,
    known_at: datetime | None = None,
) -> None:
    """Add the trials that the ledger lacks. Without `known_at`, each is known from its `data_through`."""
    rows = [_row(trial, study, revision, outer_fold) for trial in trials]
    store.execute(
        """
        INSERT INTO trial_records BY NAME
        SELECT *, $study AS study, $revision AS revision, $fold::INTEGER AS outer_fold,
            coalesce($known::TIMESTAMPTZ, data_through) AS known_at
        FROM batch ANTI JOIN trial_records USING (trial_key)
        ORDER BY number
        """,
        batch=pl.DataFrame(rows, schema=_TRIAL).unique("trial_key", keep="first"),
        study=study,
        revision=revision,
        fold=outer_fold,
        known=known_at,
    )


def _row(trial: Trial, *place: Any) -> dict[str, Any]:
    values, params = trial.to_json(), as_json(trial.params)
    identity = (trial.kind, trial.family, trial.number, json.loads(params), trial.seed, trial.data_through)
    return values | {
        "params": params,
        "metrics": as_json(trial.metrics),
        "data_through": trial.data_through,
        "periods": list(values["returns"]),
        "returns": list(values["returns"].values()),
        "trial_key": digest(place, identity),
    }
