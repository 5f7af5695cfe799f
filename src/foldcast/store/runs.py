"""The record of runs, of their stages and of what they had to say."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import polars as pl

from foldcast.store.database import Store

Level = Literal["info", "missing", "stale", "failed"]


class Notice(NamedTuple):
    level: Level
    subject: str
    message: str


def start_run(store: Store, run_id: str, as_of: datetime) -> None:
    # This process holds the lock, so any run still marked as running was killed.
    store.execute("UPDATE runs SET outcome = 'interrupted' WHERE outcome = 'running'")
    store.execute("INSERT INTO runs VALUES ($id, $as_of, now(), NULL, 'running', NULL)", id=run_id, as_of=as_of)


def finish_run(store: Store, run_id: str, outcome: str, message: str) -> None:
    store.execute(
        "UPDATE runs SET finished_at = now(), outcome = $outcome, message = $message WHERE run_id = $id",
        id=run_id,
        outcome=outcome,
        message=message,
    )


def has_later_run(store: Store, as_of: datetime) -> bool:
    return store.scalar(
        "SELECT count(*) > 0 FROM runs JOIN stage_runs USING (run_id) WHERE stage = 'report' AND as_of > $as_of",
        as_of=as_of,
    )


def record_stage(store: Store, **row: object) -> None:
    store.append("stage_runs", pl.DataFrame([{**row, "finished_at": datetime.now(UTC)}]))


def last_input_key(store: Store, stage: str) -> str | None:
    return store.scalar(
        "SELECT input_key FROM stage_runs WHERE stage = $stage ORDER BY rowid DESC LIMIT 1", stage=stage
    )


def replace_notices(store: Store, stage: str, notices: Sequence[Notice], subjects: Sequence[str] = ()) -> None:
    """Put `notices` in place of the stage's earlier ones: all of them, or those about `subjects`."""
    narrowed = [stage, *subjects, *(notice.subject for notice in notices)] if subjects else None
    store.execute(
        "DELETE FROM notices WHERE stage = $stage AND coalesce(list_contains($subjects::VARCHAR[], subject), true)",
        stage=stage,
        subjects=narrowed,
    )
    store.append("notices", pl.DataFrame([{"stage": stage, **notice._asdict()} for notice in notices]))


def standing_notices(store: Store, stage: str) -> list[Notice]:
    rows = store.query("SELECT level, subject, message FROM notices WHERE stage = $stage", stage=stage)
    return [Notice(*row) for row in rows.iter_rows()]


def outcome_of(notices: Sequence[Notice]) -> tuple[str, str]:
    """`failed`, `stale` or `ok`, and a line that says why."""
    failed = [f"{notice.subject}: {notice.message}" for notice in notices if notice.level == "failed"]
    stale = sorted({notice.subject for notice in notices if notice.level == "stale"})
    if failed:
        return "failed", "; ".join(failed[:3]) + (f"; and {len(failed) - 3} more" if len(failed) > 3 else "")
    return ("stale", f"no current bars for {', '.join(stale)}") if stale else ("ok", "")


def last_as_of(store: Store) -> datetime:
    """The as-of time of the newest run, or now where there has been none."""
    return store.scalar("SELECT coalesce(arg_max(as_of, started_at), now()) FROM runs")


def finding_tables(store: Store) -> list[str]:
    """Every table but those that grow with each run whether or not it did anything."""
    names = store.query("SELECT table_name FROM duckdb_tables() WHERE NOT temporary ORDER BY 1").to_series()
    return [name for name in names if name not in ("runs", "stage_runs")]
