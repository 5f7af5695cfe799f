"""The forecast stage: each member's forecasts that are missing or out of date."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from foldcast.errors import DataError, ModelError, describe
from foldcast.flows.run import Run
from foldcast.flows.stage import stage
from foldcast.flows.train import Trainer
from foldcast.forecasters.plan import Batch, SymbolPlan
from foldcast.forecasters.protocol import Member, TrainedMember
from foldcast.forecasters.registry import build_members, recipe
from foldcast.forecasters.versions import Version, in_force
from foldcast.keys import code_digest, digest, seed
from foldcast.store.models import load_versions, record_pretrained
from foldcast.store.revisions import append_predictions
from foldcast.tasks.base import Job
from foldcast.tasks.forecast import forecast_batch

log = logging.getLogger(__name__)
CODE = ("forecasters/plan.py", "forecasters/inference.py", "market/history.py", "market/origins.py")


@stage("forecast")
def forecast(run: Run) -> None:
    """Forecast every origin that has no current forecast, with the version that was in force then."""
    members = build_members(run.settings, run.workspace.root)
    if run.unchanged(*_inputs(run, members)):
        return
    plans = _plans(run)
    names = [name for name in members if not run.only_members or name in run.only_members]
    followers = [name for name in names if getattr(members[name], "follows_canary", False)]
    _forecast(run, plans, members, [name for name in names if name not in followers])
    if followers:  # their fine-tunes wait on the canary, which the forecasts above have just moved
        Trainer(run, members).train(followers)
        _forecast(run, plans, members, followers)
    run.remember(*_inputs(run, members))


def _inputs(run: Run, members: dict[str, Member]) -> list[Any]:
    recipes = [recipe(members, name, run.settings) for name in members]
    stored = run.store.fingerprint("bars", "releases", "models")
    return [stored, recipes, run.settings.forecast, run.settings.symbols, run.settings.canary, code_digest(*CODE)]


def _plans(run: Run) -> dict[str, SymbolPlan]:
    history, start = run.history(), run.settings.forecast.start
    started = [name for name in run.symbols if (history.bars(name)["closed_at"] >= start).any()]
    if not started:
        raise DataError(f"no bar has closed since forecast.start ({start:%Y-%m-%d}): set it earlier, or add bars")
    for symbol in sorted(set(run.symbols) - set(started)):
        run.notice("missing", symbol, f"it has no bars since forecast.start ({start:%Y-%m-%d})")
    plans = {symbol: SymbolPlan(history, symbol, run.settings.forecast) for symbol in started}
    return plans


@dataclass(frozen=True)
class Work:
    job: Job
    batch: Batch
    model_version: str
    share: float  # how far through its member's work this is


def _forecast(run: Run, plans: dict[str, SymbolPlan], members: dict[str, Member], names: list[str]) -> None:
    # Members advance together, so the time left is known from the first tasks.
    work = sorted((item for name in names for item in _work(run, plans, members, name)), key=lambda item: item.share)
    if not work:
        return
    log.info("Forecasting %s windows with %s", f"{sum(w.batch.origins.height for w in work):,}", ", ".join(names))
    results: dict[str, list[pl.DataFrame]] = {}
    failed: set[str] = set()
    for index, outcome in run.completed(forecast_batch, [item.job for item in work], "Forecasting"):
        batch = work[index].batch
        if isinstance(outcome, BaseException):
            if batch.name not in failed:
                run.notice("failed", batch.name, f"no forecast for {batch.symbol}: {describe(outcome)}")
            failed.add(batch.name)
        elif (reason := outcome / "unavailable.txt").exists():
            run.notice("missing", batch.name, reason.read_text(encoding="utf-8"))
        else:
            results.setdefault(batch.symbol, []).append(_rows(outcome, work[index], members[batch.name]))
    if results:
        rows = pl.concat(_with_targets(run, plans[symbol], pl.concat(parts)) for symbol, parts in results.items())
        append_predictions(run.store, rows.sort("origin_ts", "symbol", "model_name", "horizon"))


def _work(run: Run, plans: dict[str, SymbolPlan], members: dict[str, Member], name: str) -> list[Work]:
    member, key = members[name], recipe(members, name, run.settings)
    versions = load_versions(run.store, name, key) if isinstance(member, TrainedMember) else None
    untrained = f"{member.version}-{key[:8]}"
    stored = run.store.query(
        "SELECT DISTINCT symbol, origin_ts, input_key, mode FROM ml_predictions WHERE model_name = $name", name=name
    ).partition_by("symbol", as_dict=True)
    batches = []
    for symbol, plan in plans.items():
        for version, origins in _by_version(run, plan, member, name, versions):
            label = version.model_version if version else untrained
            origins = origins.with_columns(input_key=pl.col("data_key").hash(seed(key, label, code_digest(*CODE))))
            if not run.forced and (symbol,) in stored:
                origins = _without(origins, stored[symbol,])
            batches += [
                (_batch(run, plan, member, name, part), version, label) for part in origins.iter_slices(member.batch)
            ]
    if batches and versions is None:
        record_pretrained(run.store, name, untrained, member.trained_through, key)
    batches.sort(key=lambda item: item[2])  # a version's batches run together, while it is loaded
    try:
        weights = {version: _weights(run, version) for version in {version for _, version, _ in batches}}
    except ModelError as error:
        run.notice("failed", name, str(error))
        return []
    work = []
    for index, (batch, version, label) in enumerate(batches):
        inputs = {"member": member, "weights": weights[version], "model_key": digest(key, label), "batch": batch}
        title = f"{name} {batch.symbol} {batch.origins['origin_ts'][0]:%Y-%m-%d}"
        job = Job(title, digest(batch.symbol, batch.origins["input_key"].to_numpy()), inputs)
        work.append(Work(job, batch, label, index / len(batches)))
    return work


def _by_version(
    run: Run, plan: SymbolPlan, member: Member, name: str, versions: list[Version] | None
) -> Iterator[tuple[Version | None, pl.DataFrame]]:
    """The origins that the member can forecast, split by the version in force."""
    origins, asset_class = plan.wanted(member), plan.instrument.asset_class
    if origins.is_empty():
        run.notice("missing", plan.symbol, f"too little history: {name} needs {member.min_bars} bars")
    elif versions is None:
        yield None, origins
    elif not in_force(versions, asset_class, run.as_of):
        run.notice("missing", name, f"it has no trained version for {asset_class}: see the train stage")
    else:
        changes = sorted({time for item in versions for time in (item.trained_through, item.rolled_back_at) if time})
        ends = [*origins["origin_ts"].search_sorted(pl.Series(changes), "left"), origins.height]
        for time, first, last in zip(changes, ends, ends[1:], strict=False):
            if first < last and (version := in_force(versions, asset_class, time)):
                yield version, origins[first:last]


def _without(origins: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """Drop the origins whose stored forecast is current, or is live and so stands whatever has changed."""
    live = stored.filter(mode="live")["origin_ts"]
    return origins.filter(
        ~pl.col("input_key").is_in(stored["input_key"].implode()), ~pl.col("origin_ts").is_in(live.implode())
    )


def _batch(run: Run, plan: SymbolPlan, member: Member, name: str, origins: pl.DataFrame) -> Batch:
    history = plan.history.at(origins["origin_ts"][-1]).only([plan.symbol])
    return Batch(name, plan.symbol, history, plan.slots, origins, run.settings.forecast.seed)


def _weights(run: Run, version: Version | None) -> Path | None:
    if version and not version.is_intact(run.workspace.models):
        raise ModelError(f"version {version.model_version} is damaged: run the train stage to rebuild it")
    return version and version.folder(run.workspace.models)


def _rows(folder: Path, work: Work, member: Member) -> pl.DataFrame:
    in_sample = pl.col("origin_ts") < member.trained_through if member.trained_through else pl.lit(False)
    return pl.read_parquet(folder / "forecasts.parquet").with_columns(
        model_name=pl.lit(work.batch.name), model_version=pl.lit(work.model_version), in_sample=in_sample
    )


def _with_targets(run: Run, plan: SymbolPlan, rows: pl.DataFrame) -> pl.DataFrame:
    return rows.join(plan.targets.with_columns(run.mode()), on=["origin_ts", "horizon"])
