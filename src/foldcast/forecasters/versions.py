"""A trained member's versions, and which one was in force at any time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import polars as pl

from foldcast.files import safe_name
from foldcast.keys import file_digest


@dataclass(frozen=True)
class Slot:
    """A version that should exist."""

    model_name: str
    asset_class: str | None
    trained_through: datetime
    cause: str = field(default="schedule", compare=False)

    @property
    def chain(self) -> tuple[str, str | None]:
        return self.model_name, self.asset_class

    def __str__(self) -> str:
        return " ".join(filter(None, [self.model_name, self.asset_class, f"{self.trained_through:%Y-%m-%d}"]))


@dataclass(frozen=True)
class Version:
    """A version trained here."""

    model_name: str
    model_version: str
    asset_class: str | None
    trained_through: datetime
    promoted: bool
    checksum: str
    rolled_back_at: datetime | None = None

    @property
    def slot(self) -> Slot:
        return Slot(self.model_name, self.asset_class, self.trained_through)

    def folder(self, models: Path) -> Path:
        return models / safe_name(self.model_name) / self.model_version

    def is_intact(self, models: Path) -> bool:
        return self.folder(models).is_dir() and file_digest(self.folder(models)) == self.checksum


def version_name(slot: Slot, checksum: str) -> str:
    return "-".join(filter(None, [slot.asset_class, f"{slot.trained_through:%Y%m%d}", checksum[:8]]))


def in_force(versions: Sequence[Version], asset_class: str | None, instant: datetime) -> Version | None:
    """The newest version that had been trained and promoted, and not rolled back, by `instant`."""
    usable = (
        version
        for version in versions
        if version.promoted
        and version.asset_class in (None, asset_class)
        and version.trained_through <= instant
        and (version.rolled_back_at is None or instant < version.rolled_back_at)
    )
    return max(usable, key=lambda version: version.trained_through, default=None)


def split_by_version(
    origins: pl.DataFrame, versions: Sequence[Version], asset_class: str
) -> Iterator[tuple[Version, pl.DataFrame]]:
    """Runs of `origins`, which are in order, each with the version in force. Origins with none are left out."""
    changes = sorted({time for item in versions for time in (item.trained_through, item.rolled_back_at) if time})
    edges = [*(origins["origin_ts"].search_sorted(time, "left") for time in changes), origins.height]
    for time, first, last in zip(changes, edges, edges[1:], strict=False):
        if first < last and (version := in_force(versions, asset_class, time)):
            yield version, origins[first:last]
