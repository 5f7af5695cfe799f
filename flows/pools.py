"""The pools stage: refit each pool on its schedule, and extend its weights to the newest bar."""

import shutil
from pathlib import Path
from typing import Any

import polars as pl

from foldcast.config.pools import DAY, PoolSettings
from foldcast.errors import DataError, FoldcastError, describe
from foldcast.files import replacing
from foldcast.flows.evaluate import tune
from foldcast.flows.run import Run
from foldcast.flows.stage import stage
from foldcast.keys import digest
from foldcast.pools.files import fit_facts, fit_file, load_params
from foldcast.pools.prices import Prices, round_up
from foldcast.pools.schedule import Refit, first_live, refit_ends, settings_key
from foldcast.search.promotion import pool_study, with_params
from foldcast.store.pool_records import record_track
from foldcast.store.pools import declared, load_prices
from foldcast.store.promotions import promoted
from foldcast.tasks.base import Job
from foldcast.tasks.pools import fit_pool, replay_pool

LONG_WEEKEND = 5 * DAY


@stage("pools")
def pools(run: Run) -> None:
    """Train the pools that are due, and store their target weights."""
    tune(run, "pools")
    chosen = declared(run.store, run.settings)
    plans = {name: plan for name, pool in chosen.items() if (plan := _plan(run, name, pool))}
    keys = {name: [prices.key, *(refit.key for refit in refits)] for name, (prices, refits) in plans.items()}
    if run.unchanged(keys, {name: settings_key(pool) for name, pool in chosen.items()}, run.notices):
        return
    for name, (prices, refits) in plans.items():
        try:
            record_track(run.store, name, *track(run, name, prices, refits))
        except FoldcastError as error:
            _complain(run, name, error)


def _plan(run: Run, name: str, pool: PoolSettings) -> tuple[Prices, list[Refit]] | None:
    try:
        return plan(run, name, pool)
    except FoldcastError as error:
        _complain(run, name, error)
        return None


def _complain(run: Run, name: str, error: BaseException) -> None:
    run.notice("missing" if isinstance(error, DataError) else "failed", f"pool {name}", describe(error))


def plan(run: Run, name: str, pool: PoolSettings) -> tuple[Prices, list[Refit]]:
    """The pool's prices, and every fit that is due on them, each with the settings promoted by its time."""
    prices = load_prices(run.store, pool, run.settings.symbols, run.as_of)
    _report_gaps(run, name, prices)
    first, promotions = first_live(pool, prices, run.settings.forecast.start), promoted(run.store, pool_study(name))
    if (opening := round_up(first, pool.chunk_minutes)) > prices.end:
        raise DataError(
            f"its first weights need prices through {opening:%Y-%m-%d}, and they end on {prices.end:%Y-%m-%d}"
        )
    refits = [
        Refit.through(with_params(pool, promotions.at(end)), prices, end) for end in refit_ends(pool, prices, first)
    ]
    if pool.start:
        refits[0] = Refit.of(pool, prices, pool.start, first)
    _report_limits(run, name, pool, prices)
    return prices, refits


def _report_limits(run: Run, name: str, pool: PoolSettings, prices: Prices) -> None:
    costs = pool.costs
    if (
        (costs.fees or costs.gas_cost or costs.arb_fees)
        and "lvr" not in pool.hooks
        and prices.minutes > costs.arb_minutes
    ):
        overstated = "which overstates what moving weights loses: shorter bars come closer"
        run.notice("info", f"pool {name}", f"with costs, arbitrage comes once a bar of {pool.bar}, {overstated}")
    if prices.forecasts is not None and pool.base_rule == "forecast" and not prices.forecasts.any():
        run.notice(
            "missing", f"pool {name}", "no forecasts have been served for its symbols, so its weights stay equal"
        )


def _report_gaps(run: Run, name: str, prices: Prices) -> None:
    """Nights, weekends and holidays are not gaps, in a market that has them."""
    found: dict[str, list[str]] = {}
    for (symbol,), gaps in prices.gaps().group_by("symbol", maintain_order=True):
        instrument = run.settings.symbols.get(symbol)
        usual = LONG_WEEKEND if instrument and instrument.calendar != "24/7" else 0
        if (gaps := gaps.filter(pl.col("minutes") > usual).sort("minutes", "since")).height:
            _, since, minutes = gaps.row(-1)
            longest = f"the longest for {minutes / 60:.3g} h after {since:%Y-%m-%d %H:%M}"
            found.setdefault(f"{gaps.height} gap(s), {longest}", []).append(symbol)
    for gap, symbols in found.items():
        run.notice("info", f"pool {name}", f"the last close of {', '.join(symbols)} is carried over {gap}")


def track(run: Run, name: str, prices: Prices, refits: list[Refit]) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The pool's fits, weights and days. A span too short for the objective is passed over."""
    root, refits = run.workspace.root, _fitted(run, name, refits)
    legs = [(refit.end, refit.settings, load_params(root / fit_file(refit.key))) for refit in refits]
    job = Job(name, digest(prices.key, [refit.key for refit in refits]), {"legs": legs, "prices": prices})
    (folder,) = run.compute(replay_pool, [job], f"Running pool {name}")
    fits = pl.DataFrame([_record(root, refit) for refit in refits])
    return fits, pl.read_parquet(folder / "weights.parquet"), pl.read_parquet(folder / "days.parquet")


def checkpoint(run: Run, key: str) -> Path:
    return run.workspace.cache / "pool_checkpoints" / f"{key}.safetensors"


def _fitted(run: Run, name: str, refits: list[Refit]) -> list[Refit]:
    """Make the fits that models/pools lacks, and return those that it then has."""
    paths = [run.workspace.root / fit_file(refit.key) for refit in refits]
    due = [(refit, path) for refit, path in zip(refits, paths, strict=True) if run.forced or not fit_facts(path)]
    jobs = [
        Job(f"{name} {refit.end:%Y-%m-%d}", path.stem, {"refit": refit, "checkpoint": checkpoint(run, path.stem)})
        for refit, path in due
    ]
    errors = []
    for index, result in run.completed(fit_pool, jobs, f"Training pool {name}") if jobs else ():
        if isinstance(result, BaseException):
            errors.append(result)
            continue
        with replacing(due[index][1]) as draft:
            shutil.copyfile(result / "fit.safetensors", draft)
    fitted = [refit for refit, path in zip(refits, paths, strict=True) if fit_facts(path)]
    for error in errors:
        if not (fitted and isinstance(error, DataError)):
            raise error
        _complain(run, name, error)
    return fitted


def _record(root: Path, refit: Refit) -> dict[str, Any]:
    file = fit_file(refit.key)
    facts = fit_facts(root / file) or {}
    spans = {"train_start": refit.start, "trained_through": refit.end, "file": file}
    named = {"rule": refit.settings.rule, "metric": refit.settings.training.selection_metric}
    return named | spans | {key: facts[key] for key in ("updates", "score")}
