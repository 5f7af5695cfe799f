import numpy as np
import pytest

from benchmarks.calibration import noise_market, planted_market
from foldcast.config.search import EvaluationSettings
from foldcast.evaluation.sharpe import DAYS_A_YEAR
from foldcast.evaluation.verdict import judge

SETTINGS = EvaluationSettings()


def returns(sharpe, days, seed=0):
    noise = np.random.default_rng(seed).normal(size=days)
    return 0.01 * ((noise - noise.mean()) / noise.std() + sharpe / np.sqrt(DAYS_A_YEAR))


@pytest.mark.parametrize(
    ("net", "verdict", "words"),
    [
        (returns(2, 1826), "edge", "too high to be luck"),
        (returns(1, 365), "inconclusive", "could still be luck"),
        (returns(-0.2, 365), "no edge", "lost money"),
        (returns(0.05, 20_000), "no edge", "rules out"),
        (np.zeros(365), "no edge", "no trade"),
        (returns(30, 40), "inconclusive", "Only 40 days"),
        (np.tile([0.01] + [0.0] * 9, 20), "inconclusive", "only 20 of 200 days"),
    ],
)
def test_each_verdict_gives_its_reason(net, verdict, words):
    judged = judge(net, SETTINGS)
    assert judged.verdict == verdict
    assert words in judged.reason


def test_more_verdicts_in_a_report_raise_the_bar():
    net = returns(1.1, 1826)
    assert judge(net, SETTINGS).verdict == "edge"
    assert judge(net, SETTINGS, tests=7).verdict == "inconclusive"


def test_revisions_deflate_the_outer_returns():
    judged = judge(returns(1.1, 1826), SETTINGS, revisions=10)
    assert judged.verdict == "inconclusive"
    assert "10 revisions" in judged.reason


@pytest.mark.parametrize("days", [92, 365])
def test_overlapping_noise_is_rarely_an_edge(days):
    shocks = np.random.default_rng(0).standard_t(5, size=(2000, days + 1))
    edges = [judge(row, SETTINGS).verdict == "edge" for row in shocks[:, 1:] + shocks[:, :-1]]
    assert 0.01 < np.mean(edges) < 0.033


def test_the_nested_search_finds_a_planted_signal_and_rarely_a_false_one():
    assert np.mean([planted_market(10, seed)["found"] for seed in range(1000, 1080)]) >= 0.7
    assert np.mean([noise_market(10, seed)["edge_after_five_years"] for seed in range(1000, 1008)]) <= 1 / 8
