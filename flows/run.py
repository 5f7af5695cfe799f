"""What a stage is handed: the workspace as of one instant, and a way to run tasks."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

import polars as pl
from prefect import Task
from prefect.futures import as_completed

from foldcast.config.settings import Settings
from foldcast.keys import digest
from foldcast.market.history import History
from foldcast.progress import progress
from foldcast.store.database import Store
from foldcast.store.history import load_history
from foldcast.tasks.base import Call, Job
from foldcast.workspace import Workspace

log = logging.getLogger(__name__)
Level = Literal["info", "missing", "stale", "failed"]


@dataclass
class Run:
    """One stage of one run. `store` shows only what was known at `as_of`."""

    workspace: Workspace
    store: Store
    as_of: datetime
    stage: str
    forced: bool = False
    only_symbols: Sequence[str] = ()
    only_members: Sequence[str] = ()
    notices: list[tuple[Level, str, str]] = field(default_factory=list)
    computed: int = 0
    cached: int = 0
    input_key: str | None = None
    skipped: bool = False

    @property
    def settings(self) -> Settings:
        return self.workspace.settings

    @property
    def symbols(self) -> list[str]:
        """The symbols to forecast in this run."""
        forecast = (name for name, item in self.settings.symbols.items() if item.forecast)
        return sorted(name for name in forecast if not self.only_symbols or name in self.only_symbols)

    @property
    def is_current(self) -> bool:
        """Whether the run is on time. Only then can a forecast be live."""
        return datetime.now(UTC) - self.as_of <= timedelta(hours=self.settings.run.live_hours)

    def history(self) -> History:
        return load_history(self.store, self.settings.symbols, self.as_of)

    def mode(self) -> pl.Expr:
        """`live` for a row from its symbol's newest origin, made on time and before its target; else `replay`."""
        newest = pl.col("origin_ts") == pl.col("origin_ts").max().over("symbol")
        live = newest & (pl.col("target_ts") > datetime.now(UTC)) & self.is_current
        return pl.when(live).then(pl.lit("live")).otherwise(pl.lit("replay")).alias("mode")

    def notice(self, level: Level, subject: str, message: str) -> None:
        """Tell the user, in the log, the status and the report. `failed` lets the run go on, but not end well."""
        if (level, subject, message) not in self.notices:
            self.notices.append((level, subject, message))
            log.log(logging.INFO if level == "info" else logging.WARNING, "%s: %s", subject, message)

    def unchanged(self, *inputs: Any) -> bool:
        """Whether this stage last succeeded on these same inputs, and so has nothing to do."""
        self.input_key = digest(inputs, self.only_symbols, self.only_members)
        last = self.store.scalar(
            "SELECT input_key FROM stage_runs WHERE stage = $stage ORDER BY rowid DESC LIMIT 1", stage=self.stage
        )
        self.skipped = last == self.input_key and not self.forced
        return self.skipped

    def compute(self, task: Task, jobs: Sequence[Job], label: str) -> list[Path]:
        """Run the jobs side by side and return their folders, in order. The first failure is raised at the end."""
        results = dict(self.completed(task, jobs, label))
        folders = [results[index] for index in range(len(jobs))]
        for folder in folders:
            if isinstance(folder, BaseException):
                raise folder
        return folders  # type: ignore[return-value]

    def completed(self, task: Task, jobs: Sequence[Job], label: str) -> Iterator[tuple[int, Path | BaseException]]:
        """Yield each job's index, with its folder or its error, as it finishes."""
        calls = [Call(job, self.workspace.cache / task.name / job.key) for job in jobs]
        reuse = task.with_options(result_storage=self.workspace.cache / "records")
        redo = reuse.with_options(refresh_cache=True)
        futures: dict[Any, int] = {
            (reuse if call.folder.is_dir() and not self.forced else redo).submit(call): index
            for index, call in enumerate(calls)
        }
        with progress(label, len(jobs)) as advance:
            for future in as_completed(list(futures)):
                result, folder = future.result(raise_on_failure=False), calls[futures[future]].folder
                advance(1)
                if isinstance(result, BaseException):
                    yield futures[future], result
                    continue
                hit = future.state.name == "Cached"
                self.cached, self.computed = self.cached + hit, self.computed + (not hit)
                folder.touch()  # pruning goes by last use
                yield futures[future], folder
