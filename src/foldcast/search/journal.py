"""An Optuna journal that several workers share, and that survives the death of any of them."""

import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from foldcast.search.space import quiet_optuna


class Journal:
    """Trials in `folder`, or in memory without one. The system drops a dead worker's locks at once."""

    def __init__(self, folder: Path | None) -> None:
        storages = quiet_optuna().storages
        self.folder, self._claims = folder, dict[int, FileLock]()
        if folder is None:
            self.storage = storages.InMemoryStorage()
            return
        (folder / "running").mkdir(parents=True, exist_ok=True)
        path = folder / "journal.log"
        self.storage = storages.JournalStorage(storages.journal.JournalFileBackend(str(path), _WriteLock(path)))

    def turn(self) -> AbstractContextManager[Any]:
        """Held while a worker picks its next trial, so that no two pick the same."""
        return FileLock(self.folder / "turn.lock") if self.folder else nullcontext()

    def claim(self, number: int) -> bool:
        """Take a trial for this worker, unless a live one has it."""
        if self.folder:
            lock = FileLock(self.folder / "running" / f"{number}.lock")
            try:
                lock.acquire(blocking=False)
            except Timeout:
                return False
            self._claims[number] = lock
        return True

    def release(self, number: int) -> None:
        if lock := self._claims.pop(number, None):
            with self.turn():
                lock.release()
                Path(lock.lock_file).unlink(missing_ok=True)


class _WriteLock:
    """Optuna's own lock outlives a killed holder. This one does not, and cuts off a line left half written."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, FileLock(f"{path}.lock")

    def acquire(self) -> bool:
        self._lock.acquire()
        with self._path.open("rb+") as file:
            if file.seek(0, os.SEEK_END) and file.seek(-1, os.SEEK_END) >= 0 and file.read(1) != b"\n":
                file.truncate(self._path.read_bytes().rfind(b"\n") + 1)
        return True

    def release(self) -> None:
        self._lock.release()
