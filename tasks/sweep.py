"""The steps of a sweep. The shared journal, and not Prefect's cache, is what keeps a trial from running twice."""

import time
from collections.abc import Callable

from prefect import task
from prefect.cache_policies import NO_CACHE

from foldcast.search.trial import Trial
from foldcast.tabular.sweep import Sweep

TASK_SECONDS = 3  # a task for each quick trial would keep the server's database locked against other flows


@task(cache_policy=NO_CACHE, persist_result=False)
def run_trials(sweep: Sweep, most: int, on_trial: Callable[[Trial], None]) -> bool:
    """Run one trial, or up to `most` quick ones. False when the sweep is finished."""
    end = time.monotonic() + TASK_SECONDS
    for _ in range(most):
        if (trial := sweep.run_trial()) is None:
            return False
        on_trial(trial)
        if time.monotonic() >= end:
            break
    return True
