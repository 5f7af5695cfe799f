"""What every group of settings shares."""

from datetime import UTC, date, datetime, time
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic.functional_validators import AfterValidator

from foldcast.errors import ConfigError

AssetClass = Literal["crypto", "forex_commodity", "equity"]
Horizon = Literal["1h", "1d"]
Period = Literal["week", "month", "quarter", "year", "never"]


def utc(moment: datetime) -> datetime:
    """The same instant in UTC. A time without a zone is UTC, never the machine's."""
    return moment.replace(tzinfo=UTC) if moment.tzinfo is None else moment.astimezone(UTC)


def _midnight(value: Any) -> Any:
    return datetime.combine(value, time()) if type(value) is date else value


Instant = Annotated[datetime, BeforeValidator(_midnight), AfterValidator(utc)]


class Section(BaseModel):
    """Frozen settings that refuse unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)


S = TypeVar("S", bound=BaseModel)


def validate(model: type[S], values: Any, source: str) -> S:
    """Build `model` from `values`, or raise a ConfigError that names each bad key in `source`."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise ConfigError(f"{source}: " + "; ".join(map(_describe, error.errors()))) from None


def _describe(problem: Any) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return f"unknown key '{key}': correct or remove it"
    message = problem["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message
