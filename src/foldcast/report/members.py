"""The members: which are missing and why, the event gates, the canary, and the versions trained."""

from datetime import datetime
from typing import Any

import polars as pl

from foldcast.config.settings import Settings
from foldcast.forecasters import gates
from foldcast.forecasters.canary import canary
from foldcast.forecasters.chronos import PUBLISHED
from foldcast.forecasters.registry import canary_pair
from foldcast.report.blocks import PALETTE, Block, Chart, Choice, Section, Table, Text
from foldcast.store.database import Store, named_query
from foldcast.store.reserve import reserve_start

Part = tuple[list[Block], Any]

CAPTIONS = {
    "widening": "Gate 1. The band for a release's bar should be at least 1.5 times as wide as on quiet bars nearby. "
    "Width alone proves nothing: coverage should be near 80%.",
    "direction": "Gate 2. After a CPI or payroll surprise, the one-day median should shift with the dollar at least "
    "60% of the time. This tests a belief; the last share shows whether prices followed it.",
    "quiet": "Gate 3. With no release due, the median's error and its direction should be at most 2% worse than the "
    "base's.",
    "trading": "Gate 4. Traded by one rule after costs, its Sharpe ratio should be no lower than the base's. "
    "Passing is not evidence of an edge: see the verdict.",
}
FORMATS = {
    **dict.fromkeys(["widening", "base_widening", "sharpe", "base_sharpe"], ".2f"),
    "loss_against_random_walk": ".3f",
    **dict.fromkeys(["coverage", "base_coverage", "shifted_as_expected", "price_moved_as_expected"], ".0%"),
    **dict.fromkeys(["error_change", "direction_change"], "+.1%"),
}
OUTCOME = pl.col("passed").replace_strict({True: "pass", False: "fail"}, default="too few", return_dtype=pl.String)
VERSIONS = """
    SELECT model_name, asset_class, model_version, trained_through, cause, promoted, rolled_back_at, reason
    FROM models WHERE list_contains($names::VARCHAR[], model_name)
    ORDER BY model_name, asset_class, trained_through DESC, created_at DESC
"""


def section(store: Store, settings: Settings, as_of: datetime) -> Section | None:
    parts = {
        "missing_members": _missing(store, settings),
        "event_gates": _event_gates(store, settings, as_of),
        "chronos_spans": _chronos_spans(store),
        "canary": _canary(store, settings, as_of),
        "model_versions": _versions(store, settings),
    }
    blocks = [block for found, _ in parts.values() for block in found]
    return Section("Members", blocks, {name: data for name, (_, data) in parts.items()}) if blocks else None


def _missing(store: Store, settings: Settings) -> Part:
    notices = store.query("SELECT DISTINCT subject AS model_name, message FROM notices WHERE level = 'missing'")
    rows = notices.filter(pl.col("model_name").is_in(settings.forecast.stacked)).sort("model_name", "message")
    return [Text(f"{name} is missing: {message}.", "warn") for name, message in rows.iter_rows()], rows


def _event_gates(store: Store, settings: Settings, as_of: datetime) -> Part:
    blocks: list[Block] = []
    data = {}
    bases = {"kronos-event": f"kronos-{settings.kronos.event_base}", "kronos-local-event": "kronos-local"}
    for event in (name for name in bases if name in settings.forecast.stacked):
        pairs = store.query(named_query("event_pairs"), event=event, base=bases[event])
        if pairs.is_empty():
            blocks.append(Text(f"No gates for {event}: it has no scored forecasts beside {bases[event]}'s."))
            continue
        unreserved = pairs.filter(pl.col("known_at") <= reserve_start(store, settings, as_of))
        data[event] = tables = {
            "widening": gates.widening(pairs),
            "direction": gates.direction(pairs, store.query("FROM releases WHERE headline")),
            "quiet": gates.quiet_harm(pairs),
            "trading": gates.trading(unreserved, settings.trading),
        }
        blocks.append(_headline(event, bases[event], tables["widening"]))
        blocks += [_gate(name, rows) for name, rows in tables.items()]
    return blocks, data


def _headline(event: str, base: str, widening: pl.DataFrame) -> Text:
    if widening.is_empty():
        return Text(f"{event} is {base} with the release calendar. No FOMC, CPI or payroll bar has been scored yet.")
    weight = pl.col("forecasts") / pl.col("forecasts").sum()
    ratio, ours, theirs = widening.select((pl.col("widening", "coverage", "base_coverage") * weight).sum()).row(0)
    return Text(
        f"{event} is {base} with the release calendar. For FOMC, CPI and payroll bars its bands are {ratio:.1f} times "
        f"as wide as on quiet bars, and held {ours:.0%} of outcomes; the base's held {theirs:.0%}.",
        "good" if ratio >= gates.MIN_WIDENING and abs(ours - 0.8) < abs(theirs - 0.8) else "warn",
    )


def _gate(name: str, rows: pl.DataFrame) -> Block:
    if rows.is_empty():
        return Text(f"{CAPTIONS[name]} There is nothing to score yet.")
    return Table(CAPTIONS[name], rows.with_columns(result=OUTCOME).drop("passed"), FORMATS)


def _chronos_spans(store: Store) -> Part:
    rows = store.query(named_query("chronos_spans"), published=PUBLISHED)
    caption = (
        f"Chronos-2 was published on {PUBLISHED:%Y-%m-%d}, and cannot have seen later prices. "
        "A much lower loss before then would suggest that it had seen the earlier ones."
    )
    return [Table(caption, rows, FORMATS)] if rows.height else [], rows


def _canary(store: Store, settings: Settings, as_of: datetime) -> Part:
    if not (pair := canary_pair(settings)):
        return [], None
    days = canary(store.query(named_query("canary_rows"), pair=pair), settings.canary).filter(pl.col("ts") <= as_of)
    if days.is_empty():
        return [], None
    trips, latest = days.filter("tripped").sort("ts"), days.unique("asset_class", keep="last", maintain_order=True)
    above = latest.filter(pl.col("divergence") > pl.col("threshold"))["asset_class"].to_list()
    text = (
        f"The canary is the gap between the quantiles of {pair[0]} and chronos-2. A gap above its threshold suggests "
        f"that the market has changed, and starts a fine-tune. Trips so far: {trips.height}."
    ) + (f" It is above the threshold now for {', '.join(above)}." if above else "")
    charts: dict[str, list[Block]] = {
        str(name): [_canary_chart(rows)] for (name,), rows in days.partition_by("asset_class", as_dict=True).items()
    }
    return [Text(text, "warn" if above else "plain"), Choice("Class", charts)], {"latest": latest, "trips": trips}


def _canary_chart(days: pl.DataFrame) -> Chart:
    shown, trips = days.gather_every(1 + days.height // 2000), days.filter("tripped")
    marker = {"color": PALETTE[4], "size": 10}
    traces = [
        {"name": "divergence", "x": shown["ts"], "y": shown["divergence"], "mode": "lines"},
        {"name": "threshold", "x": shown["ts"], "y": shown["threshold"], "mode": "lines", "line": {"dash": "dot"}},
        {"name": "tripped", "x": trips["ts"], "y": trips["divergence"], "mode": "markers", "marker": marker},
    ]
    return Chart("The canary, as a share of the band's width", traces, {"yaxis": {"tickformat": ".0%"}})


def _versions(store: Store, settings: Settings) -> Part:
    rows = store.query(VERSIONS, names=list(settings.forecast.stacked))
    caption = "Versions. A replay uses the newest that had been promoted by its origin."
    return [Table(caption, rows, folded=True)] if rows.height else [], rows
