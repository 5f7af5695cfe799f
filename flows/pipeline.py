"""The whole pipeline."""

import importlib
from contextlib import suppress
from typing import Annotated

from prefect import flow
from pydantic import Field

from foldcast.cache import prune
from foldcast.flows.session import open_session
from foldcast.flows.stage import AsOf, Folder, Members, Symbols
from foldcast.stages import STAGES, Stage


@flow(name="pipeline")
def pipeline(
    workspace: Folder = ".",
    as_of: AsOf = None,
    stages: Annotated[list[Stage] | None, Field(description="Run these stages only. Empty: all.")] = None,
    force: Annotated[list[Stage] | None, Field(description="Compute these stages again.")] = None,
    symbols: Symbols = None,
    members: Members = None,
) -> None:
    """Ingest, train, forecast, label, stack, train pools, evaluate and report. Only what is new is computed."""
    forced = set(force or ())
    chosen = [name for name in STAGES if name in {*(stages or STAGES), *forced}]

    def run(name: Stage) -> None:
        # Symbols and members narrow the work on each; later stages then follow whatever changed.
        narrow = {"symbols": symbols, "members": members} if name in ("ingest", "train", "forecast") else {}
        getattr(importlib.import_module(f"foldcast.flows.{name}"), name)(
            workspace, session.as_of, force=name in forced, **narrow
        )

    with open_session(workspace, as_of) as session:
        for name in chosen:
            try:
                run(name)
            except Exception:
                if name != "report" and "report" in chosen:
                    with suppress(Exception):  # the morning page must show the failure, if it can be written
                        run("report")
                raise
        prune(session.workspace.cache, session.workspace.settings.run.cache_days)
