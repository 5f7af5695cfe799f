"""What served and why: the gate, the branches, the weights, and what the trading rule made of each model."""

from datetime import datetime

import polars as pl

from foldcast.config.settings import Settings
from foldcast.report.blocks import Block, Chart, Choice, Section, Table, Text, lines
from foldcast.stack.trading import annual_sharpe, daily_returns
from foldcast.store.database import Store
from foldcast.store.reserve import reserve_start
from foldcast.store.stack import asset_classes

CHART_POINTS = 300
PERCENT = {"tickformat": ".0%"}
GATE_FIGURES = ("ensemble_sharpe", "rival", "rival_sharpe", "low", "high")
SHARPE_FORMATS = dict.fromkeys(["ensemble Sharpe", "its Sharpe", "lead", "from", "to", "Sharpe"], ".2f")
QUERIES = {
    "served": """
        SELECT asset_class, horizon, origin_ts, model_name, branch, ensemble_branch, disagreement
        FROM served_forecasts JOIN classes USING (symbol)
        """,
    "weights": """
        SELECT asset_class, horizon, origin_ts, regime, entry.key AS member, entry.value AS weight
        FROM (
            SELECT symbol, horizon, origin_ts, unnest(map_entries(meta_weights::MAP(VARCHAR, DOUBLE))) AS entry
            FROM ml_predictions WHERE model_name = 'ensemble'
        )
        JOIN served_forecasts USING (symbol, horizon, origin_ts) JOIN classes USING (symbol)
        """,
    "trades": "FROM positions JOIN classes USING (symbol) WHERE model_name <> 'random-walk'",
    "gate": """
        SELECT * EXCLUDE (revision, known_at) FROM gate_decisions SEMI JOIN classes USING (asset_class)
        ORDER BY asset_class, horizon, decided_at
        """,
}


def section(store: Store, settings: Settings, as_of: datetime) -> Section | None:
    frames = {name: store.query(sql, classes=asset_classes(settings)) for name, sql in QUERIES.items()}
    if frames["served"].is_empty():
        return None
    reserve = reserve_start(store, settings, as_of)
    frames["trades"] = frames["trades"].filter(pl.col("known_at") <= reserve)
    frames["gate"] = gate = frames["gate"].with_columns(
        pl.when(pl.col("decided_at") <= reserve).then(pl.col(GATE_FIGURES))
    )
    options = {}
    for asset_class, horizon in frames["served"].select("asset_class", "horizon").unique().sort(pl.all()).rows():
        cell = {name: rows.filter(asset_class=asset_class, horizon=horizon) for name, rows in frames.items()}
        options[f"{asset_class} {horizon}"] = _details(**cell)
    now = gate.unique(["asset_class", "horizon"], keep="last", maintain_order=True)
    today = Table(
        "What serves now", now.select(pl.col("asset_class").alias("class"), "horizon", "served", why="reason")
    )
    blocks: list[Block] = [_introduction(settings, reserve), today, Choice("Class and horizon", options)]
    return Section("Serving", blocks, {"gate": gate})


def _introduction(settings: Settings, reserve: datetime) -> Text:
    return Text(
        f"The ensemble serves only while its Sharpe ratio after costs leads every member's by "
        f"{settings.stack.gate_margin:g}; otherwise the member with the lowest loss does. So small a lead is mostly "
        f"noise, as the intervals show, so the choice is made only at each refit. Returns after {reserve:%Y-%m-%d} are "
        f"reserved and not shown. These curves are a record, not a test: the verdict is the test."
    )


def _details(served: pl.DataFrame, weights: pl.DataFrame, trades: pl.DataFrame, gate: pl.DataFrame) -> list[Block]:
    return [*_branches(served), *_gate(gate), *_weights(weights), _disagreement(served), *_trading(trades)]


def _branches(served: pl.DataFrame) -> list[Block]:
    shares = served.group_by("model_name", "branch").agg(share=pl.len() / len(served))
    table = shares.sort("share", "model_name", descending=True).rename({"model_name": "model"})
    blocks: list[Block] = [Table("How often each model and branch served", table, {"share": ".1%"})]
    if (widest := served.select((pl.col("ensemble_branch") == "widest").mean()).item()) is not None:
        blocks.append(
            Text(f"The ensemble, served or not, took the widest member's band in {widest:.0%} of its forecasts.")
        )
    return blocks


