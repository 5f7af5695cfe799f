"""The cache holds tasks' outputs. Whatever a replay needs lives in the database or under models/ instead."""

import time
from pathlib import Path

from foldcast.files import remove
from foldcast.keys import digest, file_digest

DAY = 86400
SEAL = ".checksum"


def seal(output: Path) -> None:
    (output / SEAL).write_text(_checksum(output))


def is_sound(output: Path) -> bool:
    """Whether a task's output is still there, and as the task left it."""
    return (output / SEAL).is_file() and (output / SEAL).read_bytes() == _checksum(output).encode()


def _checksum(output: Path) -> str:
    return digest({item.name: file_digest(item) for item in output.iterdir() if item.name != SEAL})


def prune(cache: Path, days: float) -> None:
    """Remove the outputs not used for `days`, with their records, and the drafts of runs killed over a day ago."""
    now = time.time()
    for output in cache.glob("*/*"):
        limit = DAY if output.name.endswith(".draft") else days * DAY
        if output.parent.name != "records" and now - output.stat().st_mtime > limit:
            remove(output)
            remove(cache / "records" / f"{output.parent.name}-{output.name}")
