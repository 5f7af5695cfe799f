"""What is forecast, and by which members."""

from typing import Any

from pydantic import Field, PositiveInt

from foldcast.config.base import AssetClass, Instant, Section

BASELINE = "random-walk"
ENSEMBLE = "ensemble"


class CustomMember(Section):
    """A user's own class: `path` is `file.py:Class`, relative to the workspace, or `package.module:Class`."""

    path: str = Field(pattern=r".+:\w+$")
    options: dict[str, Any] = {}


class ForecastSettings(Section):
    """The [forecast] table."""

    start: Instant
    members: tuple[str, ...] = Field(("kronos-base", "kronos-event", "chronos-2", "volatility"), min_length=1)
    custom: dict[str, CustomMember] = {}
    # Grid spacing of hourly series, in hours. Sharing no factor with 24 and 7, it visits every hour of the week.
    spacing_hours: dict[AssetClass, PositiveInt] = {}
    spacing_days: PositiveInt = 1
    seed: int = 0

    def spacing(self, asset_class: AssetClass, timeframe: str) -> int:
        """Bars of calendar time between two origins of the grid."""
        if timeframe == "1d":
            return self.spacing_days
        return self.spacing_hours.get(asset_class, 5 if asset_class == "equity" else 17)

    @property
    def stacked(self) -> tuple[str, ...]:
        """The members that the stack blends: those listed, then the user's own."""
        return tuple(dict.fromkeys([*self.members, *self.custom]))
