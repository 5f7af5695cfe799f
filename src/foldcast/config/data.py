"""Where bars and releases come from."""

from datetime import date
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from foldcast.config.base import AssetClass, Instant, Section

Leader = Literal["btc", "spy", "dxy", "vix"]
Role = Literal["ts", "time", "open", "high", "low", "close", "volume"]


class FileFormat(Section):
    """What a file cannot say for itself. A symbol's own entry overrides [data]."""

    timezone: str | None = None
    dayfirst: bool | None = None
    decimal: Literal[".", ","] | None = None
    stamp: Literal["open", "close"] | None = None
    columns: dict[Role, str | PositiveInt] | None = None


class Instrument(FileFormat):
    """One entry of [symbols]."""

    asset_class: AssetClass
    calendar: str
    timeframe: Literal["1h", "1d"] = "1h"
    source: str = "files"  # or "yahoo", or the ccxt name of an exchange
    ticker: str | None = None  # the source's name for it, where that differs
    files: str | None = None  # a pattern under [data] bars, where the files are not named after the symbol
    splits: dict[date, PositiveFloat] = {}  # new shares for each old one, for bars that are not adjusted
    leader: Leader | None = None
    forecast: bool = True
    retired: bool = False


class DataSettings(FileFormat):
    """The [data] table."""

    bars: str | None = None
    calendar: str | None = None
    calendar_timezone: str | None = None
    calendar_dayfirst: bool | None = None
    builtin_releases: bool = True
    history_start: Instant | None = None
    overlap_days: PositiveFloat = 5
    retry_seconds: Annotated[tuple[NonNegativeFloat, ...], Field(max_length=10)] = (2, 10, 60)
    stale_hours: NonNegativeFloat = 6
    exchanges: dict[str, dict[str, Any]] = {}

    def file_format(self, instrument: Instrument) -> FileFormat:
        keys = set(FileFormat.model_fields)
        return FileFormat(**self.model_dump(include=keys) | instrument.model_dump(include=keys, exclude_none=True))
