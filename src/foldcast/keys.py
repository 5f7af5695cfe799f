"""Content keys: equal inputs give equal keys, in any process and folder."""

import hashlib
import json
from functools import cache
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel


def digest(*parts: Any) -> str:
    """A key for any mix of JSON values, times, settings, frames and arrays."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=_plain).encode()).hexdigest()[:32]


def seed(*parts: Any) -> int:
    """A 63-bit seed that depends on `parts` alone."""
    return int(digest(*parts)[:16], 16) >> 1


def file_digest(path: Path) -> str:
    """A key for a file's bytes, or for the names and bytes of all files in a folder."""
    if path.is_dir():
        return digest({item.name: file_digest(item) for item in path.iterdir() if item.name != "__pycache__"})
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


@cache
def code_digest(*paths: str, libraries: tuple[str, ...] = ()) -> str:
    """A key for files or folders of this package, such as `stack` or `market/history.py`, and libraries' versions."""
    root = Path(str(resources.files("foldcast")))
    return digest([file_digest(root / path) for path in paths], [metadata.version(name) for name in libraries])


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, pl.DataFrame):
        return [str(value.schema), value.hash_rows().to_numpy() if value.width else None]
    if isinstance(value, np.ndarray):
        return [value.shape, str(value.dtype), hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "isoformat"):
        return value.isoformat()
    raise TypeError(f"a {type(value).__name__} cannot be part of a key")
