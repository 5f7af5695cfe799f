"""Settings of the pools."""

from foldcast.config.base import Section


class PoolSettings(Section):
    """The [pools.NAME] table."""
