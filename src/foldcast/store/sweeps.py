"""Read sweeps back from the ledger."""

import json
from dataclasses import dataclass
from typing import Any

from foldcast.search.trial import Trial
from foldcast.store.database import Store

PREFIX = "sweep/"


@dataclass(frozen=True)
class StoredSweep:
    name: str
    revision: int
    declaration: dict[str, Any]
    trials: list[Trial]


def load_sweeps(store: Store, limit: int) -> list[StoredSweep]:
    """The newest revisions that have trials, newest first."""
    revisions = store.query(
        """
        SELECT study, revision, declaration::VARCHAR FROM study_revisions SEMI JOIN trials USING (study, revision)
        WHERE starts_with(study, $prefix) ORDER BY created_at DESC
        """,
        prefix=PREFIX,
    )
    return [
        StoredSweep(study.removeprefix(PREFIX), revision, json.loads(declaration), _trials(store, study, revision))
        for study, revision, declaration in revisions.head(limit).iter_rows()
    ]


def _trials(store: Store, study: str, revision: int) -> list[Trial]:
    """Only trials that took the lead come with their correlation by era."""
    rows = store.query(
        """
        SELECT number, family, state, objective, seconds, error, params::VARCHAR AS params,
            metrics::VARCHAR AS metrics, if(led, periods, []) AS periods, if(led, returns, []) AS returns
        FROM (SELECT *, json_exists(metrics, '$.holdout') AS led FROM trials)
        WHERE study = $study AND revision = $revision ORDER BY family, number
        """,
        study=study,
        revision=revision,
    )
    return [_trial(row) for row in rows.iter_rows(named=True)]


def _trial(row: dict[str, Any]) -> Trial:
    row["returns"] = dict(zip(row.pop("periods"), row["returns"], strict=True))
    row.update(params=json.loads(row["params"]), metrics=json.loads(row["metrics"]))
    return Trial(**row)
