"""Append-only tables: a changed row is a new revision, and no row is overwritten."""

from collections.abc import Sequence
from datetime import UTC, datetime

import polars as pl

from foldcast.store.database import Store, named_query

PREDICTION = ("symbol", "model_name", "horizon", "origin_ts")


def append_revisions(store: Store, table: str, identity: tuple[str, ...], rows: pl.DataFrame) -> None:
    """Append `rows`, numbering each after the stored rows with the same `identity`.

    A first revision is known at its own `known_at`. A later one is known at the store's as-of time, so work as of an
    earlier time still sees the row it replaces.
    """
    if rows.is_empty():
        return
    columns = ", ".join(identity)
    store.execute(
        f"""
        INSERT INTO {table} BY NAME
        SELECT batch.* REPLACE (if(stored IS NULL OR isinf(as_of()), known_at, as_of()) AS known_at),
            coalesce(stored, 0) + 1 AS revision
        FROM batch
        LEFT JOIN (SELECT {columns}, max(revision) AS stored FROM {table} GROUP BY ALL) USING ({columns})
        """,
        batch=rows,
    )


def append_predictions(store: Store, rows: pl.DataFrame) -> None:
    """Add forecasts, a member's or the stack's, to what `ml_predictions` shows."""
    stamped = rows.with_columns(known_at="origin_ts", created_at=pl.lit(datetime.now(UTC)))
    append_revisions(store, "prediction_revisions", PREDICTION, stamped)


def stored_keys(store: Store, model_name: str) -> dict[str, pl.DataFrame]:
    """By symbol, the key and mode of each forecast that a member has made."""
    rows = store.query(
        "SELECT DISTINCT symbol, origin_ts, input_key, mode FROM ml_predictions WHERE model_name = $name",
        name=model_name,
    )
    return {symbol: group for (symbol,), group in rows.partition_by("symbol", as_dict=True).items()}


def has_forecasts(store: Store, members: Sequence[str]) -> bool:
    return store.scalar(
        "SELECT count(*) > 0 FROM ml_predictions WHERE list_contains($members, model_name)", members=list(members)
    )


def append_labels(store: Store) -> int:
    """Label the forecasts whose target bar has closed, and return how many labels are new."""
    rows = store.query(named_query("new_labels"))
    append_revisions(store, "label_revisions", ("symbol", "horizon", "origin_ts", "target_ts"), rows)
    return rows.height
