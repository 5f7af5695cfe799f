"""Compute tasks: values in, one folder out, named by a content key. They never open the database."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prefect import Task
from prefect.context import TaskRunContext
from prefect.states import State

from foldcast.cache import seal
from foldcast.errors import SourceError
from foldcast.files import replacing


@dataclass(frozen=True)
class Job:
    """One call of a task. `key` must cover the data's content, the settings, the model version and the code."""

    name: str
    key: str
    inputs: dict[str, Any]


class Call:
    """A job and its folder. Not a dataclass, so that Prefect does not search the inputs for futures."""

    def __init__(self, job: Job, folder: Path, done: bool) -> None:
        self.job, self.folder, self.done = job, folder, done

    def __repr__(self) -> str:
        return self.job.name


def _cache_key(context: TaskRunContext, parameters: dict[str, Any]) -> str:
    return f"{context.task.name}-{parameters['call'].job.key}"


def _failed_by_chance(task: Any, run: Any, state: State) -> bool:
    return isinstance(state.data, SourceError | ConnectionError | TimeoutError)


def compute_task(work: Callable[..., None]) -> Task:
    """Make `work(folder, **inputs)` a cached, retryable task. Its folder appears only when it has succeeded."""

    def run(call: Call) -> str:
        if not call.done:  # a killed run can leave an output that Prefect has no record of
            with replacing(call.folder) as draft:
                draft.mkdir()
                work(draft, **call.job.inputs)
                seal(draft)
        return call.job.key

    run.__qualname__ = f"{work.__name__}_task"
    return Task(
        run,
        name=work.__name__,
        description=work.__doc__,
        task_run_name="{call!r}",
        cache_key_fn=_cache_key,
        persist_result=True,
        result_serializer="json",
        retries=2,
        retry_delay_seconds=[2, 10],
        retry_condition_fn=_failed_by_chance,
    )
