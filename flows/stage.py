"""What makes a function a stage: one form in the UI, and a record of each time it ran."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated

from prefect import Flow, flow
from pydantic import Field

from foldcast.config.forecast import BASELINE
from foldcast.errors import ConfigError, FoldcastError, describe
from foldcast.flows.run import Run
from foldcast.flows.session import open_session
from foldcast.store import runs

log = logging.getLogger(__name__)

Folder = Annotated[str, Field(description="The workspace's folder.")]
AsOf = Annotated[
    datetime | None, Field(description="Use only what was known at this time. Empty: when the run was scheduled.")
]
Symbols = Annotated[list[str] | None, Field(description="Work on these symbols only. Empty: all.")]
Members = Annotated[list[str] | None, Field(description="Train or run these members only. Empty: all.")]
Force = Annotated[bool, Field(description="Compute again what is cached or stored. Live forecasts never change.")]


def stage(name: str) -> Callable[[Callable[[Run], None]], Flow]:
    """Turn `work(run)` into a flow that can run alone or within the pipeline."""

    def decorate(work: Callable[[Run], None]) -> Flow:
        def run_stage(
            workspace: Folder = ".",
            as_of: AsOf = None,
            symbols: Symbols = None,
            members: Members = None,
            force: Force = False,
        ) -> None:
            with open_run(workspace, name, as_of, force=force, symbols=symbols or (), members=members or ()) as run:
                work(run)

        # A deployment finds its flow by these.
        run_stage.__module__, run_stage.__name__, run_stage.__qualname__ = work.__module__, *[work.__name__] * 2
        return flow(name=name, description=work.__doc__)(run_stage)

    return decorate


@contextmanager
def open_run(
    workspace: Path | str,
    name: str,
    as_of: datetime | None = None,
    *,
    force: bool = False,
    symbols: Sequence[str] = (),
    members: Sequence[str] = (),
) -> Iterator[Run]:
    """Hold the workspace for one stage, and record how the stage went."""
    with open_session(workspace, as_of) as session:
        settings = session.workspace.settings
        require_known("symbol", symbols, list(settings.symbols))
        require_known("member", members, [*settings.forecast.stacked, BASELINE])
        run, start = Run(session, name, force, sorted(symbols), sorted(members)), time.perf_counter()
        try:
            yield run
        except Exception as error:
            run.skipped = False
            run.notices.append(runs.Notice("failed", name, describe(error)))
            with suppress(FoldcastError):
                _record(run, time.perf_counter() - start)
            raise
        _record(run, time.perf_counter() - start)


def require_known(kind: str, asked: Sequence[str], known: list[str]) -> None:
    if unknown := [name for name in asked if name not in known]:
        raise ConfigError(f"foldcast.toml has no {kind} {', '.join(unknown)}: choose from {', '.join(known)}")


def _record(run: Run, seconds: float) -> None:
    notices = runs.standing_notices(run.store, run.stage) if run.skipped else run.notices
    run.session.notices += notices
    reusable = not run.session.is_overtaken and all(notice.level != "failed" for notice in notices)
    with run.store.transaction():
        if not (run.skipped or run.session.is_overtaken):
            runs.replace_notices(run.store, run.stage, notices, [*run.only_symbols, *run.only_members])
        runs.record_stage(
            run.store,
            run_id=run.session.run_id,
            stage=run.stage,
            seconds=seconds,
            computed=run.computed,
            cached=run.cached,
            input_key=run.input_key if reusable else None,
        )
    work = "nothing new" if run.skipped else f"{run.computed} tasks computed, {run.cached} cached"
    log.info("%-9s %6.1f s  %s", run.stage, seconds, work)
