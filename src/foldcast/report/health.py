"""The report's section on the bars and releases behind everything else."""

from datetime import datetime

import polars as pl

from foldcast.config.settings import Settings
from foldcast.report.blocks import Block, Section, Table, Text
from foldcast.store.database import Store
from foldcast.store.health import empty_channels, series_health

_DETAILS = {
    "Longest gaps": "SELECT * EXCLUDE (known_at) FROM gaps ORDER BY bars DESC, symbol, first_ts",
    "Rows set aside": "SELECT symbol, source, line, ts, reason FROM rejects ORDER BY ts DESC, symbol, line",
    "Splits and corrections": "FROM restatements ORDER BY known_at DESC, symbol",
}


def section(store: Store, settings: Settings, as_of: datetime) -> Section | None:
    series = series_health(store, settings, as_of)
    if series.is_empty():
        return None
    channels = empty_channels(store)
    blocks: list[Block] = [_summary(series), Table("Stored series", series, {"bars": ",d"}, folded=series.height > 12)]
    for caption, query in _DETAILS.items():
        if (rows := store.query(f"{query} LIMIT 50")).height:
            blocks.append(Table(caption, rows, folded=True))
    if channels:
        blocks.append(Text(f"The event member has no data for: {', '.join(channels)}."))
    return Section("Data", blocks, {"data_health": series, "empty_event_channels": channels})


def _summary(series: pl.DataFrame) -> Text:
    bars, missing, rejects = series.select(pl.col("bars", "missing", "rejects").sum()).row(0)
    text = (
        f"Bars stored: {bars:,}. Scheduled but missing, and never filled in: {missing:,}. Rows set aside: {rejects:,}."
    )
    behind = series.filter(pl.col("state").is_in(["stale", "empty"]))["symbol"].unique(maintain_order=True)
    return Text(f"{text} Not up to date: {', '.join(behind)}.", "warn") if len(behind) else Text(text)
