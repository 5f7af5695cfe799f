from datetime import timedelta
from itertools import zip_longest

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from foldcast.config.stack import StackSettings, TradingSettings
from foldcast.periods import refit_times
from foldcast.stack.conformal import AdaptiveQuantile, calibrate
from foldcast.stack.refit import Refit
from foldcast.stack.serving import serve
from foldcast.stack.skill import loss_ratio
from foldcast.stack.table import columns, member_forecasts
from tests.stack.toy import MEMBERS, START, toy_table

SETTINGS = StackSettings()


def walk(rows, scale, seed=0):
    """Unit normal bands on outcomes of another scale."""
    y = np.random.default_rng(seed).normal(size=rows) * scale
    return member_forecasts(toy_table(rows).with_columns(y=y), "random-walk")


def coverage(rows):
    return rows.select(pl.col("y").is_between("q10", "q90").mean()).item()


def with_ensemble(table, ensemble):
    bands = dict(zip(columns("ensemble"), ensemble, strict=True))
    return table.with_columns(**bands, p_up=0.5, ensemble_branch=pl.lit("blend"))


def oracle():
    """Each regime's best member."""
    storm, trend = pl.col("turbulence") > 1.5, pl.col("trend") > 1.5
    return [
        pl.when(storm).then(c).when(trend).then(a).otherwise(b) for a, b, c in zip(*map(columns, MEMBERS), strict=True)
    ]


def served(table, settings=SETTINGS):
    starts = refit_times(START, table["origin_ts"][-1], "month")
    refits = [Refit(*span, MEMBERS, settings, TradingSettings()) for span in zip_longest(starts, starts[1:])]
    return serve(table, refits, settings)


def test_the_level_follows_the_published_update():
    state, levels = AdaptiveQuantile(0.05), []
    for missed in (True, False, False):
        state.learn(0.0, missed)
        levels.append(state.level)
    assert levels == pytest.approx([0.16, 0.17, 0.18])


@given(st.floats(0.4, 2.5), st.integers(0, 100))
def test_bands_that_are_too_narrow_or_too_wide_come_to_cover(scale, seed):
    rows = calibrate(walk(3000, scale, seed).with_columns(event=False), SETTINGS)
    assert coverage(rows[1000:]) == pytest.approx(0.8, abs=0.03)
    assert rows.select(pl.col("q50").is_between("q10", "q90").all()).item()


def test_release_hours_are_calibrated_apart():
    release = np.arange(5000) % 10 == 0
    context = pl.Series(np.where(release, '{"releases":["CPI"]}', '{"releases":[]}'))
    rows = calibrate(walk(5000, np.where(release, 3, 1)).with_columns(event=release, event_context=context), SETTINGS)
    for event, aim in ((True, 0.83), (False, 0.8)):
        assert coverage(rows.filter(event=event)) == pytest.approx(aim, abs=0.04)


def test_a_few_quiet_releases_do_not_narrow_the_band():
    cautious, plain = AdaptiveQuantile(0, caution=0.1), AdaptiveQuantile(0)
    for score in [-0.3] * 17 + [0.2] * 2:
        cautious.learn(score, score > 0)
        plain.learn(score, score > 0)
    assert plain.widening() < cautious.widening() == 0


def test_a_label_moves_no_band_before_it_is_known():
    rows = walk(400, 1).with_columns(event=False)
    cut = rows["origin_ts"][300]
    corrupt = rows.with_columns(y=pl.when(pl.col("known_at") > cut).then(50).otherwise("y"))
    first, second = (calibrate(table, SETTINGS)["q90"] for table in (rows, corrupt))
    assert first[:301].equals(second[:301])
    assert second[-1] > first[-1]


def test_a_better_ensemble_serves_once_it_has_passed_twice():
    result = served(with_ensemble(toy_table(), oracle()))
    assert result.gate["streak"].to_list()[:4] == [0, 0, 1, 2]
    assert (result.gate["served"] == "ensemble").to_list() == [False] * 3 + [True] * (len(result.gate) - 3)
    last = result.gate.row(-1, named=True)
    assert 0 < last["low"] < last["ensemble_sharpe"] - last["rival_sharpe"] < last["high"]
    months = result.served.group_by(pl.col("origin_ts").dt.month()).agg(pl.col("model_name").n_unique())
    assert set(months["model_name"]) == {1}


def test_an_ensemble_that_only_equals_a_member_never_serves():
    table = toy_table().with_columns(**dict(zip(columns("storm"), oracle(), strict=True)))
    result = served(with_ensemble(table, columns("storm")))
    assert set(result.gate["served"][1:]) == {"storm"}
    assert "lacks the margin" in result.gate["reason"][-1]


def test_profit_with_worse_bands_passes_only_the_classic_gate():
    low, median, high = oracle()
    table = with_ensemble(toy_table(), [low - 9, median, high + 9])
    assert "ensemble" not in served(table).gate["served"]
    classic = served(table, StackSettings(classic=True))
    assert classic.gate["served"][2] == "ensemble"
    assert set(classic.served["widening"]) == {0}


def test_where_the_chosen_model_is_missing_the_next_serves_and_says_so():
    table = with_ensemble(toy_table(100), oracle())
    row = pl.int_range(pl.len())
    table = table.with_columns(
        pl.when(row > 1).then(pl.col(columns("trend"))),
        pl.when(row > 0).then(pl.col(columns("range") + columns("storm"))),
    )
    rows = served(table).served.sort("origin_ts")[:3]
    assert rows["model_name"].to_list() == ["random-walk", "range", "trend"]
    assert rows.select("branch", "reason").row(1) == ("fallback", "trend has no forecast")


def test_later_rows_change_nothing_that_was_served():
    table = with_ensemble(toy_table(900), oracle())
    cut = table["origin_ts"][600]
    hidden = pl.when(pl.col("known_at") <= cut).then(pl.col("y", "tradable_return", "known_at"))
    shown = ["origin_ts", "model_name", "q10", "q50", "q90", "reason", "input_key"]
    short, full = (
        served(rows).served.select(shown).sort("origin_ts") for rows in (table[:601].with_columns(hidden), table)
    )
    assert_frame_equal(short, full[:601], check_exact=True)


def test_copies_of_a_symbol_do_not_narrow_the_interval():
    days = [START + timedelta(days=day) for day in range(200)]
    rows = pl.DataFrame({"date": days, "loss": np.random.default_rng(0).exponential(size=200), "walk": 1.0})
    ratio, low, high = loss_ratio(rows, "walk")
    assert low < ratio < high
    assert (high - low) / 2 == pytest.approx(1.96 * rows["loss"].std() / 200**0.5, rel=0.2)
    assert loss_ratio(pl.concat([rows] * 5), "walk") == pytest.approx((ratio, low, high))
