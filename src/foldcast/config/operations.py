"""Settings of runs and of the server."""

from foldcast.config.base import Section


class ServeSettings(Section):
    """The [serve] table."""


class NotifySettings(Section):
    """The [notify] table."""


class RunSettings(Section):
    """The [run] table."""

    workers: int | None = None
    lock_wait_hours: float = 12
    live_hours: float = 6
