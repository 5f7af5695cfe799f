"""Refit times, anchored in the calendar so that a later end never moves an earlier one."""

from datetime import datetime

import polars as pl

from foldcast.config.base import Period

_LENGTHS = {"week": "1w", "month": "1mo", "quarter": "1q", "year": "1y"}


def refit_times(start: datetime, end: datetime, every: Period) -> list[datetime]:
    """`start`, then the first instant of each later calendar period, up to `end`."""
    if end < start:
        return []
    if every == "never":
        return [start]
    length = _LENGTHS[every]
    first = pl.select(pl.lit(start).dt.truncate(length)).item()
    return [start, *(time for time in pl.datetime_range(first, end, length, eager=True) if time > start)]
