"""Where bars and releases come from."""

from typing import Literal

from foldcast.config.base import AssetClass, Section


class Instrument(Section):
    """One entry of [symbols]."""

    asset_class: AssetClass
    calendar: str
    timeframe: Literal["1h", "1d"] = "1h"
    leader: Literal["btc", "spy", "dxy", "vix"] | None = None
    forecast: bool = True
    retired: bool = False


class DataSettings(Section):
    """The [data] table."""

    bars: str | None = None
    calendar: str | None = None
