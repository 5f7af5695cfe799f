"""The train stage: every version that is due, each from what was known at its cut-off."""

import json
import shutil
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path

import polars as pl
from prefect.futures import PrefectFuture, as_completed

from foldcast.errors import describe
from foldcast.files import replacing
from foldcast.flows.run import Run
from foldcast.flows.stage import stage
from foldcast.forecasters.canary import canary
from foldcast.forecasters.protocol import Fit, Member, TrainedMember, Training
from foldcast.forecasters.registry import build_members, canary_pair, recipe
from foldcast.forecasters.versions import Slot, Version, in_force, version_name
from foldcast.keys import digest, file_digest, seed
from foldcast.market.history import History
from foldcast.periods import refit_times
from foldcast.progress import progress
from foldcast.store.database import named_query
from foldcast.store.models import load_versions, record_trained
from foldcast.tasks.base import Job
from foldcast.tasks.train import train_version


@stage("train")
def train(run: Run) -> None:
    """Train each member's versions that are due. A stored version is trained again only when forced or damaged."""
    members = build_members(run.settings, run.workspace.root)
    Trainer(run, members, forced=run.forced).train(run.only_members or members)


class Trainer:
    """Versions of one member and class train in order, since each starts from the last; the rest run side by side."""

    def __init__(self, run: Run, members: dict[str, Member], *, forced: bool = False) -> None:
        self.run, self.forced = run, forced
        self.members = {name: member for name, member in members.items() if isinstance(member, TrainedMember)}
        self.recipes = {name: recipe(members, name, run.settings) for name in self.members}
        self.versions = {name: load_versions(run.store, name, self.recipes[name]) for name in self.members}
        self.stopped: set[tuple[str, str | None]] = set()
        self.settled: set[tuple[str, str | None, datetime]] = set()

    def train(self, names: Collection[str]) -> None:
        names = [name for name in self.members if name in names]
        self._settle_stored(names)
        running: dict[PrefectFuture, Slot] = {}
        with progress("Training", len(self._due(names))) as advance:
            while due := self._due(names):
                for slot in self._ready(due):
                    if slot not in running.values():
                        running[self._submit(slot)] = slot
                if not running:
                    return
                future = next(as_completed(list(running)))
                self._accept(running.pop(future), self.run.result(future))
                advance(1)

    def _settle_stored(self, names: list[str]) -> None:
        for version in (version for name in names for version in self.versions[name] if not self.forced):
            if version.is_intact(self.run.workspace.models):
                self.settled.add((version.model_name, version.asset_class, version.trained_through))
            else:
                self.run.notice("info", version.model_name, f"version {version.model_version} was damaged: rebuilding")

    def _due(self, names: list[str]) -> list[Slot]:
        slots = (slot for name in names for slot in self._slots(name))
        return [slot for slot in slots if (slot.model_name, slot.asset_class, slot.trained_through) not in self.settled]

    def _slots(self, name: str) -> Iterator[Slot]:
        member, start = self.members[name], self.run.settings.forecast.start
        for asset_class, end in self._newest_bars(member.per_class).items():
            causes = {time: "canary" for time in self._trips(member, asset_class) if start < time <= end}
            bases = self.versions.get(member.base_member or "", [])
            causes |= {base.trained_through: "base" for base in bases if base.promoted and base.trained_through <= end}
            causes |= dict.fromkeys(refit_times(start, end, member.refit), "schedule")
            limit = self._canary_limit if member.follows_canary else end
            yield from (Slot(name, asset_class, time, causes[time]) for time in sorted(causes) if time <= limit)

    def _ready(self, due: list[Slot]) -> list[Slot]:
        """The first due slot of each member and class, once its base has none as early."""
        first: dict[tuple[str, str | None], Slot] = {}
        for slot in due:
            first.setdefault((slot.model_name, slot.asset_class), slot)
        waits = {name: slot.trained_through for (name, _), slot in first.items()}
        return [
            slot
            for chain, slot in first.items()
            if chain not in self.stopped
            and ((base := self.members[slot.model_name].base_member) not in waits or slot.trained_through < waits[base])
        ]

    def _submit(self, slot: Slot) -> PrefectFuture:
        member, cutoff, models = self.members[slot.model_name], slot.trained_through, self.run.workspace.models
        history = self._history.at(cutoff).only(self._history.symbols(slot.asset_class))
        earlier = [version for version in self.versions[slot.model_name] if version.trained_through < cutoff]
        parents = [
            in_force(versions, slot.asset_class, cutoff)
            for versions in (earlier, self.versions.get(member.base_member or "", []))
        ]
        draw = seed(self.run.settings.forecast.seed, str(slot))
        training = Training(history, slot.asset_class, draw, *(parent and parent.folder(models) for parent in parents))
        data = [history.instruments, {symbol: history.bars(symbol) for symbol in history.instruments}]
        releases = history.releases.filter(pl.col("ts") <= cutoff)
        key = digest(self.recipes[slot.model_name], draw, data, releases, [p and p.checksum for p in parents])
        job = Job(str(slot), key, {"member": member, "training": training})
        damaged = _is_damaged(self.run.workspace.cache / train_version.name / key)
        return self.run.submit(train_version, job, refresh=self.forced or damaged)

    def _accept(self, slot: Slot, outcome: Path | BaseException) -> None:
        name = slot.model_name
        if isinstance(outcome, BaseException):
            self.stopped.add((name, slot.asset_class))
            return self.run.notice("failed", name, f"training {slot} failed: {describe(outcome)}")
        self.settled.add((name, slot.asset_class, slot.trained_through))
        result = json.loads((outcome / "result.json").read_text(encoding="utf-8"))
        if "unavailable" in result:
            return self.run.notice("missing", name, result["unavailable"])
        fit, checksum = Fit(**result["fit"]), result["checksum"]
        label = version_name(slot, digest(checksum, self.recipes[name]))
        version = Version(name, label, slot.asset_class, slot.trained_through, fit.promoted, checksum)
        with replacing(version.folder(self.run.workspace.models)) as draft:
            shutil.copytree(outcome / "weights", draft)
        record_trained(self.run.store, version, slot.cause, self.recipes[name], fit)
        self.versions[name] = load_versions(self.run.store, name, self.recipes[name])
        return None

    def _newest_bars(self, per_class: bool) -> dict[str | None, datetime]:
        """The last close in each class, or in any. No version is due after it."""
        return self._last_closes if per_class else {None: end for end in sorted(self._last_closes.values())[-1:]}

    def _trips(self, member: TrainedMember, asset_class: str | None) -> list[datetime]:
        if not member.follows_canary or self._canary_rows.is_empty():
            return []
        return [time for tripped, time in self._canary_trips if asset_class in (None, tripped)]

    @cached_property
    def _history(self) -> History:
        return self.run.history()

    @cached_property
    def _last_closes(self) -> dict[str | None, datetime]:
        newest = dict(self.run.store.query("SELECT symbol, max(closed_at) FROM bars GROUP BY 1 ORDER BY 2").iter_rows())
        listed = self.run.settings.symbols
        return {
            listed[name].asset_class: end for name, end in newest.items() if name in listed and listed[name].forecast
        }

    @cached_property
    def _canary_rows(self) -> pl.DataFrame:
        return self.run.store.query(named_query("canary_rows"), pair=canary_pair(self.run.settings))

    @cached_property
    def _canary_trips(self) -> list[tuple[str, datetime]]:
        trips = canary(self._canary_rows, self.run.settings.canary).filter("tripped")
        return trips.filter(pl.col("ts") <= self._canary_limit - timedelta(days=1)).select("asset_class", "ts").rows()

    @cached_property
    def _canary_limit(self) -> datetime:
        """A version waits until the canary is known for the days before it: a trip may come first."""
        if not (pair := canary_pair(self.run.settings)):
            return self.run.as_of
        newest = self._canary_rows.group_by("model_name").agg(pl.col("origin_ts").max())["origin_ts"].to_list()
        return min(newest) + timedelta(days=1) if len(newest) == len(pair) else self.run.settings.forecast.start


def _is_damaged(cached: Path) -> bool:
    try:
        checksum = json.loads((cached / "result.json").read_text(encoding="utf-8")).get("checksum")
        return checksum not in (None, file_digest(cached / "weights"))
    except (OSError, ValueError):
        return True
