import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldcast.errors import DataError
from foldcast.evaluation.bands import band_skill, superior_predictive_ability
from foldcast.evaluation.difference import sharpe_difference
from foldcast.evaluation.overfitting import overfitting_probability
from foldcast.evaluation.sharpe import NORMAL, Sharpe, expected_best

SEEDS = st.integers(0, 10_000)


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize(
    ("sharpe", "published", "tolerance"),
    [
        (Sharpe(0.458, 24, -2.448, 10.164), 0.913, 5e-4),
        (Sharpe(0.458, 24), 0.982, 5e-4),
        (Sharpe(0.458, 36, -2.448, 10.164), 0.9535, 1e-4),
    ],
)
def test_probabilistic_sharpe_matches_bailey_and_lopez_de_prado(sharpe, published, tolerance):
    assert sharpe.probabilistic() == pytest.approx(published, abs=tolerance)


@pytest.mark.parametrize(
    ("trials", "moments", "published"), [(100, (-3, 10), 0.9004), (46, (-3, 10), 0.9505), (88, (0, 3), 0.9505)]
)
def test_deflated_sharpe_matches_bailey_and_lopez_de_prado(trials, moments, published):
    assert Sharpe(2.5 / math.sqrt(250), 1250, *moments).deflated(trials, 0.5 / 250) == pytest.approx(
        published, abs=1e-4
    )


def test_the_expected_best_of_trials_without_skill():
    assert expected_best(100, 0.5 / 250) == pytest.approx(0.1132, abs=1e-4)
    assert expected_best(1, 1.0) == 0


def test_moments_are_estimated_with_raw_kurtosis():
    sharpe = Sharpe.of(0.1 + normal(0, 200_000))
    assert (sharpe.ratio, sharpe.skew, sharpe.kurtosis) == pytest.approx((0.1, 0, 3), abs=0.03)


def test_overlapping_returns_count_as_fewer_days():
    shocks = normal(0, 20_001)
    assert Sharpe.of(shocks).periods == pytest.approx(20_000, rel=0.2)
    assert Sharpe.of(shocks[1:] + shocks[:-1]).periods == pytest.approx(10_000, rel=0.2)
    assert Sharpe.of(shocks[1:] - shocks[:-1]).periods == 20_000


@given(SEEDS, st.floats(1e-6, 1e3), st.integers(1, 1000))
def test_deflation_ignores_scale_and_never_helps(seed, scale, trials):
    returns = 0.05 + normal(seed, 200)
    sharpe = Sharpe.of(returns)
    assert Sharpe.of(scale * returns).deflated(trials) == pytest.approx(sharpe.deflated(trials))
    assert sharpe.deflated(trials + 1) <= sharpe.deflated(trials) <= sharpe.probabilistic()


@pytest.mark.parametrize("returns", [[], [0.1], [0.0] * 9, [0.1] * 9])
def test_returns_that_never_vary_show_nothing(returns):
    assert Sharpe.of(returns).probabilistic() == 0.5


def test_overfitting_is_certain_when_the_winner_always_turns_loser():
    assert overfitting_probability(np.array([(1, 3, -1, -3), (-1, -3, 1, 3)]).T, blocks=2) == 1


def test_a_trial_that_always_wins_is_not_overfitted():
    assert overfitting_probability(normal(0, 320, 5) + np.array([3, 0, 0, 0, 0])) == 0


@pytest.mark.parametrize(("trials", "expected"), [(10, 0.5), (3, 0.667)])
def test_overfitting_of_noise_counts_the_median_rank(trials, expected):
    mean = np.mean([overfitting_probability(normal(seed, 80, trials), blocks=8) for seed in range(300)])
    assert mean == pytest.approx(expected, abs=0.05)


def test_overfitting_needs_an_even_number_of_blocks():
    with pytest.raises(DataError, match="even"):
        overfitting_probability(normal(0, 30, 3), blocks=3)


def test_the_sharpe_difference_follows_ledoit_and_wolfs_formula():
    difference = sharpe_difference((2, -1, 3, 0, 1, -2, 4, 1), (1, -2, 2, 1, 0, -1, 2, -1), block=1)
    estimate, error = difference.estimate, difference.standard_error
    assert (estimate, error) == pytest.approx((0.354917, 0.253798), abs=1e-6)
    assert 2 * NORMAL.cdf(-estimate / error) == pytest.approx(0.161985, abs=1e-6)


def test_the_bootstrap_interval_covers_on_correlated_overlapping_returns():
    def covers(seed):
        shocks = normal(seed, 301, 3)
        first, second = (0.1 + (shocks[1:] + shocks[:-1]) @ np.array([[2, 2], [1, 0], [0, 1]])).T
        found = sharpe_difference(first, second, draws=199)
        return found.low <= 0 <= found.high

    assert 0.91 <= np.mean([covers(seed) for seed in range(400)]) <= 0.98


@given(SEEDS)
def test_swapping_the_series_mirrors_the_interval(seed):
    first, second = normal(seed, 2, 100)
    ahead, behind = sharpe_difference(first, second), sharpe_difference(second, first)
    assert (ahead.low, ahead.high, ahead.p_value) == pytest.approx((-behind.high, -behind.low, behind.p_value))


def test_a_real_difference_is_found_even_against_a_flat_series():
    found = sharpe_difference(0.3 + normal(0, 500), np.zeros(500), periods_per_year=4)
    assert 0 < found.low < 0.6 < found.high
    assert found.p_value < 0.01


def test_short_or_equal_series_show_no_difference():
    assert sharpe_difference([1, 2, 3], [2, 1, 5]).high == math.inf
    assert sharpe_difference(normal(0, 99), normal(0, 99)).p_value == 1
    with pytest.raises(DataError, match="same dates"):
        sharpe_difference([1, 2], [1])


def test_spa_finds_a_better_model_but_not_the_luckiest_of_many():
    losses = normal(3, 400, 41)
    luckiest = 1 + losses[:, 1:].mean(axis=0).argmin()
    benchmark = losses[:, 0] - losses[:, 0].mean()
    assert superior_predictive_ability(benchmark, losses[:, luckiest]) < superior_predictive_ability(
        benchmark, losses[:, 1:]
    )
    assert superior_predictive_ability(benchmark, losses[:, 1:]) > 0.1
    assert superior_predictive_ability(benchmark, losses[:, 1:] - 0.4 * (np.arange(40) == 7)) < 0.01


def test_spa_of_one_model_agrees_with_the_normal_test():
    gain = normal(1, 2000)
    gain = (gain - gain.mean()) / gain.std() + 1.2816 / math.sqrt(2000)
    assert superior_predictive_ability(np.ones(2000), 1 - gain) == pytest.approx(0.1, abs=0.04)


def test_band_skill_is_the_share_of_loss_saved():
    walk = np.exp(normal(0, 100))
    assert band_skill(0.9 * walk, walk, 0.025).band_skill == pytest.approx(0.1)
    assert band_skill(0.9 * walk, walk, 0.025).band_finding == "better than the random walk"
    assert band_skill(walk, walk, 0.025).band_p_value == 1
    assert band_skill(walk[:5], walk[:5], 0.025).band_skill is None
