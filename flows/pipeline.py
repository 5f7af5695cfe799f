"""The whole pipeline."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Annotated

from prefect import Flow, flow
from pydantic import Field

from foldcast.cache import prune
from foldcast.flows.evaluate import evaluate
from foldcast.flows.forecast import forecast
from foldcast.flows.ingest import ingest
from foldcast.flows.label import label
from foldcast.flows.pools import pools
from foldcast.flows.report import report
from foldcast.flows.session import open_session
from foldcast.flows.stack import stack
from foldcast.flows.stage import AsOf, Folder, Members, Symbols
from foldcast.flows.train import train
from foldcast.stages import STAGES, Stage

STAGE_FLOWS: dict[Stage, Flow] = dict(
    zip(STAGES, (ingest, train, forecast, label, stack, pools, evaluate, report), strict=True)
)
NARROWED = ("ingest", "train", "forecast")  # the later stages follow whatever these change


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
    with open_session(workspace, as_of) as session:
        for name in chosen:
            narrowed = {"symbols": symbols, "members": members} if name in NARROWED else {}
            with _reporting_failure(workspace, session.as_of, enabled=name != "report" and "report" in chosen):
                STAGE_FLOWS[name](workspace, session.as_of, force=name in forced, **narrowed)
        prune(session.workspace.cache, session.workspace.settings.run.cache_days)


@contextmanager
def _reporting_failure(workspace: str, as_of: datetime, *, enabled: bool) -> Iterator[None]:
    """Yesterday's green page must not outlive a failure, if a new one can be written."""
    try:
        yield
    except Exception:
        if enabled:
            with suppress(Exception):
                report(workspace, as_of)
        raise
