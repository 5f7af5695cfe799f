"""The pools: today's weights, value against holding, the members' spread, and walk-forward cycles."""

import json
from datetime import datetime

import polars as pl

from foldcast.config.settings import Settings
from foldcast.report.blocks import Block, Chart, Choice, Section, Table, Text, lines
from foldcast.store.database import Store
from foldcast.store.pools import DEFAULT_POOL
from foldcast.store.reserve import reserve_start

POINTS = 3000
_SHARPES = {"train_sharpe": "Training", "test_sharpe": "Test", "hold_sharpe": "Holding, over the test"}


def section(store: Store, settings: Settings, as_of: datetime) -> Section | None:
    own = [DEFAULT_POOL] if settings.pools is None else settings.pools
    names = [*own, *store.query("SELECT pool FROM saved_pools ORDER BY 1")["pool"]]
    today = _today(store).filter(pl.col("pool").is_in(pl.Series(names, dtype=pl.String).implode()))
    if today.is_empty():
        return None
    reserve = reserve_start(store, settings, as_of)
    pools = {name: _blocks(store, name, reserve) for name in today["pool"].unique(maintain_order=True)}
    shown = today.select(Pool="pool", Symbol="symbol", Set="ts", Target="weight", Change="change")
    table = Table(
        "Newest target weights, and their change from the update before", shown, {"Target": ".1%", "Change": "+.2%"}
    )
    cycles = store.query("FROM pool_cycles WHERE test_end <= $t ORDER BY ALL", t=reserve)
    return Section("Pools", [table, Choice("Pool", pools)], {"pool_weights": today, "pool_cycles": cycles})


def summary(store: Store, settings: Settings, as_of: datetime, name: str) -> list[str]:
    """One pool in a few lines, for a terminal."""
    reserve, today = reserve_start(store, settings, as_of), _today(store).filter(pool=name)
    saved = json.loads(store.scalar("SELECT settings FROM saved_pools WHERE pool = $pool", pool=name) or "{}")
    end = min(reserve, datetime.fromisoformat(saved["test_end"])) if saved.get("test_end") else reserve
    fit, cycles = _fits(store, name).row(0, named=True), _cycles(store, name, reserve)
    trained = (
        f"{fit['rule']} was trained from {fit['train_start']:%Y-%m-%d} to {fit['trained_through']:%Y-%m-%d} in"
        f" {fit['updates']} updates. It was chosen for a {fit['metric']} of {fit['score']:.2f}, which is not a test."
    )
    targets = ", ".join(f"{symbol} {weight:.1%}" for symbol, weight in today.select("symbol", "weight").iter_rows())
    walked = [
        f"{row['trainer']}, cycle {row['cycle']}, {row['test_start']:%Y-%m-%d} to {row['test_end']:%Y-%m-%d}: Sharpe"
        f" {row['train_sharpe']:.2f} in training, {row['test_sharpe']:.2f} in the test,"
        f" {row['hold_sharpe']:.2f} holding"
        for row in cycles.iter_rows(named=True)
    ]
    outcome = _outcome(_days(store, name, end))
    return [trained, outcome, f"Targets on {today['ts'][0]:%Y-%m-%d %H:%M}: {targets}", *walked, *_judgements(cycles)]


def _today(store: Store) -> pl.DataFrame:
    return store.query(
        "SELECT pool, symbol, ts, weight, change FROM pool_weights QUALIFY ts = max(ts) OVER (PARTITION BY pool)"
        " ORDER BY pool, symbol"
    )


def _days(store: Store, name: str, end: datetime) -> pl.DataFrame:
    sql = "FROM pool_days WHERE pool = $pool AND day + INTERVAL 1 DAY <= $t ORDER BY day"
    return store.query(sql, pool=name, t=end)


def _fits(store: Store, name: str) -> pl.DataFrame:
    return store.query(
        "SELECT * EXCLUDE (pool, file) FROM pool_fits WHERE pool = $pool ORDER BY trained_through", pool=name
    )


def _cycles(store: Store, name: str, reserve: datetime) -> pl.DataFrame:
    sql = "SELECT * EXCLUDE (pool) FROM pool_cycles WHERE pool = $pool AND test_end <= $t ORDER BY trainer, cycle"
    return store.query(sql, pool=name, t=reserve)


