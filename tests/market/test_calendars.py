from datetime import date, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldcast.errors import ConfigError
from foldcast.market.calendars import find_gaps, resample, schedule, slots_around, with_close_times
from tests.market.bars import at, made_up

CALENDARS = st.sampled_from(["24/7", "forex", "metals", "brent", "dxy", "cboe@10", "XNYS", "XNYS@00"])


@pytest.mark.parametrize(
    ("calendar", "day", "opens", "closes", "bars"),
    [
        ("XNYS", "2022-03-11", "2022-03-11 14:30", "2022-03-11 21:00", 7),
        ("XNYS", "2022-03-14", "2022-03-14 13:30", "2022-03-14 20:00", 7),
        ("XNYS", "2023-11-24", "2023-11-24 14:30", "2023-11-24 18:00", 4),
        ("forex", "2022-03-14", "2022-03-13 21:00", "2022-03-14 21:00", 24),
        ("metals", "2024-01-10", "2024-01-09 23:00", "2024-01-10 22:00", 23),
        ("metals", "2024-01-15", "2024-01-14 23:00", "2024-01-15 20:00", 21),
        ("XHKG", "2024-01-10", "2024-01-10 01:30", "2024-01-10 08:00", 6),
    ],
)
def test_sessions_follow_clock_changes_half_days_and_breaks(calendar, day, opens, closes, bars):
    slots = schedule(calendar, "1h", at(day) - timedelta(2), at(day) + timedelta(2)).filter(
        session=date.fromisoformat(day)
    )
    assert (slots["ts"][0], slots["closed_at"][-1], slots.height) == (at(opens), at(closes), bars)


def test_daily_bars_close_when_their_market_does_and_skip_holidays():
    slots = schedule("XNYS", "1d", at("2023-11-22"), at("2023-11-26"))
    assert slots["ts"].to_list() == [at("2023-11-22"), at("2023-11-24")]
    assert slots["closed_at"].to_list() == [at("2023-11-22 21:00"), at("2023-11-24 18:00")]


def test_an_unknown_calendar_is_named():
    with pytest.raises(ConfigError, match="unknown calendar 'NOPE'"):
        schedule("NOPE", "1h", at("2024-01-01"), at("2024-01-02"))


@given(CALENDARS, st.sampled_from(["30m", "1h", "1d"]), st.sets(st.integers(1, 14)))
def test_gaps_count_exactly_the_bars_taken_out(calendar, timeframe, holes):
    bars = made_up("2023-12-20", "2024-01-20", timeframe, calendar).filter(~pl.int_range(pl.len()).is_in(list(holes)))
    assert find_gaps(with_close_times(bars, calendar, timeframe), calendar, timeframe)["bars"].sum() == len(holes)


@given(CALENDARS)
def test_days_built_from_minutes_equal_days_built_from_their_hours(calendar):
    minutes = with_close_times(made_up("2024-03-07", "2024-03-13", "5m", calendar), calendar, "5m")
    direct = resample(minutes, calendar, "1d")
    assert direct.height >= 3
    assert direct.equals(resample(resample(minutes, calendar, "1h"), calendar, "1d"))


@pytest.mark.parametrize(
    ("symbol", "calendar"),
    [("EURUSD", "forex"), ("XAUUSD", "metals"), ("UKOIL", "brent"), ("VIX", "cboe@10"), ("SPY", "XNYS")],
)
def test_nearly_every_scheduled_bar_comes_in_real_data(shared, symbol, calendar):
    bars = with_close_times(pl.read_parquet(shared / f"market/bars/1h/{symbol}.parquet"), calendar, "1h")
    assert slots_around(bars, calendar, "1h")["closed_at"].is_in(bars["closed_at"].implode()).mean() > 0.995
