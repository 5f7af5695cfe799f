"""The top of the report: did it run, what is stale, today's bands and yesterday's misses."""

from datetime import datetime, timedelta

import polars as pl

from foldcast.config.settings import Settings
from foldcast.forecasters.canary import canary
from foldcast.forecasters.registry import canary_pair
from foldcast.report.blocks import Block, Section, Table, Text
from foldcast.store.database import Store, named_query
from foldcast.store.runs import Notice, outcome_of

RECENT = timedelta(days=30)
LONG = 200  # rows beyond which a table starts folded
PRICE = dict.fromkeys(["last_close", "p10", "p50", "p90", "outcome"], ".6g")


def section(store: Store, settings: Settings, as_of: datetime) -> Section | None:
    if not settings.symbols:
        return None
    notices = store.query("SELECT level, stage, subject, message FROM notices ORDER BY ALL")
    outcome, message = outcome_of([Notice(*row) for row in notices.drop("stage").iter_rows()])
    bands = store.query(
        "SELECT latest_forecasts.*, asset_class FROM latest_forecasts JOIN instruments USING (symbol) "
        "WHERE forecast AND NOT retired ORDER BY expired, symbol, horizon DESC"
    )
    served = store.query(named_query("served_outcomes")).drop_nulls("outcome")
    blocks: list[Block] = [
        _status(outcome, message),
        *_missing(notices),
        *_restatements(store, as_of),
        *_canary(store, settings, as_of),
        Table(f"What the stages had to say ({notices.height})", notices, folded=outcome != "failed"),
        _bands("Today's bands: prices should end between p10 and p90 four times in five", bands.remove("expired")),
        _bands("Bands that had expired before this run", bands.filter("expired"), folded=True),
        *_misses(served, as_of),
        _coverage(served, as_of),
        _serving(bands),
        Table("Time taken by each stage", stages := _stages(store), {"seconds": ".1f"}, folded=True),
    ]
    data = {"outcome": outcome, "notices": notices, "served_forecasts": bands, "stages": stages}
    return Section("This morning", blocks, data)


def _status(outcome: str, message: str) -> Text:
    if outcome == "failed":
        return Text(f"The run failed. {message}", "bad")
    if outcome == "stale":
        return Text(f"The run finished, but there are {message}.", "warn")
    return Text("The run finished, and every series is current.", "good")


def _missing(notices: pl.DataFrame) -> list[Block]:
    subjects = notices.filter(level="missing")["subject"].unique().sort()
    return [Text(f"Incomplete, for the reasons listed below: {', '.join(subjects)}.", "warn")] if len(subjects) else []


def _restatements(store: Store, as_of: datetime) -> list[Block]:
    rows = store.query("FROM restatements WHERE known_at > $since ORDER BY symbol", since=as_of - timedelta(days=7))
    found = [f"{row['symbol']} ({row['kind']}, {row['bars']:,} bars)" for row in rows.iter_rows(named=True)]
    return [Text(f"Restated in the last week: {', '.join(found)}.", "warn")] if found else []


def _canary(store: Store, settings: Settings, as_of: datetime) -> list[Block]:
    rows = store.query(named_query("canary_rows"), pair=canary_pair(settings))
    if rows.is_empty() or (days := canary(rows, settings.canary).drop_nulls("threshold")).is_empty():
        return []
    trips = days.filter("tripped", pl.col("ts") > as_of - RECENT).sort("ts")
    if trips.is_empty():
        return [Text("The canary is quiet: Kronos and Chronos-2 have not drifted apart in the last 30 days.")]
    listed = ", ".join(f"{name} on {day:%Y-%m-%d}" for name, day in trips.select("asset_class", "ts").iter_rows())
    return [Text(f"The canary tripped for {listed}: Kronos and Chronos-2 drifted apart, so a refit was due.", "warn")]


def _bands(caption: str, bands: pl.DataFrame, folded: bool = False) -> Table:
    rows = bands.select(
        "symbol",
        "horizon",
        "last_close",
        "p10",
        "p50",
        "p90",
        width=(pl.col("p90") - pl.col("p10")) / pl.col("last_close"),
        until="target_ts",
        served_by="model_name",
        mode="mode",
    )
    return Table(caption, rows, PRICE | {"width": ".2%"}, folded or rows.height > LONG, expires="until")


def _misses(served: pl.DataFrame, as_of: datetime) -> list[Block]:
    due = served.filter(pl.col("target_ts") > as_of - timedelta(days=1))
    if due.is_empty():
        return [Text("No band came due in the last 24 hours.")]
    missed = due.remove("covered").select("symbol", "horizon", "target_ts", "p10", "p90", "outcome", "mode")
    caption = (
        f"Yesterday's misses: {missed.height} of the {due.height} bands that came due, against one in five expected"
    )
    return [Table(caption, missed.rename({"target_ts": "due"}), PRICE) if missed.height else Text(f"{caption}.")]


def _coverage(served: pl.DataFrame, as_of: datetime) -> Table:
    covered, live = pl.col("covered"), pl.col("mode") == "live"
    recent = pl.col("target_ts") > as_of - RECENT
    shares = {
        "live_coverage": covered.filter(live).mean(),
        "replay_coverage": covered.filter(~live).mean(),
        "replays,_last_30_days": covered.filter(~live & recent).mean(),
        "live,_last_30_days": covered.filter(live & recent).mean(),
    }
    rows = served.group_by("asset_class", "horizon").agg(live_bands=live.sum(), replays=(~live).sum(), **shares)
    order = "live_bands", "live_coverage", "live,_last_30_days", "replays", "replay_coverage", "replays,_last_30_days"
    rows = rows.select("asset_class", "horizon", *order).sort("asset_class", "horizon", descending=[False, True])
    return Table("Coverage against the 80% claimed: the live record, then replays", rows, dict.fromkeys(shares, ".1%"))


def _serving(bands: pl.DataFrame) -> Table:
    newest = (
        bands.sort("origin_ts", "symbol").group_by("asset_class", "horizon").agg(pl.col("model_name", "reason").last())
    )
    rows = newest.rename({"model_name": "serves", "reason": "why"})
    return Table("Which model serves, and why", rows.sort("asset_class", "horizon", descending=[False, True]))


def _stages(store: Store) -> pl.DataFrame:
    return store.query(
        "SELECT stage, seconds, computed AS tasks_computed, cached AS tasks_cached FROM stage_runs "
        "WHERE run_id = (SELECT arg_max(run_id, started_at) FROM runs) ORDER BY finished_at"
    )