def _blocks(store: Store, name: str, reserve: datetime) -> list[Block]:
    days, fits = _days(store, name, reserve), _fits(store, name)
    weights = store.query("FROM pool_weights WHERE pool = $pool ORDER BY ts DESC, symbol", pool=name)
    weights = weights.filter(pl.int_range(pl.len()).over("symbol") % (weights.height // POINTS + 1) == 0)
    through = lines("Target weights", weights, "ts", "weight", "symbol", yaxis={"tickformat": ".0%"})
    blocks: list[Block] = [Text(_outcome(days)), *_value(days, fits)]
    blocks.append(Chart(through.caption, [trace | {"stackgroup": "pool"} for trace in through.traces], through.layout))
    if weights["member_spread"].max():
        caption = "How far the members disagree: the standard deviation of what they ask for"
        blocks.append(lines(caption, weights, "ts", "member_spread", "symbol"))
    return [*blocks, *_walk(_cycles(store, name, reserve)), Table("Fits", fits, {"score": ".2f"}, folded=True)]


def _outcome(days: pl.DataFrame) -> str:
    if days.is_empty():
        return "It has no returns to show: its days since training, if it has any, are in the reserve."
    pool, hold = ((days[column] + 1).product() - 1 for column in ("net_return", "hold_return"))
    return (
        f"From {days['day'][0]} to {days['day'][-1]}, on days it was not trained on, the pool returned {pool:+.1%}."
        f" Holding its opening assets returned {hold:+.1%}."
    )


def _value(days: pl.DataFrame, fits: pl.DataFrame) -> list[Block]:
    if days.is_empty():
        return []
    thin, names = days.gather_every(days.height // POINTS + 1), {"value": "Pool", "hold_value": "Holding"}
    traces = [{"name": label, "x": thin["day"], "y": thin[column], "mode": "lines"} for column, label in names.items()]
    growth = (pl.col("net_return", "hold_return") + 1).product() - 1
    legs = days.join_asof(fits.select(fit=pl.col("trained_through").dt.date()), left_on="day", right_on="fit")
    legs = (
        legs.group_by("fit", maintain_order=True)
        .agg(growth)
        .rename({"net_return": "value", "hold_return": "hold_value"})
    )
    bars = [
        {"type": "bar", "name": label, "x": legs["fit"].cast(pl.String), "y": legs[column]}
        for column, label in names.items()
    ]
    layout = {"xaxis": {"type": "category"}, "yaxis": {"tickformat": ".0%"}}
    each: list[Block] = [Chart("Return from each refit to the next", bars, layout)] if legs.height > 1 else []
    return [Chart("Value against holding, up to the reserve", traces), *each]


def _walk(cycles: pl.DataFrame) -> list[Block]:
    if cycles.is_empty():
        return []
    labels = cycles.select(pl.format("{} {}", "trainer", "cycle")).to_series()
    bars = [{"type": "bar", "name": label, "x": labels, "y": cycles[column]} for column, label in _SHARPES.items()]
    formats = dict.fromkeys([*_SHARPES, "efficiency", "rademacher", "adjusted_sharpe"], ".2f")
    chart = Chart("Sharpe ratio in each walk-forward cycle", bars, {"xaxis": {"type": "category"}})
    return [*map(Text, _judgements(cycles)), chart, Table("Walk-forward cycles", cycles, formats, folded=True)]


def _judgements(cycles: pl.DataFrame) -> list[str]:
    """Effective means a mean efficiency of a half, every test positive, and a positive adjusted Sharpe ratio."""
    means = cycles.group_by("trainer", maintain_order=True).agg(
        pl.col("test_sharpe", "efficiency", "adjusted_sharpe").mean(), worst=pl.col("test_sharpe").min()
    )
    found = []
    for trainer, test, efficiency, adjusted, worst in means.iter_rows():
        effective = (efficiency or 0) >= 0.5 and worst > 0 and (adjusted is None or adjusted > 0)
        figures = {"mean test Sharpe": test, "worst": worst, "efficiency": efficiency, "adjusted Sharpe": adjusted}
        shown = ", ".join(f"{label} {value:.2f}" for label, value in figures.items() if value is not None)
        found.append(f"{trainer} is {'effective' if effective else 'not shown to be effective'}: {shown}.")
    return found
