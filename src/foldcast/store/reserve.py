"""The reserve: the last days before any instant, which searches, verdicts and reported returns leave out."""

from datetime import UTC, datetime, timedelta

import polars as pl

from foldcast.config.settings import Settings
from foldcast.store.database import Store


def opened_through(store: Store, as_of: datetime) -> datetime | None:
    return store.scalar("SELECT max(opened_through) FROM reserve_openings WHERE opened_through <= $t", t=as_of)


def reserve_start(store: Store, settings: Settings, as_of: datetime) -> datetime:
    """Trading returns that became known after this instant are hidden."""
    start = as_of - timedelta(days=settings.evaluation.reserve_days)
    return max(start, opened_through(store, as_of) or start)


def record_opening(store: Store, through: datetime, reason: str) -> None:
    """Open all history up to `through`, for good. Later days are reserved as before."""
    row = {"opened_through": through, "reason": reason, "created_at": datetime.now(UTC)}
    store.append("reserve_opening_records", pl.DataFrame([row]))
