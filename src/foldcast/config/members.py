"""Settings of the foundation models."""

from foldcast.config.base import Section


class KronosSettings(Section):
    """The [kronos] table."""


class ChronosSettings(Section):
    """The [chronos] table."""


class CanarySettings(Section):
    """The [canary] table."""
