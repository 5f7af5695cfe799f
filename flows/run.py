"""What a stage is handed: the workspace as of one instant, and a way to run tasks."""

import logging
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl
from prefect import Task
from prefect.futures import PrefectFuture, as_completed

from foldcast.cache import is_sound
from foldcast.flows.session import Session
from foldcast.keys import digest
from foldcast.market.history import History
from foldcast.progress import progress
from foldcast.store import runs
from foldcast.store.history import load_history
from foldcast.tasks.base import Call, Job

log = logging.getLogger(__name__)


class Run:
    """One stage of one run. `store` shows only what was known at `as_of`."""

    def __init__(
        self, session: Session, stage: str, forced: bool, only_symbols: Sequence[str], only_members: Sequence[str]
    ) -> None:
        self.session, self.stage, self.forced = session, stage, forced
        self.workspace, self.store, self.as_of = session.workspace, session.store, session.as_of
        self.settings, self.is_current = session.workspace.settings, session.is_current
        self.only_symbols, self.only_members = only_symbols, only_members
        self.notices: list[runs.Notice] = []
        self.computed = self.cached = 0
        self.input_key: str | None = None
        self.skipped = False
        self._folders: dict[PrefectFuture, Path] = {}

    @property
    def symbols(self) -> list[str]:
        """The symbols to forecast in this run."""
        forecast = (name for name, item in self.settings.symbols.items() if item.forecast)
        return sorted(name for name in forecast if not self.only_symbols or name in self.only_symbols)

    def history(self) -> History:
        return load_history(self.store, self.settings.symbols, self.as_of)

    def mode(self) -> pl.Expr:
        """`live` for a row from its symbol's newest origin, made on time and before its target; else `replay`."""
        newest = pl.col("origin_ts") == pl.col("origin_ts").max().over("symbol")
        live = newest & (pl.col("target_ts") > datetime.now(UTC)) & self.is_current
        return pl.when(live).then(pl.lit("live")).otherwise(pl.lit("replay")).alias("mode")

    def notice(self, level: runs.Level, subject: str, message: str) -> None:
        """Tell the user, in the log, the status and the report. `failed` lets the run go on, but not end well."""
        if (notice := runs.Notice(level, subject, message)) not in self.notices:
            self.notices.append(notice)
            log.log(logging.INFO if level == "info" else logging.WARNING, "%s: %s", subject, message)

    def unchanged(self, *inputs: Any) -> bool:
        """Whether this stage last succeeded on these same inputs, and so has nothing to do."""
        self.remember(*inputs)
        self.skipped = not self.forced and runs.last_input_key(self.store, self.stage) == self.input_key
        return self.skipped

    def remember(self, *inputs: Any) -> None:
        """Set the inputs that the next run compares with: for a stage that changes what it reads."""
        self.input_key = digest(inputs, self.only_symbols, self.only_members)

    def compute(self, task: Task, jobs: Sequence[Job], label: str) -> list[Path]:
        """Run the jobs side by side and return their folders, in order. The first failure is raised at the end."""
        results = dict(self.completed(task, jobs, label))
        folders = []
        for index in range(len(jobs)):
            if isinstance(result := results[index], BaseException):
                raise result
            folders.append(result)
        return folders

    def completed(self, task: Task, jobs: Sequence[Job], label: str) -> Iterator[tuple[int, Path | BaseException]]:
        """Yield each job's index, with its folder or its error, as it finishes."""
        futures = {self.submit(task, job): index for index, job in enumerate(jobs)}
        with progress(label, len(jobs)) as advance:
            for future in as_completed(list(futures)):
                advance(1)
                yield futures[future], self.result(future)

    def submit(self, task: Task, job: Job, *, refresh: bool | None = None) -> PrefectFuture:
        """Start a job. A cache record whose output is gone or damaged is a miss."""
        folder = self.workspace.cache / task.name / job.key
        refresh = (self.forced if refresh is None else refresh) or not is_sound(folder)
        cached = task.with_options(result_storage=self.workspace.cache / "records", refresh_cache=refresh)
        future = self.session.workers.submit(cached, parameters={"call": Call(job, folder, done=not refresh)})
        self._folders[future] = folder
        return future

    def result(self, future: PrefectFuture) -> Path | BaseException:
        result, folder = future.result(raise_on_failure=False), self._folders.pop(future)
        if isinstance(result, BaseException):
            return result
        hit = future.state.name == "Cached"
        self.cached, self.computed = self.cached + hit, self.computed + (not hit)
        folder.touch()  # pruning goes by last use
        return folder
