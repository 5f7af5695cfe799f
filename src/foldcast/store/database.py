"""A DuckDB connection that reads the world as of one instant."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from foldcast.errors import DataError, WorkspaceError

# With a low threshold a large commit goes straight to the database file, and is not written to the log first.
CONFIG: dict[str, Any] = {"autoinstall_known_extensions": False, "wal_autocheckpoint": "128KB"}


@cache
def named_query(name: str) -> str:
    """The text of `sql/queries/NAME.sql`."""
    return (resources.files("foldcast.sql") / "queries" / f"{name}.sql").read_text(encoding="utf-8")


def _intervals_as_text(result: Any) -> Any:
    """Polars has no type for an interval of months, days and time."""
    names = [name for name, kind in zip(result.columns, result.types, strict=True) if str(kind) == "INTERVAL"]
    quoted = ['"' + name.replace('"', '""') + '"' for name in names]
    return (
        result.select(f"* REPLACE ({', '.join(f'{name}::VARCHAR AS {name}' for name in quoted)})") if names else result
    )


class Store:
    """Every view hides the rows whose `known_at` is after the instant set by `as_of`. One thread uses a store.

    Keyword arguments of `query`, `scalar` and `execute` bind `$name`; a frame is read as a table of that name.
    """

    def __init__(self, path: Path | str, *, read_only: bool = False) -> None:
        self._instant: datetime | None = None
        self._in_transaction = False
        try:
            self._db = duckdb.connect(path, read_only=read_only, config=CONFIG)
        except duckdb.Error as error:
            raise WorkspaceError(f"cannot open {path}: {error}") from None
        self._db.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    @contextmanager
    def as_of(self, instant: datetime | None) -> Iterator["Store"]:
        """Within the block, views show what was known at `instant`. An inner block cannot see past an outer one."""
        outer = self._instant
        self._set_instant(min(filter(None, (outer, instant)), default=None))
        try:
            yield self
        finally:
            self._set_instant(outer)

    def query(self, sql: str, **bound: Any) -> pl.DataFrame:
        with self._binding(bound) as params:
            result = self._db.sql(sql, params=params or None)
            return pl.DataFrame() if result is None else _intervals_as_text(result).pl()

    def scalar(self, sql: str, **bound: Any) -> Any:
        """The first value of the first row, or None where there is no row."""
        rows = self.query(sql, **bound)
        return rows.row(0)[0] if rows.height else None

    def execute(self, sql: str, **bound: Any) -> None:
        with self._binding(bound) as params:
            self._db.execute(sql, params or None).fetchall()

    def append(self, table: str, rows: pl.DataFrame) -> None:
        if rows.height:
            self.execute(f"INSERT INTO {table} BY NAME SELECT * FROM new_rows", new_rows=rows)

    def fingerprint(self, *views: str) -> list[str]:
        """A key for the content of each view, whatever the order of its rows."""
        return [self.scalar(f"SELECT concat(count(*), ':', sum(hash(t))) FROM {view} t") for view in views]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of the block's writes, or none. An inner block joins the outer one."""
        if self._in_transaction:
            yield
            return
        self.execute("BEGIN")
        self._in_transaction = True
        try:
            yield
        except BaseException:
            self._db.rollback()
            raise
        finally:
            self._in_transaction = False
        self.execute("COMMIT")

    def _set_instant(self, instant: datetime | None) -> None:
        self._instant = instant
        self.execute("SET VARIABLE as_of = $instant::TIMESTAMPTZ", instant=instant)

    @contextmanager
    def _binding(self, bound: dict[str, Any]) -> Iterator[dict[str, Any]]:
        frames = {name: value for name, value in bound.items() if isinstance(value, pl.DataFrame)}
        for name, frame in frames.items():
            self._db.register(name, frame.to_arrow())
        try:
            yield {name: value for name, value in bound.items() if name not in frames}
        except (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException) as error:
            raise WorkspaceError(f"the database cannot be read or written (is the disk full?): {error}") from error
        except duckdb.Error as error:
            raise DataError(str(error)) from error
        for name in frames:
            self._db.unregister(name)
