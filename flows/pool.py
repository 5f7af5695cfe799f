"""Train one pool by hand, save it under a name, and evaluate it walking forward."""

import shutil
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from prefect import flow
from pydantic import Field

from foldcast.config.pools import PoolSettings
from foldcast.errors import ConfigError
from foldcast.files import replacing, safe_name
from foldcast.flows.pools import checkpoint, plan, track
from foldcast.flows.run import Run
from foldcast.flows.stage import AsOf, Folder, open_run
from foldcast.pools.custom import located, source_key
from foldcast.pools.files import fit_facts, fit_file
from foldcast.pools.fingerprint import parse_settings
from foldcast.pools.prices import Prices
from foldcast.pools.schedule import Refit
from foldcast.progress import progress
from foldcast.search.folds import Fold
from foldcast.search.trial import Trial
from foldcast.store import pool_records as records
from foldcast.store.pools import DEFAULT_POOL, settle
from foldcast.store.reserve import reserve_start


@flow(name="pool")
def pool(
    name: Annotated[str, Field(description="What to save the pool as. Saving under a name again replaces the pool.")],
    config: Annotated[dict[str, Any], Field(description="The pool's settings, or a quantammsim run_fingerprint.")],
    workspace: Folder = ".",
    as_of: AsOf = None,
) -> None:
    """Train a pool and save it, so that every later run extends its weights."""
    wanted = parse_settings(config)
    with open_run(workspace, "pool", as_of) as run:
        if name in ([DEFAULT_POOL] if run.settings.pools is None else run.settings.pools):
            raise ConfigError(f"the workspace has a pool of its own named '{name}': choose another with --name")
        saved = _with_own_rule(run.workspace.root, settle(run.store, run.settings, wanted))
        settings = located(saved, run.workspace.root)
        prices, refits = plan(run, name, settings)
        reserve = reserve_start(run.store, run.settings, run.as_of)
        facts = _fit_in_view(run, refits[0])
        fits, weights, days = track(run, name, prices, refits)
        tested = days.filter(pl.col("known_at") <= min(reserve, settings.test_end or reserve))
        cycles = _walk(run, settings, prices.until(reserve)) if settings.walk_forward.cycles else {}
        with run.store.transaction():
            records.save_pool(run.store, name, saved)
            records.record_track(run.store, name, fits, weights, days)
            trial = _trial(0, saved, refits[0].end, facts["score"], facts["seconds"], tested)
            records.record_manual(run.store, f"manual/{name}", saved, [(None, trial)])
            _record_cycles(run, name, saved, cycles)


def _with_own_rule(root: Path, settings: PoolSettings) -> PoolSettings:
    """Copy a rule's file into the workspace, which can then be moved."""
    if not (settings.rule_source or "").endswith(".py"):
        return settings
    source = located(settings, root)
    kept = f"models/pools/{safe_name(Path(source.rule_source or '').stem)}-{source_key(source)}.py"
    with replacing(root / kept) as draft:
        shutil.copyfile(source.rule_source or "", draft)
    return settings.model_copy(update={"rule_source": kept})


def _fit_in_view(run: Run, refit: Refit) -> dict[str, Any]:
    """Make the first fit in this process, where it can show its progress."""
    from foldcast.pools.fitting import fit_to_file

    path = run.workspace.root / fit_file(refit.key)
    if not fit_facts(path):
        with progress("Training", refit.settings.training.iterations + 1) as advance:
            fit_to_file(refit, path, checkpoint(run, refit.key), advance)
    return fit_facts(path) or {}


def _trainers(settings: PoolSettings) -> dict[str, PoolSettings]:
    others = {name: settings.override(changes) for name, changes in settings.walk_forward.against.items()}
    return {settings.rule: settings} | others


def _walk(run: Run, settings: PoolSettings, prices: Prices) -> dict[str, list[Any]]:
    from foldcast.pools.walk_forward import boundaries, walk_forward

    trainers, end = _trainers(settings), min(settings.test_end or settings.end or prices.end, prices.end)
    cuts = boundaries(max(settings.start or prices.start, prices.start), end, settings.walk_forward.cycles)
    updates = sum(trainer.training.iterations + 1 for trainer in trainers.values()) * settings.walk_forward.cycles
    with progress("Walking forward", updates) as advance:
        resume = partial(checkpoint, run)
        return {name: list(walk_forward(trainer, prices, cuts, resume, advance)) for name, trainer in trainers.items()}


def _record_cycles(run: Run, name: str, settings: PoolSettings, walked: dict[str, list[Any]]) -> None:
    rows, tried = [], []
    for number, (trainer, cycles) in enumerate(walked.items()):
        for index, cycle in enumerate(cycles, 1):
            dates = {key: getattr(cycle, key) for key in ("train_start", "test_start", "test_end")}
            rows.append({"trainer": trainer, "cycle": index} | dates | cycle.figures)
            trial = _trial(
                number, _trainers(settings)[trainer], cycle.test_start, cycle.score, cycle.seconds, cycle.days
            )
            trial.family, trial.metrics = trainer, cycle.figures
            tried.append((Fold(train_end=cycle.test_start, **dates), trial))
    if rows:
        records.record_cycles(run.store, name, rows)
        records.record_manual(run.store, f"walk-forward/{name}", settings, tried)


def _trial(
    number: int, settings: PoolSettings, through: datetime, score: float, seconds: float, days: pl.DataFrame
) -> Trial:
    params = settings.model_dump(mode="json", exclude_defaults=True, exclude={"walk_forward"})
    returns = dict(days.select(pl.col("day").cast(pl.String), "net_return").iter_rows())
    outcome: dict[str, Any] = {"state": "complete", "objective": score, "seconds": seconds, "returns": returns}
    return Trial(number, params, settings.training.seed, kind="manual", data_through=through, **outcome)
