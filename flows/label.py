"""The label stage."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from foldcast.flows.run import Run
from foldcast.flows.stage import stage
from foldcast.store.revisions import append_labels

load_labels = task(cache_policy=NO_CACHE, persist_result=False)(append_labels)


@stage("label")
def label(run: Run) -> None:
    """Record the outcome of each forecast whose target bar has closed."""
    run.skipped = load_labels(run.store) == 0
