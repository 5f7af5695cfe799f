"""One run's hold on a workspace: the lock, the as-of time, the workers and the outcome."""

import logging
import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path

from prefect.context import FlowRunContext
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from foldcast.config.base import utc
from foldcast.config.operations import RunSettings
from foldcast.errors import ConfigError, FoldcastError, RunError, describe
from foldcast.flows.artifacts import leave_artifacts
from foldcast.notify import notify
from foldcast.store import runs
from foldcast.store.database import Store
from foldcast.workspace import Workspace

log = logging.getLogger(__name__)
_active: ContextVar["Session | None"] = ContextVar("session", default=None)


class Session:
    """Shared by a flow and the stages that it calls."""

    def __init__(
        self, workspace: Workspace, store: Store, as_of: datetime, scheduled: bool, resources: ExitStack
    ) -> None:
        self.workspace, self.store, self.as_of, self._resources = workspace, store, as_of, resources
        self.run_id = uuid.uuid4().hex
        self.notices: list[runs.Notice] = []
        self.is_current = datetime.now(UTC) - as_of <= timedelta(hours=workspace.settings.run.live_hours)
        self.is_scheduled = scheduled
        # Late runs do not queue in order. One that was overtaken adds its rows, but leaves the morning page alone.
        self.is_overtaken = self.is_scheduled and runs.has_later_run(store, as_of)

    @cached_property
    def workers(self) -> TaskRunner:
        """One task for each core, on one native thread. Started when the first task needs it."""
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        return self._resources.enter_context(_task_runner(self.workspace.settings.run))

    def ends_badly(self, outcome: str) -> bool:
        """Stale series fail a run, except in a replay asked for by hand in which some series are current."""
        if outcome != "stale":
            return outcome == "failed"
        stale = {notice.subject for notice in self.notices if notice.level == "stale"}
        active = {name for name, item in self.workspace.settings.symbols.items() if item.forecast and not item.retired}
        return self.is_current or self.is_scheduled or active <= stale


@contextmanager
def open_session(folder: Path | str, as_of: datetime | None) -> Iterator[Session]:
    """Join the calling flow's session, or take the lock and start one."""
    workspace = Workspace(folder)
    if (outer := _active.get()) and outer.workspace.root == workspace.root:
        yield outer
        return
    scheduled = None if as_of else _scheduled_time()
    hooks, as_of = workspace.settings.notify, _not_future(as_of or scheduled or datetime.now(UTC))
    try:
        with workspace.writer(as_of) as store, ExitStack() as resources:
            session = Session(workspace, store, as_of, scheduled is not None, resources)
            resources.callback(_active.reset, _active.set(session))
            with _recorded(session):
                yield session
            leave_artifacts(store, workspace.settings, as_of)
    except Exception as error:
        notify(hooks.webhook, workspace=workspace.root.name, as_of=as_of, outcome="failed", text=describe(error))
        raise
    outcome, message = runs.outcome_of(session.notices)
    url = hooks.webhook if outcome != "ok" else hooks.heartbeat
    notify(url, workspace=workspace.root.name, as_of=as_of, outcome=outcome, text=message or "the run finished")
    if session.ends_badly(outcome):
        raise RunError(f"the run is stale: {message}" if outcome == "stale" else message)


@contextmanager
def _recorded(session: Session) -> Iterator[None]:
    runs.start_run(session.store, session.run_id, session.as_of)
    try:
        yield
    except BaseException as error:
        with suppress(FoldcastError):  # on a full disk this fails too, and the first error says more
            outcome = "failed" if isinstance(error, Exception) else "interrupted"
            runs.finish_run(session.store, session.run_id, outcome, describe(error))
        raise
    runs.finish_run(session.store, session.run_id, *runs.outcome_of(session.notices))


def _scheduled_time() -> datetime | None:
    """When a deployment's run was meant to start."""
    context = FlowRunContext.get()
    run = context.flow_run if context else None
    return (
        min(run.expected_start_time, datetime.now(UTC))
        if run and run.deployment_id and run.expected_start_time
        else None
    )


def _not_future(instant: datetime) -> datetime:
    instant = datetime.fromtimestamp(utc(instant).timestamp(), UTC)  # a plain datetime, whatever Prefect passed
    if instant > datetime.now(UTC):
        raise ConfigError(f"the as-of time {instant:%Y-%m-%d %H:%M} UTC is in the future")
    return instant


def _task_runner(settings: RunSettings) -> TaskRunner:
    if settings.dask is None:
        return ThreadPoolTaskRunner(max_workers=settings.cores)
    try:
        from prefect_dask import DaskTaskRunner
    except ImportError:
        raise ConfigError("run.dask needs the dask extra: pip install '.[dask]' in the checkout") from None
    if settings.dask != "local":
        return DaskTaskRunner(address=settings.dask)
    cluster = {"n_workers": settings.cores, "threads_per_worker": 1, "dashboard_address": None, "memory_limit": None}
    return DaskTaskRunner(cluster_kwargs=cluster)
