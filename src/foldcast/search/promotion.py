"""Settings through time: the declared ones, changed by each promoted winner from the moment it came into force."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeVar

from pydantic import BaseModel

from foldcast.config.base import validate
from foldcast.errors import ConfigError
from foldcast.search.trial import Params

S = TypeVar("S", bound=BaseModel)


def stack_study(asset_class: str, horizon: str) -> str:
    """The ledger's name for one cell of the stack's study."""
    return f"stack/{asset_class}/{horizon}"


def pool_study(pool: str) -> str:
    return f"pool/{pool}"


@dataclass(frozen=True)
class Promotions:
    """A study's changes, oldest first. Empty parameters bring back the declared settings."""

    changes: tuple[tuple[datetime, Params], ...] = ()

    def at(self, instant: datetime) -> Params:
        return next((params for start, params in reversed(self.changes) if start <= instant), {})


def with_params(settings: S, params: Params) -> S:
    """`settings` with each dotted key of `params`, such as `trading.threshold`, set and checked."""
    if not params:
        return settings
    values = settings.model_dump(exclude_unset=True)
    for key, value in params.items():
        *tables, name = key.split(".")
        table: Any = values
        for part in tables:
            table = table.setdefault(part, {})
            if not isinstance(table, dict):
                raise ConfigError(f"the searched setting '{key}' does not exist: '{part}' is not a table")
        table[name] = value
    return validate(type(settings), values, "a searched setting")


def upcoming(past: Promotions, wanted: Promotions, used_through: datetime | None) -> Promotions:
    """The changes to make after `used_through`, so that `past` turns into `wanted` and no used setting changes."""
    due = list(wanted.changes)
    current: Params = {}
    if used_through is not None:
        soonest, current = used_through + timedelta(microseconds=1), past.at(used_through)
        due = [(soonest, wanted.at(soonest)), *(change for change in due if change[0] > soonest)]
    before = [current, *(params for _, params in due)]
    return Promotions(tuple(change for change, last in zip(due, before, strict=False) if change[1] != last))
