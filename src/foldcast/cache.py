"""The cache holds tasks' outputs. Whatever a replay needs lives in the database or under models/ instead."""

import time
from pathlib import Path

from foldcast.files import remove

DAY = 86400


def prune(cache: Path, days: float) -> None:
    """Remove the outputs not used for `days`, with their records, and the drafts of runs killed over a day ago."""
    now = time.time()
    for output in cache.glob("*/*"):
        limit = DAY if output.name.endswith(".draft") else days * DAY
        if output.parent.name != "records" and now - output.stat().st_mtime > limit:
            remove(output)
            remove(cache / "records" / f"{output.parent.name}-{output.name}")
