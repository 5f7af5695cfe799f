from datetime import date

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldcast.config.stack import TradingSettings
from foldcast.stack.table import member_forecasts
from foldcast.stack.trading import annual_sharpe, daily_returns, trade
from tests.stack.toy import toy_table


def forecasts(medians, **columns):
    """A deviation of 2% either way, on a coin that then rises by 1%."""
    rows = toy_table(len(medians), hours=12).with_columns(q50=pl.Series(medians), tradable_return=0.01)
    return rows.with_columns(q10=pl.col("q50") - 1.28155, q90=pl.col("q50") + 1.28155, **columns)


def held(rows, **rule):
    return trade(rows, TradingSettings(**rule))["position"].to_list()


def test_a_trade_pays_for_both_sides():
    trades = trade(forecasts([0.5, -0.5, 0.05]), TradingSettings())
    assert trades["position"].to_list() == [1, -1, 0]
    assert trades["turnover"].to_list() == [2, 2, 0]
    assert trades["net_return"].to_list() == pytest.approx([0.008, -0.012, 0])


def test_each_reason_to_stay_flat():
    rows = forecasts([0.05, 0.5])
    assert held(rows, min_edge=0) == [1, 1]
    assert held(rows, cost_bps={"crypto": 60}) == [0, 0]
    assert held(rows, min_edge=0, min_confidence=0.6) == [0, 1]
    assert held(rows, max_spread=2) == [0, 0]
    assert held(forecasts([0.0]), min_edge=0) == [0]


def test_the_declared_head_trades_where_the_two_disagree():
    rows = forecasts([0.5, 0.5], p_up=pl.Series([0.2, None]))
    assert held(rows, head="median") == [1, 1]
    assert held(rows, head="direction") == [-1, 1]


def test_risk_sizing_is_capped():
    assert held(forecasts([0.5]), size="risk", risk=0.005) == pytest.approx([0.25])
    assert held(forecasts([0.5]), size="risk", risk=0.5, max_position=2) == [2]


def test_a_days_capital_is_split_over_the_forecasts_due_in_it():
    rows = forecasts([0.5, 0.5, 0.0, 0.5, 0.5], origin_kind=pl.Series(["grid"] * 3 + ["latest", "grid"]))
    daily = daily_returns(trade(rows, TradingSettings()))
    assert daily["date"].to_list() == [date(2024, 1, day) for day in (1, 2, 3)]
    assert daily["net_return"].to_list() == pytest.approx([0.008, 0.004, 0.008])


def test_a_model_that_never_trades_scores_zero():
    assert annual_sharpe(daily_returns(trade(member_forecasts(toy_table(50), "random-walk"), TradingSettings()))) == 0


@given(st.floats(0, 100), st.floats(0.1, 3), st.sampled_from(["fixed", "risk"]))
def test_positions_are_bounded_and_blind_to_the_outcome(bps, limit, size):
    rule = TradingSettings(cost_bps={"crypto": bps}, max_position=limit, size=size)
    rows = member_forecasts(toy_table(50), "trend")
    trades, blind = trade(rows, rule), trade(rows.with_columns(y=None, tradable_return=0.0), rule)
    assert trades["position"].abs().max() <= limit
    assert trades["position"].equals(blind["position"])
    assert (trades["net_return"] <= trades["gross_return"]).all()
