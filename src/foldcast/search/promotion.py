"""Settings through time: the declared ones, changed by each promoted winner from the moment it came into force."""

from dataclasses import dataclass
from datetime import datetime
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
