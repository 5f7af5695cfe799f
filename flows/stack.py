"""The stack stage."""

import json
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import polars as pl

from foldcast.flows.evaluate import tune
from foldcast.flows.run import Run
from foldcast.flows.stage import stage
from foldcast.keys import code_digest, digest
from foldcast.periods import refit_times
from foldcast.search.promotion import stack_study, with_params
from foldcast.stack.refit import CODE, Refit
from foldcast.stack.serving import Serving
from foldcast.stack.table import ROW, columns
from foldcast.store.promotions import promoted
from foldcast.store.serving import append_serving
from foldcast.store.stack import load_tables, stacked_members
from foldcast.tasks.base import Job
from foldcast.tasks.stack import fit_period, serve_forecasts

READS = ("(FROM ml_predictions WHERE model_name <> 'ensemble')", "labels", "(FROM promotions WHERE study ^@ 'stack/')")


@stage("stack")
def stack(run: Run) -> None:
    """Blend the members, choose what serves, calibrate it and take positions."""
    tune(run, "stack")
    settings = run.settings
    stored = run.store.fingerprint(*READS)
    if run.unchanged(stored, settings.stack, settings.trading, settings.forecast, settings.symbols, code_digest(*CODE)):
        return
    cells = [Cell(run, *key, table) for key, table in load_tables(run.store, settings, run.as_of).items()]
    if not cells:
        run.notice("missing", "stack", "there are no forecasts to stack: run the forecast stage first")
    folders = iter(run.compute(fit_period, [period.job for cell in cells for period in cell.periods], "Stacking"))
    fitted = [cell.gather([next(folders) for _ in cell.periods]) for cell in cells]
    jobs = [cell.serving_job(fit.ensemble) for cell, fit in zip(cells, fitted, strict=True)]
    served = run.compute(serve_forecasts, jobs, "Serving")
    with run.store.transaction():
        for cell, fit, folder in zip(cells, fitted, served, strict=True):
            append_serving(run.store, cell.serving(folder), fit.variants, fit.records, force=run.forced)
            cell.explain(fit)


@dataclass(frozen=True)
class Period:
    refit: Refit
    version: str
    job: Job

    def ensemble(self, folder: Path) -> pl.DataFrame:
        return pl.read_parquet(folder / "ensemble.parquet").with_columns(model_version=pl.lit(self.version))

    def record(self, folder: Path) -> dict[str, Any]:
        version = {"model_version": self.version, "trained_through": self.refit.start, "recipe": self.refit.recipe}
        return version | json.loads((folder / "fit.json").read_text())


@dataclass(frozen=True)
class Fitted:
    ensemble: pl.DataFrame
    variants: pl.DataFrame
    records: pl.DataFrame  # rows for `models`


class Cell:
    """One asset class and horizon."""

    def __init__(self, run: Run, asset_class: str, horizon: str, table: pl.DataFrame) -> None:
        self.run, self.asset_class, self.horizon, self.table = run, asset_class, horizon, table
        self.name, self.members = f"{asset_class} {horizon}", stacked_members(run.settings)
        self.periods = [self._period(refit) for refit in self._refits()]

    def gather(self, folders: list[Path]) -> Fitted:
        outputs = list(zip(self.periods, folders, strict=True))
        return Fitted(
            pl.concat(period.ensemble(folder) for period, folder in outputs),
            pl.concat(pl.read_parquet(folder / "variants.parquet") for folder in folders),
            pl.DataFrame([period.record(folder) | {"asset_class": self.asset_class} for period, folder in outputs]),
        )

    def serving_job(self, ensemble: pl.DataFrame) -> Job:
        table = self.table.join(ensemble, on=ROW, how="left").sort("origin_ts", "symbol")
        refits, settings = [period.refit for period in self.periods], self.run.settings.stack
        key = digest(table, [(refit.start, refit.recipe, refit.trading) for refit in refits], settings)
        return Job(self.name, key, {"table": table, "refits": refits, "settings": settings})

    def serving(self, folder: Path) -> Serving:
        served, trades, gate = (pl.read_parquet(folder / f"{name}.parquet") for name in Serving._fields)
        served = served.filter(pl.col("symbol").is_in(self.run.symbols)).with_columns(self.run.mode())
        return Serving(
            served, trades, gate.with_columns(asset_class=pl.lit(self.asset_class), horizon=pl.lit(self.horizon))
        )

    def explain(self, fitted: Fitted) -> None:
        """Say where today's stack had too little to go on."""
        if (note := fitted.records["reason"][-1]).startswith("equal"):
            self.run.notice("info", f"stack {self.name}", note)
        recent = self.periods[-1].refit.rows(self.table)
        for member in self.members:
            if absent := recent[columns(member)[1]].null_count():
                message = (
                    f"{member} lacks {absent} of the last {len(recent)} forecasts: the other members share its weight"
                )
                self.run.notice("missing", f"stack {self.name}", message)

    def _refits(self) -> list[Refit]:
        settings = self.run.settings
        changes = promoted(self.run.store, stack_study(self.asset_class, self.horizon))
        starts = refit_times(settings.forecast.start, self.run.as_of, settings.stack.refit)
        tuned = [with_params(settings, changes.at(start)) for start in starts]
        spans = zip(zip_longest(starts, starts[1:]), tuned, strict=True)
        return [Refit(start, end, self.members, chosen.stack, chosen.trading) for (start, end), chosen in spans]

    def _period(self, refit: Refit) -> Period:
        fit, rows = refit.fit_key(self.table), refit.unlabelled(self.table)
        inputs = {"past": refit.earlier(self.table), "rows": rows, "refit": refit}
        job = Job(f"{self.name} {refit.start:%Y-%m-%d}", digest(fit, rows), inputs)
        return Period(refit, f"{self.asset_class}-{self.horizon}-{refit.start:%Y%m%d}-{fit[:8]}", job)
