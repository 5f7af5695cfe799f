"""Settings of the stack and of trading."""

from foldcast.config.base import Section


class VolatilitySettings(Section):
    """The [volatility] table."""


class StackSettings(Section):
    """The [stack] table."""


class TradingSettings(Section):
    """The [trading] table."""