def _gate(gate: pl.DataFrame) -> list[Block]:
    rows = gate.select(
        pl.col("decided_at").dt.date().alias("decided"),
        "served",
        pl.col("ensemble_sharpe").alias("ensemble Sharpe"),
        pl.col("rival").alias("best member"),
        pl.col("rival_sharpe").alias("its Sharpe"),
        (pl.col("ensemble_sharpe") - pl.col("rival_sharpe")).alias("lead"),
        pl.col("low").alias("from"),
        pl.col("high").alias("to"),
        why="reason",
    )
    table = Table("Every decision of the gate", rows.reverse(), SHARPE_FORMATS, folded=True)
    if (judged := rows.drop_nulls("lead")).is_empty():
        return [table]
    bars = {"array": judged["to"] - judged["lead"], "arrayminus": judged["lead"] - judged["from"], "thickness": 1}
    trace = {"name": "lead", "x": judged["decided"], "y": judged["lead"], "error_y": bars, "mode": "markers"}
    return [Chart("The ensemble's Sharpe ratio less the best member's, with its 95% interval", [trace]), table]


def _weights(weights: pl.DataFrame) -> list[Block]:
    if weights.is_empty():
        return []
    weekly = weights.group_by("member", week=_week()).agg(pl.mean("weight"))
    chart = lines("The members' weights, by week", weekly, "week", "weight", "member", yaxis=PERCENT)
    stacked = [trace | {"stackgroup": "weights", "line": {"width": 0.5}} for trace in chart.traces]
    by_regime = weights.pivot("regime", index="member", values="weight", aggregate_function="mean", sort_columns=True)
    table = Table("Mean weight in each regime", by_regime.sort("member"), dict.fromkeys(by_regime.columns[1:], ".0%"))
    return [Chart(chart.caption, stacked, chart.layout), table]


def _disagreement(served: pl.DataFrame) -> Chart:
    weekly = served.group_by(week=_week()).agg(pl.mean("disagreement"), line=pl.lit("disagreement"))
    caption = "Disagreement: from the lowest member's median to the highest, in volatilities, by week"
    return lines(caption, weekly, "week", "disagreement", "line", yaxis={"rangemode": "tozero"})


def _week() -> pl.Expr:
    return pl.col("origin_ts").dt.truncate("1w").dt.date()


def _trading(trades: pl.DataFrame) -> list[Block]:
    if (daily := daily_returns(trades, "model_name")).is_empty():
        return []
    equity = (1 + pl.col("net_return")).cum_prod()
    curves = daily.with_columns(equity=equity.over("model_name")).with_columns(
        drawdown=pl.col("equity") / pl.col("equity").cum_max().clip(1).over("model_name") - 1
    )
    stride = daily["date"].n_unique() // CHART_POINTS + 1
    thinned = curves.group_by("model_name", pl.col("date").dt.truncate(f"{stride}d")).agg(
        pl.last("equity"), pl.min("drawdown")
    )
    return [
        _results(curves, trades),
        lines("Equity after costs, from 1", thinned, "date", "equity", "model_name", yaxis={"type": "log"}),
        lines("Drawdown", thinned, "date", "drawdown", "model_name", yaxis=PERCENT),
    ]


def _results(curves: pl.DataFrame, trades: pl.DataFrame) -> Table:
    rows = [
        {
            "model": name,
            "Sharpe": annual_sharpe(own),
            "return": own["equity"][-1] - 1,
            "worst drawdown": own["drawdown"].min(),
            "forecasts traded": (trades.filter(model_name=name)["position"] != 0).mean(),
            "turnover a day": own["turnover"].mean(),
            "costs": own["cost"].sum(),
        }
        for (name,), own in curves.partition_by("model_name", as_dict=True).items()
    ]
    shares = dict.fromkeys(["return", "worst drawdown", "forecasts traded", "costs"], ",.1%")
    return Table(
        "The trading rule on each model, after costs",
        pl.DataFrame(rows),
        SHARPE_FORMATS | shares | {"turnover a day": ".2f"},
    )
