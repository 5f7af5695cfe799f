"""One training update after compilation, in float64 on minute bars, and the tutorial's whole run from a cold start.

The cases `rules`, `objectives` and `markets` compile many programs, so they run only when named.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from benchmarks._pools_cases import COMPARED, SURVEYS
from benchmarks.harness import Result

HERE = Path(__file__).resolve().parent
PEER = "quantammsim"


def run(peer: Path | None, cases: list[str]) -> Iterable[Result]:
    usual = [*COMPARED, "fees-year", "tutorial"]
    if unknown := set(cases) - {*usual, *SURVEYS}:
        sys.exit(f"unknown case {min(unknown)}: choose from {', '.join([*usual, *SURVEYS])}")
    for case in cases or usual:
        if case == "tutorial":
            yield _cold_run()
            continue
        for name, ours in _ours(case).items():
            theirs = _theirs(peer.resolve(), case) if peer and case in COMPARED else {}
            seconds = ours.pop("seconds"), theirs.pop("seconds", None)
            yield Result(name, seconds[0], PEER, seconds[1], ours | {f"peer_{key}": theirs[key] for key in theirs})


def _cold_run() -> Result:
    """From the start of Python to the tested pool, with nothing compiled before."""
    with tempfile.TemporaryDirectory() as empty:
        start = time.perf_counter()
        details = _ours("tutorial", NUMBA_CACHE_DIR=empty)
        return Result("tutorial", time.perf_counter() - start, PEER, None, details)


def _ours(case: str, **environment: str) -> dict[str, Any]:
    return _answer([sys.executable, "-m", "benchmarks._pools_foldcast", case], HERE.parent, environment)


def _theirs(peer: Path, case: str) -> dict[str, Any]:
    command = [peer / ".venv" / "bin" / "python", HERE / "_pools_peer.py", case]
    return _answer(command, peer, {"PYTHONPATH": str(peer), "JAX_PLATFORMS": "cpu"})


def _answer(command: list, folder: Path, environment: dict[str, str]) -> dict[str, Any]:
    """Each side runs in a process of its own, so that its peak memory is its own."""
    done = subprocess.run(command, cwd=folder, env=os.environ | environment, check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout.splitlines()[-1])
