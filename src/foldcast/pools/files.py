"""A fit as one safetensors file, named by the key of all that made it."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file

from foldcast.pools.history import Arrays, save_arrays


def fit_file(key: str) -> str:
    return f"models/pools/{key}.safetensors"


def save_fit(path: Path, params: Arrays, *, score: float, updates: int, seconds: float) -> None:
    save_arrays(path, params, {"score": repr(score), "updates": str(updates), "seconds": repr(seconds)})


def fit_facts(path: Path) -> dict[str, Any] | None:
    """None where the file is missing or damaged."""
    try:
        with safe_open(path, "np") as file:
            facts = file.metadata()
    except (OSError, SafetensorError):
        return None
    return {"score": float(facts["score"]), "updates": int(facts["updates"]), "seconds": float(facts["seconds"])}


def load_params(path: Path) -> dict[str, np.ndarray]:
    return load_file(path)
