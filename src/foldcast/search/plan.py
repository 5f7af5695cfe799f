"""A declared study as of one instant: which blocks are due, and the keys that say whether they are done."""

from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from foldcast.config.search import EvaluationSettings, Space, StudySettings
from foldcast.errors import ConfigError
from foldcast.keys import code_digest, digest
from foldcast.search.folds import Fold, Nesting
from foldcast.search.promotion import with_params
from foldcast.search.subject import Subject
from foldcast.search.trial import Params

MARKET_BREAK = timedelta(days=7)  # a series silent for longer has ended, and gets no more blocks


@dataclass(frozen=True)
class Block:
    """An outer block that can be searched for. `tested` is the part that may be scored, once there is one."""

    fold: Fold
    key: str
    released: datetime  # when the data behind its search left the reserve
    tested: Fold | None
    score_key: str


@dataclass(frozen=True)
class Plan:
    """One study in the ledger: a cell of the stack, or a pool."""

    name: str
    study: StudySettings
    evaluation: EvaluationSettings
    inputs: dict[str, Any]  # all else that a researcher chooses: members, symbols, costs
    code: str
    span: tuple[datetime, datetime] | None  # of the data
    known_by: Callable[[datetime], str]  # a key for all that was known by a midnight
    subject: Callable[[datetime], Subject]  # loads what was known by an instant
    check: Callable[[Params], None]  # refuses settings that the subject does not take
    used_through: datetime | None  # the tuned stage's newest row, which no promotion may precede
    cell: tuple[str, str] | None = None

    @cached_property
    def declaration(self) -> dict[str, Any]:
        cuts = self.evaluation.model_dump(include={"reserve_days", "block", "embargo_days"})
        return {"study": self.study.model_dump(mode="json", exclude_none=True), "evaluation": cuts, **self.inputs}

    @property
    def nesting(self) -> Nesting:
        assert self.span is not None
        return Nesting.of(self.span[0], self.evaluation, self.study)

    @property
    def reserve(self) -> timedelta:
        return timedelta(days=self.evaluation.reserve_days)

    def blocks(self, reserve_start: datetime, opened: datetime | None) -> list[Block]:
        """A block is scored when it has wholly left the reserve, or as far as the reserve was `opened`."""
        if self.span is None:
            return []
        folds = self.nesting.outer(min(reserve_start, self.span[1] + MARKET_BREAK))
        return [self._block(fold, _tested(fold, reserve_start, opened)) for fold in folds]

    def _block(self, fold: Fold, tested: Fold | None) -> Block:
        code = (self.code, code_digest("search"))
        key = digest(self.name, self.declaration, code, asdict(fold), self.known_by(fold.train_end))
        score_key = digest(key, tested.test_end, self.known_by(tested.test_end)) if tested else ""
        return Block(fold, key, fold.test_start + self.reserve, tested, score_key)


def _tested(fold: Fold, reserve_start: datetime, opened: datetime | None) -> Fold | None:
    if fold.test_end <= reserve_start:
        return fold
    end = opened and opened.replace(hour=0, minute=0, second=0, microsecond=0)
    return replace(fold, test_end=end) if end and end > fold.test_start else None


def chosen(settings: BaseModel) -> Any:
    """What a user changed. A release that adds a setting then makes no new revision."""
    return settings.model_dump(mode="json", exclude_defaults=True)


def with_space(study: StudySettings, default: Space, declared: BaseModel) -> StudySettings:
    """Without a space of its own, a study searches the default one, less the settings fixed in `declared`."""
    if study.space is not None:
        return study
    return study.model_copy(
        update={"space": {key: item for key, item in default.items() if not _is_set(declared, key)}}
    )


def _is_set(settings: Any, key: str) -> bool:
    table, _, rest = key.partition(".")
    return table in settings.model_fields_set and (not rest or _is_set(getattr(settings, table), rest))


def checker(name: str, declared: BaseModel, searchable: Collection[str]) -> Callable[[Params], None]:
    def check(params: Params) -> None:
        if unknown := [key for key in params if key not in searchable]:
            raise ConfigError(f"studies.{name} cannot search '{unknown[0]}': choose from {', '.join(searchable)}")
        try:
            with_params(declared, params)
        except ConfigError as error:
            raise ConfigError(f"studies.{name}: {error}") from None

    return check


def check_space(study: StudySettings, check: Callable[[Params], None]) -> None:
    """Try every listed value and both ends of every range, so that a mistake costs no search."""
    for space in study.spaces.values():
        ends = {key: item.values or (item.low, item.high) for key, item in space.items()}
        for key, values in ends.items():
            for value in values:
                check({other: choices[0] for other, choices in ends.items()} | {key: value})
