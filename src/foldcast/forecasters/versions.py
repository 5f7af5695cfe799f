"""Which versions of a member are due, and which one was in force at any time."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from foldcast.files import safe_name
from foldcast.keys import file_digest


@dataclass(frozen=True)
class Slot:
    """A version that should exist."""

    model_name: str
    asset_class: str | None
    trained_through: datetime
    cause: str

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
