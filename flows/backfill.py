"""Drive inference: turn the forecasts that are missing into tasks, and store what comes back."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from foldcast.errors import DataError, describe
from foldcast.flows.run import Run
from foldcast.forecasters.plan import Batch, SymbolPlan, outstanding
from foldcast.forecasters.protocol import Member, TrainedMember
from foldcast.forecasters.registry import recipe
from foldcast.forecasters.versions import Version, in_force, split_by_version
from foldcast.keys import code_digest, digest, seed
from foldcast.store.models import load_versions, record_pretrained
from foldcast.store.revisions import append_predictions, stored_keys
from foldcast.tasks.base import Job
from foldcast.tasks.forecast import forecast_batch

log = logging.getLogger(__name__)
CODE = ("forecasters/plan.py", "forecasters/inference.py", "market/history.py", "market/origins.py")


@dataclass(frozen=True)
class Work:
    batch: Batch
    model_version: str
    version: Version | None  # None for a member that is not trained here


class Backfill:
    def __init__(self, run: Run, members: dict[str, Member]) -> None:
        self.run, self.members, self.plans = run, members, _plans(run)
        self.recipes = {name: recipe(members, name, run.settings) for name in members}

    def forecast(self, names: list[str]) -> None:
        """A member that fails on some batches keeps the rest, and holds up no other member."""
        work = _interleaved([self.work(name) for name in names])
        if not work:
            return
        log.info("Forecasting %s windows with %s", f"{sum(w.batch.origins.height for w in work):,}", ", ".join(names))
        results: dict[str, list[pl.DataFrame]] = {}
        for index, outcome in self.run.completed(forecast_batch, list(map(self._job, work)), "Forecasting"):
            if (rows := self._rows(work[index], outcome)) is not None:
                results.setdefault(work[index].batch.symbol, []).append(rows)
        if results:
            rows = pl.concat(self._with_targets(symbol, pl.concat(parts)) for symbol, parts in results.items())
            append_predictions(self.run.store, rows.sort("origin_ts", "symbol", "model_name", "horizon"))

    def work(self, name: str) -> list[Work]:
        """The batches that a member has yet to forecast."""
        member, key = self.members[name], self.recipes[name]
        versions = load_versions(self.run.store, name, key) if isinstance(member, TrainedMember) else None
        stored = {} if self.run.forced else stored_keys(self.run.store, name)
        work = []
        for symbol, plan in self.plans.items():
            for version, wanted in self._origins(name, plan, versions):
                label = version.model_version if version else f"{member.version}-{key[:8]}"
                origins = outstanding(wanted, seed(key, label, code_digest(*CODE)), stored.get(symbol))
                work += [Work(plan.batch(name, part), label, version) for part in origins.iter_slices(member.batch)]
        if work and versions is None:
            record_pretrained(self.run.store, name, work[0].model_version, member.trained_through, key)
        # A version's batches run together, while it is loaded.
        return sorted(work, key=lambda item: item.model_version) if self._all_intact(name, work) else []

    def _origins(
        self, name: str, plan: SymbolPlan, versions: list[Version] | None
    ) -> Iterator[tuple[Version | None, pl.DataFrame]]:
        member, asset_class = self.members[name], plan.instrument.asset_class
        if (wanted := plan.wanted(member)).is_empty():
            self.run.notice("missing", plan.symbol, f"too little history: {name} needs {member.min_bars} bars")
            return
        covered = pl.Series(np.asarray(member.covers(plan.history, plan.symbol, wanted["origin_ts"])))
        if not covered.all():
            self.run.notice("missing", name, member.uncovered)
        wanted = wanted.filter(covered)
        if versions is None:
            yield None, wanted
        elif in_force(versions, asset_class, self.run.as_of):
            yield from split_by_version(wanted, versions, asset_class)
        else:
            self.run.notice("missing", name, f"no forecasts for {asset_class}: the train stage made no version")

    def _all_intact(self, name: str, work: list[Work]) -> bool:
        needed = {item.version for item in work if item.version}
        damaged = sorted(
            version.model_version for version in needed if not version.is_intact(self.run.workspace.models)
        )
        if damaged:
            self.run.notice("failed", name, f"version {damaged[0]} is damaged: run the train stage to rebuild it")
        return not damaged

    def _job(self, work: Work) -> Job:
        batch = work.batch
        inputs = {
            "member": self.members[batch.name],
            "weights": work.version and work.version.folder(self.run.workspace.models),
            "model_key": digest(str(self.run.workspace.root), self.recipes[batch.name], work.model_version),
            "batch": batch,
        }
        title = f"{batch.name} {batch.symbol} {batch.origins['origin_ts'][0]:%Y-%m-%d}"
        return Job(title, digest(batch.symbol, batch.origins["input_key"].to_numpy()), inputs)

    def _rows(self, work: Work, outcome: Path | BaseException) -> pl.DataFrame | None:
        name = work.batch.name
        if isinstance(outcome, BaseException):
            if ("failed", name) not in {(notice.level, notice.subject) for notice in self.run.notices}:
                self.run.notice("failed", name, f"no forecast for {work.batch.symbol}: {describe(outcome)}")
            return None
        if (reason := outcome / "unavailable.txt").exists():
            self.run.notice("missing", name, reason.read_text(encoding="utf-8"))
            return None
        cutoff = self.members[name].trained_through
        return pl.read_parquet(outcome / "forecasts.parquet").with_columns(
            model_name=pl.lit(name),
            model_version=pl.lit(work.model_version),
            in_sample=pl.col("origin_ts") < cutoff if cutoff else False,
        )

    def _with_targets(self, symbol: str, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.join(self.plans[symbol].targets.with_columns(self.run.mode()), on=["origin_ts", "horizon"])


def _plans(run: Run) -> dict[str, SymbolPlan]:
    history, start = run.history(), run.settings.forecast.start
    started = [name for name in run.symbols if (history.bars(name)["closed_at"] >= start).any()]
    if not started:
        raise DataError(f"no bar has closed since forecast.start ({start:%Y-%m-%d}): set it earlier, or add bars")
    for symbol in sorted(set(run.symbols) - set(started)):
        run.notice("missing", symbol, f"it has no bars since forecast.start ({start:%Y-%m-%d})")
    return {symbol: SymbolPlan(history, symbol, run.settings.forecast) for symbol in started}


def _interleaved(members: list[list[Work]]) -> list[Work]:
    """All members advance at the same pace, so the first tasks already tell how long the rest will take."""
    paced = [(index / len(work), item) for work in members for index, item in enumerate(work)]
    return [item for _, item in sorted(paced, key=lambda pair: pair[0])]
