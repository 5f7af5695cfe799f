"""Settings of runs, of the server and of notifications."""

import os
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt

from foldcast.config.base import Section

Url = Annotated[str, Field(pattern=r"^https?://\S+$")]


def _known_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError):
        raise ValueError(f"'{name}' is not an IANA time zone such as America/New_York") from None


class RunSettings(Section):
    """The [run] table."""

    workers: PositiveInt | None = None
    dask: Annotated[str, Field(pattern=r"^(local|\w+://\S+)$")] | None = None  # `local`, or a scheduler's address
    lock_wait_hours: PositiveFloat = 12
    live_hours: PositiveFloat = 1  # a run that starts later than this after its as-of time is a replay
    cache_days: PositiveFloat = 45

    @property
    def cores(self) -> int:
        usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.workers or usable or 1


class ServeSettings(Section):
    """The [serve] table. Schedules are cron expressions; an empty one is off."""

    port: int = Field(4200, ge=1, le=65535)
    timezone: Annotated[str, AfterValidator(_known_zone)] = "UTC"
    nightly: str = "15 0 * * *"
    hourly: str = ""
    fine_tune: str = "0 6 1 * *"


class NotifySettings(Section):
    """The [notify] table."""

    webhook: Url | None = None  # receives a POST when a run fails or is stale
    heartbeat: Url | None = None  # receives a POST when a run ends well
