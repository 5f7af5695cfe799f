"""Write what the pools did."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Any

import polars as pl

from foldcast.config.pools import PoolSettings
from foldcast.search.folds import Fold
from foldcast.search.trial import Trial
from foldcast.store import ledger
from foldcast.store.database import Store
from foldcast.store.revisions import append_revisions


def save_pool(store: Store, name: str, pool: PoolSettings) -> None:
    forget_pool(store, name)
    row = {"pool": name, "settings": pool.model_dump_json(exclude_unset=True), "created_at": datetime.now(UTC)}
    store.append("saved_pools", pl.DataFrame([row]))


def forget_pool(store: Store, name: str) -> bool:
    """Stop running a saved pool, and say whether there was one. Its weights and trials stay."""
    found = store.scalar("SELECT count(*) FROM saved_pools WHERE pool = $pool", pool=name)
    for table in ("saved_pools", "pool_cycle_records"):
        store.execute(f"DELETE FROM {table} WHERE pool = $pool", pool=name)
    return bool(found)


def record_track(store: Store, name: str, fits: pl.DataFrame, weights: pl.DataFrame, days: pl.DataFrame) -> None:
    """Make the pool's rows up to the as-of time these. A row that changes gets a new revision."""
    pool = pl.lit(name).alias("pool")
    with store.transaction():
        store.execute("DELETE FROM pool_fit_records WHERE pool = $pool AND trained_through <= as_of()", pool=name)
        store.append("pool_fit_records", fits.with_columns(pool))
        _revise(store, name, "pool_weight", ("symbol", "ts"), weights.with_columns(pool, known_at="ts"))
        _revise(store, name, "pool_day", ("day",), days.with_columns(pool))


def _revise(store: Store, name: str, kind: str, identity: tuple[str, ...], rows: pl.DataFrame) -> None:
    same = " AND ".join(f"rows.{column} = old.{column}" for column in identity)
    store.execute(
        f"DELETE FROM {kind}_revisions old WHERE pool = $pool AND known_at <= as_of()"
        f" AND NOT EXISTS (FROM rows WHERE {same})",
        pool=name,
        rows=rows,
    )
    equal = " AND ".join(
        f"abs(rows.{column} - old.{column}) <= 1e-12 * (1 + abs(old.{column}))"
        if dtype.is_float()
        else f"rows.{column} = old.{column}"
        for column, dtype in rows.drop("known_at").schema.items()
    )
    changed = store.query(f"SELECT * FROM rows ANTI JOIN {kind}s old ON {equal}", rows=rows)
    append_revisions(store, f"{kind}_revisions", ("pool", *identity), changed)


def record_manual(store: Store, study: str, pool: PoolSettings, tried: Sequence[tuple[Fold | None, Trial]]) -> None:
    revision = ledger.declare(store, study, pool)
    for fold, trial in tried:
        number = ledger.record_fold(store, study, revision, fold) if fold else None
        ledger.record_trials(store, study, revision, [trial], number)


def record_cycles(store: Store, name: str, cycles: Collection[dict[str, Any]]) -> None:
    store.append("pool_cycle_records", pl.DataFrame([{"pool": name} | cycle for cycle in cycles]))
