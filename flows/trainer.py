"""Drive training: each version from what was known at its cut-off."""

import json
import shutil
from collections.abc import Collection
from datetime import datetime
from functools import cached_property
from pathlib import Path

import polars as pl
from prefect.futures import PrefectFuture, as_completed

from foldcast.errors import DataError, describe
from foldcast.files import replacing
from foldcast.flows.run import Run
from foldcast.forecasters import refits
from foldcast.forecasters.protocol import PLANNED_AHEAD, Fit, Member, TrainedMember, Training
from foldcast.forecasters.registry import canary_pair, recipe
from foldcast.forecasters.versions import Slot, Version, in_force, version_name
from foldcast.keys import digest, seed
from foldcast.market.history import History
from foldcast.progress import progress
from foldcast.store.database import named_query
from foldcast.store.history import last_closes
from foldcast.store.models import load_versions, record_trained
from foldcast.tasks.base import Job
from foldcast.tasks.train import train_version


class Trainer:
    """Versions that start from the one before train in order; the rest run side by side."""

    def __init__(self, run: Run, members: dict[str, Member], *, forced: bool = False) -> None:
        self.run, self.forced, self.folder = run, forced, run.workspace.models
        self.members = {name: member for name, member in members.items() if isinstance(member, TrainedMember)}
        self.recipes = {name: recipe(members, name, run.settings) for name in self.members}
        self.versions = {name: load_versions(run.store, name, self.recipes[name]) for name in self.members}
        self.settled: set[Slot] = set()
        self.unavailable: dict[str, str] = {}
        self.failed: set[tuple[str, str | None]] = set()

    def train(self, names: Collection[str]) -> None:
        names = [name for name in self.members if name in names]
        if not self.forced:
            self.settled = {version.slot for name in names for version in self.versions[name] if self._sound(version)}
        running: dict[PrefectFuture, Slot] = {}
        with progress("Training", len(self._due(names))) as advance:
            while (ready := self._ready(names)) or running:
                running |= {self._submit(slot): slot for slot in ready if slot not in running.values()}
                future = next(as_completed(list(running)))
                self._accept(running.pop(future), self.run.result(future))
                advance(1)
        for name, reason in self.unavailable.items():
            if not (self.versions[name] or self.members[name].optional):
                self.run.notice("failed", name, f"too little history for any version: {reason}")

    def _sound(self, version: Version) -> bool:
        if not (intact := version.is_intact(self.folder)):
            self.run.notice("info", version.model_name, f"version {version.model_version} was damaged: rebuilding it")
        return intact

    def _due(self, names: list[str]) -> list[Slot]:
        due: list[Slot] = []
        for name in names:
            member, start = self.members[name], self.run.settings.forecast.start
            trips = self._trips if member.follows_canary else None
            due += refits.slots(name, member, start, self._last_closes, self._bases(name), trips)
        return [slot for slot in due if slot not in self.settled]

    def _ready(self, names: list[str]) -> list[Slot]:
        return [slot for slot in refits.ready(self._due(names), self.members) if slot.chain not in self.failed]

    def _bases(self, name: str) -> list[Version]:
        return self.versions.get(self.members[name].base_member or "", [])

    def _submit(self, slot: Slot) -> PrefectFuture:
        name, cutoff = slot.model_name, slot.trained_through
        history = self._history.at(cutoff).only(self._history.symbols(slot.asset_class))
        own = self.versions[name] if self.members[name].warm_start else []
        earlier = [version for version in own if version.trained_through < cutoff]
        parents = [in_force(versions, slot.asset_class, cutoff) for versions in (earlier, self._bases(name))]
        folders = [parent.folder(self.folder) if parent else None for parent in parents]
        training = Training(history, slot.asset_class, seed(self.run.settings.forecast.seed, str(slot)), *folders)
        key = digest(
            self.recipes[name],
            training.seed,
            {symbol: [item, history.bars(symbol)] for symbol, item in history.instruments.items()},
            history.releases.filter(pl.col("ts") <= cutoff + PLANNED_AHEAD),
            [parent and parent.checksum for parent in parents],
        )
        job = Job(str(slot), key, {"member": self.members[name], "training": training})
        return self.run.submit(train_version, job, refresh=self.forced)

    def _accept(self, slot: Slot, outcome: Path | BaseException) -> None:
        if isinstance(outcome, BaseException):
            self.failed.add(slot.chain)
            self.run.notice("failed", slot.model_name, f"training {slot} failed: {describe(outcome)}")
            return
        self.settled.add(slot)
        result = json.loads((outcome / "result.json").read_text(encoding="utf-8"))
        if "unavailable" in result:
            self.unavailable[slot.model_name] = result["unavailable"]
            self.run.notice("missing", slot.model_name, result["unavailable"])
        else:
            self._keep(slot, outcome / "weights", result["checksum"], Fit(**result["fit"]))

    def _keep(self, slot: Slot, weights: Path, checksum: str, fit: Fit) -> None:
        name, key = slot.model_name, self.recipes[slot.model_name]
        label = version_name(slot, digest(checksum, key))
        version = Version(name, label, slot.asset_class, slot.trained_through, fit.promoted, checksum)
        with replacing(version.folder(self.folder)) as draft:
            shutil.copytree(weights, draft)
        record_trained(self.run.store, version, slot.cause, key, fit)
        self.versions[name] = load_versions(self.run.store, name, key)

    @cached_property
    def _history(self) -> History:
        return self.run.history()

    @cached_property
    def _last_closes(self) -> dict[str, datetime]:
        if not (closes := last_closes(self.run.store, self.run.settings.symbols)):
            raise DataError(
                "there are no bars to train on: run the ingest stage, with an as-of time after the first bar"
            )
        return closes

    @cached_property
    def _trips(self) -> refits.Trips | None:
        if not (pair := canary_pair(self.run.settings)):
            return None
        return refits.find_trips(self.run.store.query(named_query("canary_rows"), pair=pair), self.run.settings)
