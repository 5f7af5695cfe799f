"""Bring bars and releases into the store."""

from foldcast.errors import ConfigError
from foldcast.flows.run import Run
from foldcast.flows.stage import stage
from foldcast.store.ingest import load, plan, review, save_instruments
from foldcast.store.releases import load_releases
from foldcast.tasks.ingest import Order, collect_bars


@stage("ingest")
def ingest(run: Run) -> None:
    """Store the closed bars and the releases that are new, and note what is stale or has failed."""
    store, settings, root = run.store, run.settings, run.workspace.root
    if not settings.symbols:
        raise ConfigError("foldcast.toml lists no symbols: add some under [symbols]")
    requests, notices = plan(store, settings, root, run.as_of, run.only_symbols, run.forced)
    with store.transaction():
        save_instruments(store, settings.symbols)
        notices += load(store, requests, lambda one: run.session.workers.submit(collect_bars, {"order": Order(one)}))
        notices += load_releases(store, settings.data, root, run.as_of)
    run.computed, run.cached = len(requests), len(run.only_symbols or settings.symbols) - len(requests)
    for notice in review(store, settings, run.as_of, notices, run.only_symbols):
        run.notice(*notice)
