import json

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldcast.config.data import Instrument
from foldcast.config.forecast import ForecastSettings
from foldcast.forecasters.plan import SymbolPlan
from foldcast.forecasters.protocol import Member
from foldcast.market.calendars import schedule
from foldcast.market.history import RELEASE_SCHEMA, History
from foldcast.periods import refit_times
from tests.support import START, at, changed, market

EVERY_BAR = {"spacing_hours": dict.fromkeys(["crypto", "forex_commodity", "equity"], 1)}


def plan(calendar, timeframe="1h", releases=(), symbol="X", **settings):
    start, end = at("2024-01-01"), at("2024-12-31")
    bars = schedule(calendar, timeframe, start, end).select(
        "ts", "closed_at", **dict.fromkeys(["open", "high", "low", "close", "volume"], 1.0)
    )
    fixed = {"event_type": "CPI", "headline": True}
    rows = pl.DataFrame([{"ts": at(ts), "scheduled": known, **fixed} for ts, known in releases], schema=RELEASE_SCHEMA)
    instrument = Instrument(asset_class="crypto", calendar=calendar, timeframe=timeframe)
    history = History({symbol: instrument}, {symbol: bars}, rows, end)
    return SymbolPlan(history, symbol, ForecastSettings(start=at("2024-02-01"), **settings))


@pytest.mark.parametrize(
    ("calendar", "origin", "hour", "day", "steps"),
    [
        ("24/7", "2024-03-09T23:00", "2024-03-10T00:00", "2024-03-10T23:00", 24),
        ("24/7", "2024-03-10T00:00", "2024-03-10T01:00", "2024-03-11T00:00", 24),
        ("XNYS", "2024-03-08T15:30", "2024-03-08T16:30", "2024-03-11T14:30", 7),  # the clocks change that weekend
        ("XNYS", "2024-03-28T20:00", "2024-04-01T14:30", "2024-04-01T20:00", 7),  # Good Friday
        ("XNYS", "2024-07-02T19:30", "2024-07-02T20:00", "2024-07-03T17:00", 5),  # the next day closes at 13:00
        ("forex", "2024-03-08T22:00", "2024-03-10T22:00", "2024-03-11T21:00", 24),  # Friday's close
    ],
)
def test_targets_match_dates_written_by_hand(calendar, origin, hour, day, steps):
    rows = plan(calendar, **EVERY_BAR).targets.filter(origin_ts=at(origin))
    assert rows.select("horizon", "target_ts", "steps").rows() == [("1h", at(hour), 1), ("1d", at(day), steps)]


def test_a_daily_series_has_one_horizon_its_next_bar():
    rows = plan("XNYS", "1d").targets.filter(origin_ts=at("2024-03-28T20:00"))
    assert rows.select("horizon", "target_ts").rows() == [("1d", at("2024-04-01T20:00"))]


def test_the_grid_visits_every_hour_and_differs_by_symbol():
    grids = [plan("24/7", symbol=name).origins.filter(origin_kind="grid")["origin_ts"] for name in ("BTC", "ETH")]
    assert grids[0].dt.hour().n_unique() == 24
    assert not set(grids[0]) & set(grids[1])


def test_the_last_close_before_a_planned_release_is_an_origin():
    releases = [("2024-03-12T12:30", True), ("2024-04-10T12:30", False)]
    rows = plan("XNYS", releases=releases, spacing_hours={"crypto": 10**9}).targets.filter(origin_kind="release")
    assert rows["origin_ts"].unique().to_list() == [at("2024-03-11T20:00")]
    assert [json.loads(text) for text in rows["event_context"]] == [{"releases": ["CPI"]}] * 2


HISTORY = market()


@given(st.integers(30, 1500), st.sampled_from(list(HISTORY.instruments)))
def test_later_bars_change_no_earlier_origin_or_key(hours, symbol):
    cut = START + pl.select(pl.duration(hours=hours)).item()
    member = Member()
    member.uses_releases = member.uses_leaders = True
    doubled = HISTORY.bars(symbol).with_columns(close=pl.col("close") * (1 + (pl.col("closed_at") > cut)))
    views = HISTORY, HISTORY.at(cut), changed(HISTORY, **{symbol: doubled})
    plans = [SymbolPlan(view, symbol, ForecastSettings(start=START)).wanted(member) for view in views]
    before = [rows.filter(pl.col("origin_ts") <= cut, pl.col("origin_kind") != "latest").drop("slot") for rows in plans]
    assert before[0].equals(before[1]) and before[0].equals(before[2])


def test_a_window_holds_nothing_from_after_its_origin():
    planned = SymbolPlan(HISTORY, "SIM-STOCK1", ForecastSettings(start=START))
    for window in planned.batch("any", planned.origins).windows(50):
        assert window.bars.height == 50
        assert window.bars["closed_at"].max() == window.origin < window.ahead["closed_at"].min()
        assert window.history.at(at("2030-01-01")).bars(window.symbol)["closed_at"].max() == window.origin
        assert window.history.releases.filter(pl.col("ts") > window.origin)["actual"].is_null().all()


def test_refits_are_anchored_in_the_calendar():
    times = refit_times(at("2024-02-10"), at("2024-10-01"), "quarter")
    assert times == [at(day) for day in ("2024-02-10", "2024-04-01", "2024-07-01", "2024-10-01")]
