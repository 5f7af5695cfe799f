"""The record of promoted winners."""

import json
from datetime import datetime

import polars as pl

from foldcast.search.promotion import Promotions, upcoming
from foldcast.store.database import Store
from foldcast.store.ledger import as_json


def promoted(store: Store, study: str, source: str = "promotions") -> Promotions:
    """The changes that had come into force by the store's as-of time."""
    rows = store.query(f"SELECT in_force_from, params FROM {source} WHERE study = $s ORDER BY 1", s=study)
    return Promotions(tuple((start, json.loads(params)) for start, params in rows.iter_rows()))


def promote(store: Store, study: str, wanted: Promotions, used_through: datetime | None) -> None:
    """Bring `wanted` into force, from just after `used_through` if that is later. Used changes stay on record."""
    stored = promoted(store, study, "promotion_records")
    changes = upcoming(stored, wanted, used_through).changes
    if changes == tuple(change for change in stored.changes if used_through is None or change[0] > used_through):
        return
    rows = [{"study": study, "in_force_from": start, "params": as_json(params)} for start, params in changes]
    with store.transaction():
        store.execute(
            "DELETE FROM promotion_records WHERE study = $s AND in_force_from > coalesce($t::TIMESTAMPTZ, '-infinity')",
            s=study,
            t=used_through,
        )
        store.append("promotion_records", pl.DataFrame(rows))


def promoted_studies(store: Store) -> set[str]:
    return set(store.query("SELECT DISTINCT study FROM promotion_records")["study"])
