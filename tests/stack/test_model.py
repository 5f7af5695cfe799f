from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from foldcast.config.stack import StackSettings
from foldcast.forecasters.random_walk import NORMAL
from foldcast.stack.features import Regimes, features
from foldcast.stack.heads import Sample, blend_loss, fit_weights
from foldcast.stack.model import fit_stack, purged_split
from foldcast.stack.refit import equal_weights
from foldcast.stack.table import QUANTILES, columns, known, loss, member_forecasts, member_quantiles
from tests.stack.toy import MEMBERS, START, toy_table

TABLE = toy_table()
CUT = TABLE["origin_ts"][1000]
LATER = TABLE[1000:]


@pytest.fixture(scope="module")
def stack():
    return fit_stack(TABLE, MEMBERS, StackSettings(), CUT)


def test_the_stack_beats_every_member_and_equal_weights(stack):
    rivals = [equal_weights(LATER, MEMBERS), *(member_forecasts(LATER, member) for member in MEMBERS)]
    assert loss(stack.predict(LATER)).mean() < 0.9 * min(loss(rival).mean() for rival in rivals)


def test_each_member_leads_in_its_own_regime(stack):
    weights = stack.predict(LATER).unnest("weights", separator=":")
    for regime, member in zip(["trending", "ranging", "volatile"], MEMBERS, strict=True):
        assert weights.filter(regime=regime)[f"weights:{member}"].mean() > 0.6


def test_two_wrong_widths_blend_to_the_right_one():
    members = np.array([0.5 * NORMAL, 1.5 * NORMAL, 0.5 + NORMAL])
    y = np.random.default_rng(0).normal(size=20_000)
    sample = Sample(np.zeros((len(y), 1)), np.tile(members, (len(y), 1, 1)), y)
    weights = fit_weights(sample, StackSettings(), rounds=10).weights(sample.x, sample.quantiles)
    np.testing.assert_allclose(weights[0], [0.5, 0.5, 0], atol=0.03)


@given(st.integers(0, 10_000))
def test_the_gradient_matches_finite_differences(seed):
    rng = np.random.default_rng(seed)
    quantiles = np.sort(rng.normal(size=(1, 4, 3)))
    quantiles[0, rng.integers(4)] = np.nan
    sample, scores = Sample(np.zeros((1, 1)), quantiles, rng.normal(size=1)), rng.normal(size=4)
    total, gradient = blend_loss(scores, sample)
    numeric = [(blend_loss(scores + 1e-7 * step, sample)[0] - total) / 1e-7 for step in np.eye(4)]
    np.testing.assert_allclose(gradient[0], numeric, atol=1e-5)


def test_a_fit_at_bar_100_ends_at_origin_95_for_a_five_bar_horizon():
    table = toy_table(200, hours=1, ahead=5)
    assert known(table, START + timedelta(hours=100))["origin_ts"].max() == START + timedelta(hours=95)
    early, late = purged_split(table)
    assert table.filter(early)["known_at"].max() <= table.filter(late)["origin_ts"].min()


def test_labels_not_yet_known_change_nothing(stack):
    corrupt = TABLE.with_columns(y=pl.when(pl.col("known_at") > CUT).then(99).otherwise("y"))
    assert_frame_equal(
        fit_stack(corrupt, MEMBERS, StackSettings(), CUT).predict(LATER), stack.predict(LATER), check_exact=True
    )


def test_confidence_is_calibrated_and_modest_without_a_signal(stack):
    rows = stack.predict(toy_table(4000, seed=1))
    right = ((rows["p_up"] > 0.5) == (rows["y"] > 0)).mean()
    assert right == pytest.approx(rows["meta_confidence"].mean(), abs=0.04)
    noise = toy_table(3000, signal=0)
    unsure = fit_stack(noise, MEMBERS, StackSettings(), noise["origin_ts"][2000]).predict(noise[2000:])
    assert (unsure["meta_confidence"] < 0.55).mean() > 0.9


def test_under_the_threshold_the_widest_member_serves(stack):
    ruled, blended = stack.predict(LATER, "confident"), stack.predict(LATER, "blend")
    unsure = ruled["meta_confidence"] < 0.55
    assert 0 < unsure.sum() < len(ruled)
    spreads = np.ptp(member_quantiles(LATER.filter(unsure), MEMBERS), axis=2)
    np.testing.assert_allclose((ruled["q90"] - ruled["q10"]).filter(unsure), spreads.max(axis=1))
    assert_frame_equal(ruled.filter(~unsure), blended.filter(~unsure))


def test_the_default_takes_the_confidence_rule_only_where_it_is_better(stack):
    assert stack.rule == "blend"
    timid = toy_table(1000, signal=0).with_columns(pl.col("y") * 6, pl.col("q10:trend", "q90:trend") * 6)
    assert fit_stack(timid, MEMBERS, StackSettings(shrinkage=1), timid["known_at"][-1]).rule == "confident"


def test_with_few_labels_the_weights_are_equal_and_it_says_so():
    stack = fit_stack(TABLE, MEMBERS, StackSettings(), TABLE["origin_ts"][30])
    assert stack.note == "equal weights: 26 labels are too few"
    assert_frame_equal(stack.predict(LATER).select(QUANTILES), equal_weights(LATER, MEMBERS).select(QUANTILES))


@given(st.integers(0, 10_000), st.floats(0, 0.9))
def test_missing_members_get_no_weight_and_bands_stay_ordered(seed, share):
    rng, table = np.random.default_rng(seed), toy_table(200, seed=seed)
    for member in MEMBERS:
        table = table.with_columns(pl.when(pl.Series(rng.random(200) > share)).then(pl.col(columns(member))))
    members = (*MEMBERS, "never ran")
    rows = fit_stack(table, members, StackSettings(rounds=5), table["origin_ts"][150]).predict(table)
    weights = rows["weights"].struct.unnest().to_numpy()
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    assert not weights[np.isnan(member_quantiles(rows, members)[:, :, 1])].any()
    assert (np.diff(rows.select(QUANTILES).to_numpy()) >= 0).all()


def test_one_member_or_identical_members_pass_through():
    twins = TABLE.with_columns(**dict(zip(columns("twin"), columns("trend"), strict=True)))
    for members in (["trend"], ["trend", "twin"]):
        rows = fit_stack(twins, members, StackSettings(), CUT).predict(twins)
        np.testing.assert_allclose(rows["q90"], twins["q90:trend"])


def test_classic_uses_the_plain_features_and_the_confidence_rule():
    assert features(TABLE, MEMBERS, Regimes(), classic=True).shape[1] == 3 + 3 + 1 + 1 + 1
    assert fit_stack(TABLE, MEMBERS, StackSettings(classic=True), CUT).rule == "confident"
