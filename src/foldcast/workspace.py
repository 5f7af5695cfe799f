"""A workspace's folder: its settings, its single writer and its published snapshot."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from foldcast.config.operations import RunSettings
from foldcast.config.settings import Settings, load_settings
from foldcast.errors import WorkspaceError
from foldcast.files import remove_drafts, replacing
from foldcast.store.database import Store
from foldcast.store.migrations import migrate, stored_format

log = logging.getLogger(__name__)


class Workspace:
    """Nothing stored here names the folder itself, so a workspace can be moved or copied."""

    def __init__(self, root: Path | str = ".") -> None:
        self.root = Path(root).expanduser().resolve()
        self.config = self.root / "foldcast.toml"
        self.snapshot = self.root / "foldcast.duckdb"
        self.reports = self.root / "reports"
        self.models = self.root / "models"
        self.cache = self.root / "cache"
        self.state = self.root / "state"
        self.database = self.state / "working.duckdb"

    @cached_property
    def settings(self) -> Settings:
        if not self.config.is_file():
            raise WorkspaceError(f"{self.root} has no foldcast.toml: run `foldcast init`, or name a workspace with -w")
        return load_settings(self.config)

    @contextmanager
    def reader(self, as_of: datetime | None = None) -> Iterator[Store]:
        """The snapshot. It neither waits for a run nor holds one up."""
        if not self.snapshot.is_file():
            raise WorkspaceError(f"{self.root} has no data yet: run `foldcast run`, or name a workspace with -w")
        with Store(self.snapshot, read_only=True) as store, store.as_of(as_of):
            stored_format(store)
            yield store

    @contextmanager
    def writer(self, as_of: datetime | None = None) -> Iterator[Store]:
        """The working database, behind the lock. What was committed is published, even if the block fails."""
        self.check_format()
        with self._lock():
            remove_drafts(self.snapshot)
            if not self.database.exists() and self.snapshot.exists():
                _copy(self.snapshot, self.database)
            opened = False
            try:
                with Store(self.database) as store:
                    migrate(store)
                    opened = True
                    with store.as_of(as_of):
                        yield store
            finally:
                # A log left after closing holds commits that the file alone lacks.
                if opened and not Path(f"{self.database}.wal").exists():
                    _copy(self.database, self.snapshot)

    def is_busy(self) -> bool:
        """Whether a writer holds the lock at this moment."""
        try:
            with FileLock(self.state / "writer.lock", blocking=False):
                return False
        except Timeout:
            return True

    def check_format(self) -> None:
        """Refuse a workspace from a newer release before anything in it is touched."""
        if self.snapshot.is_file():
            with self.reader():
                pass

    @contextmanager
    def _lock(self) -> Iterator[None]:
        self.state.mkdir(parents=True, exist_ok=True)
        lock, holder = FileLock(self.state / "writer.lock"), self.state / "writer.pid"
        hours = (self.settings.run if self.config.is_file() else RunSettings()).lock_wait_hours
        try:
            lock.acquire(timeout=1)
        except Timeout:
            pid = holder.read_text() if holder.exists() else "unknown"
            log.warning("Waiting for process %s, which is writing to this workspace", pid)
            try:
                lock.acquire(timeout=hours * 3600)
            except Timeout:
                raise WorkspaceError(f"process {pid} has held {self.root} for over {hours:g} h: stop it") from None
        try:
            holder.write_text(str(os.getpid()))
            yield
        finally:
            lock.release()


def _copy(source: Path, target: Path) -> None:
    with replacing(target) as draft:
        shutil.copyfile(source, draft)
