"""Fan charts: each symbol's recent prices, the bands that were served for them, and today's."""

from datetime import datetime
from typing import Any

import polars as pl

from foldcast.config.settings import Settings
from foldcast.report.blocks import PALETTE, Block, Chart, Choice, Section
from foldcast.store.database import Store, named_query

MOST_SYMBOLS, BARS = 200, 170
BLUE, RED = PALETTE[0], PALETTE[4]


def section(store: Store, settings: Settings, as_of: datetime) -> Section | None:
    served = store.query(named_query("served_outcomes")).partition_by("symbol", as_dict=True)
    newest_first = sorted(served, key=lambda key: served[key]["origin_ts"][-1], reverse=True)
    symbols = [symbol for (symbol,) in newest_first[:MOST_SYMBOLS]]
    if not symbols:
        return None
    prices = store.query(
        "SELECT symbol, unnest(max_by(struct_pack(closed_at, close), closed_at, $bars), recursive := true) "
        "FROM bars JOIN instruments USING (symbol, timeframe) WHERE list_contains($symbols, symbol) GROUP BY symbol",
        bars=BARS,
        symbols=symbols,
    ).sort("closed_at")
    charts: dict[str, list[Block]] = {name: [_fan(name, prices.filter(symbol=name), served[name,])] for name in symbols}
    label = "Symbol" if len(served) <= MOST_SYMBOLS else f"Symbol (the first {MOST_SYMBOLS} of {len(served)})"
    return Section("Fan charts", [Choice(label, charts)])


def _fan(symbol: str, prices: pl.DataFrame, served: pl.DataFrame) -> Chart:
    past = served.filter(pl.col("target_ts") >= prices["closed_at"][0], horizon="1d").drop_nulls("outcome")
    missed = past.remove("covered")
    newest = served.filter(pl.col("origin_ts") == pl.col("origin_ts").max())
    apex = prices.filter(closed_at=newest["origin_ts"][0]).select(
        target_ts="closed_at", p10="close", p50="close", p90="close"
    )
    ahead = pl.concat([apex, newest.select(apex.columns)]).sort("target_ts")
    traces = [
        *_band("one-day bands, p10 to p90", past.sort("target_ts"), "rgba(100, 116, 139, 0.18)"),
        *_band("newest band", ahead, "rgba(37, 99, 235, 0.25)"),
        _line("close", prices["closed_at"], prices["close"], color="#0f172a", width=1.5),
        _line("newest p50", ahead["target_ts"], ahead["p50"], color=BLUE, dash="dot"),
        {"name": "miss", "x": missed["target_ts"], "y": missed["outcome"], "mode": "markers", "marker": {"color": RED}},
    ]
    return Chart(f"{symbol}: served bands, drawn at their target times", traces, {"height": 400})


def _band(name: str, rows: pl.DataFrame, colour: str) -> list[dict[str, Any]]:
    low, high = (_line(name, rows["target_ts"], rows[end], width=0) for end in ("p10", "p90"))
    return [low | {"showlegend": False}, high | {"fill": "tonexty", "fillcolor": colour}]


def _line(name: str, x: pl.Series, y: pl.Series, **line: Any) -> dict[str, Any]:
    return {"name": name, "x": x, "y": y, "mode": "lines", "line": line}
