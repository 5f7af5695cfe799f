"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

MARKET = Path(os.environ.get("FOLDCAST_MARKET", Path(__file__).resolve().parents[2] / "shared" / "market"))


@dataclass(frozen=True)
class Result:
    case: str
    seconds: float
    baseline: str
    baseline_seconds: float | None
    details: dict[str, Any] = field(default_factory=dict)


def best_of(work: Callable[[], object], repeats: int = 3) -> float:
    """The shortest of several wall times, which is the one least disturbed by other work."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def peer_environment(name: str, *requirements: str) -> Path:
    """The Python of a cached environment, outside the project, that holds a peer's packages."""
    folder = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "foldcast" / "peers" / name
    python, stamp = folder / "bin" / "python", folder / "requirements.txt"
    if not stamp.exists() or stamp.read_text() != "\n".join(requirements):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True, stdout=sys.stderr)
        stamp.write_text("\n".join(requirements))
    return python
