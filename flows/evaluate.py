"""The evaluate stage."""

from typing import Literal

from foldcast.flows.run import Run


def tune(run: Run, target: Literal["stack", "pools"]) -> None:
    """Run the searches that have come due, and promote their winners. The studies are not connected yet."""
