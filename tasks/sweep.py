"""The steps of a sweep. The shared journal, and not Prefect's cache, is what keeps a trial from running twice."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from foldcast.search.trial import Trial
from foldcast.tabular.sweep import Sweep


@task(cache_policy=NO_CACHE, persist_result=False)
def run_trial(sweep: Sweep) -> Trial | None:
    """Draw parameters, train a model and score it. None when the sweep is finished."""
    return sweep.run_trial()
