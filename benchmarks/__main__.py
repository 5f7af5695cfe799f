"""python -m benchmarks NAME [--json] [--peer DIR] [--case CASE]..."""

import argparse
import contextlib
import dataclasses
import importlib
import json
import sys
from pathlib import Path

from benchmarks.harness import Result


def describe(result: Result) -> str:
    line = f"{result.case}: {result.seconds:.4g} s"
    if result.baseline_seconds is not None:
        ratio = result.baseline_seconds / result.seconds
        line += f"; {result.baseline}: {result.baseline_seconds:.4g} s, {ratio:.4g} times as long"
    return line + "".join(f"\n    {key}: {value}" for key, value in result.details.items())


def main() -> None:
    names = sorted(file.stem for file in Path(__file__).parent.glob("[a-z]*.py") if file.stem != "harness")
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("name", choices=names)
    parser.add_argument("--json", action="store_true", help="print a list of results as JSON")
    parser.add_argument("--peer", type=Path, help="a checkout of the peer, with its own .venv")
    parser.add_argument("--case", action="append", default=[], help="run only this case")
    args = parser.parse_args()
    with contextlib.redirect_stdout(sys.stderr):
        results = list(importlib.import_module(f"benchmarks.{args.name}").run(args.peer, args.case))
    if args.json:
        print(json.dumps([dataclasses.asdict(result) for result in results], indent=2))
    else:
        print("\n".join(map(describe, results)))


if __name__ == "__main__":
    main()
