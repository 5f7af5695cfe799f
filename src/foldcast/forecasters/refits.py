"""When each trained member is due a new version: on its schedule, after its base, or when the canary trips."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from foldcast.config.settings import Settings
from foldcast.forecasters.canary import canary
from foldcast.forecasters.protocol import TrainedMember
from foldcast.forecasters.versions import Slot, Version
from foldcast.periods import refit_times

DAY = timedelta(days=1)


@dataclass(frozen=True)
class Trips:
    """The canary's trips by class. They are complete up to `known_through`."""

    times: list[tuple[str, datetime]]
    known_through: datetime


def find_trips(predictions: pl.DataFrame, settings: Settings) -> Trips:
    """From the forecasts of the canary's two members."""
    newest = predictions.group_by("model_name").agg(pl.col("origin_ts").max())["origin_ts"].to_list()
    if len(newest) < 2:
        return Trips([], settings.forecast.start - DAY)
    tripped = canary(predictions, settings.canary).filter("tripped", pl.col("ts") <= min(newest))
    return Trips(tripped.select("asset_class", "ts").rows(), min(newest))


def slots(
    name: str,
    member: TrainedMember,
    start: datetime,
    last_closes: dict[str, datetime],
    bases: Sequence[Version],
    trips: Trips | None,
) -> Iterator[Slot]:
    """The versions that should exist, oldest first within each class. None is due after the newest bar."""
    ends: dict[str | None, datetime] = {None: max(last_closes.values())}
    if member.per_class:
        ends = {asset_class: end for asset_class, end in last_closes.items()}  # noqa: C416
    for asset_class, end in ends.items():
        causes = {base.trained_through: "base" for base in bases if base.promoted}
        if trips:
            # A version starts from the one before it, so it waits until any earlier trip is known.
            end = min(end, trips.known_through + DAY)
            causes |= {time: "canary" for tripped, time in trips.times if asset_class in (None, tripped)}
        causes |= dict.fromkeys(refit_times(start, end, member.refit), "schedule")
        yield from (Slot(name, asset_class, time, causes[time]) for time in sorted(causes) if start <= time <= end)


def ready(due: Sequence[Slot], members: dict[str, TrainedMember]) -> list[Slot]:
    """The due slots that wait neither for the version they start from, nor for one of their base's."""
    first = {slot.chain: slot for slot in reversed(due)}

    def waits(slot: Slot) -> bool:
        member = members[slot.model_name]
        bases = (other for other in first.values() if other.model_name == member.base_member)
        is_later = member.warm_start and slot != first[slot.chain]
        return is_later or any(base.trained_through <= slot.trained_through for base in bases)

    return [slot for slot in due if not waits(slot)]
