"""Files that appear whole or not at all."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a free path for a file or folder, and move it to `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.draft")
    try:
        yield draft
        if target.is_dir():
            remove(target)
        draft.replace(target)
    finally:
        remove(draft)


def remove_drafts(target: Path) -> None:
    """Clear what killed writers of `target` left. Call it only while holding their lock."""
    for draft in target.parent.glob(f".{target.name}.*.draft"):
        remove(draft)


def safe_name(text: str) -> str:
    """A user's text as one file name, with no separator and no leading dot."""
    return quote(text, safe="").replace(".", "%2E")
