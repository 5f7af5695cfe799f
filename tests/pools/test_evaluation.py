"""Pools judged on later prices: walking forward, the forecast rule, and rules that cheat."""

from dataclasses import replace

import numpy as np
import pytest

from foldcast.errors import ConfigError, DataError
from foldcast.pools.fitting import fit_and_score
from foldcast.pools.training import train
from foldcast.pools.walk_forward import log_sharpe, walk_forward
from tests.pools import toy

RULE = """
import jax.numpy as jnp
from foldcast.pools.rules import balanced, rule

@rule("k")
def mine(params, feed):
    return balanced({}, params["k"])
"""


def swapped_after(prices, row):
    return replace(prices, closes=np.vstack([prices.closes[: row + 1], prices.closes[row + 1 :, ::-1]]))


def test_validation_prices_choose_the_update_but_move_no_parameter():
    first, second = (train(toy.refit(market)).history for market in (toy.prices(), swapped_after(toy.prices(), 120)))
    np.testing.assert_equal(first.params, second.params)
    assert (first.scores[-1] != second.scores[-1]).all()


def test_a_cycle_knows_nothing_of_later_ones():
    prices, cuts = toy.prices(days=300), [toy.day(number) for number in (0, 100, 200, 300)]

    (first, second), (same, changed) = (
        walk_forward(toy.settings(), market, cuts) for market in (prices, swapped_after(prices, 200))
    )

    assert first.figures == same.figures
    assert (second.train_sharpe, second.rademacher) == (changed.train_sharpe, changed.rademacher)
    assert second.figures["test_sharpe"] != changed.figures["test_sharpe"]
    assert second.days["day"][0] == cuts[2].date() and second.days.height == 100


def test_the_forecast_rule_profits_from_good_forecasts_and_not_from_late_ones():
    prices = toy.prices(days=230)
    ahead = np.vstack([np.log(prices.closes[3:] / prices.closes[:-3]) / 0.1, np.zeros((3, 2))])
    settings, spans = toy.settings(rule="ensemble__forecast"), (toy.day(140), toy.day(140), toy.day(230))

    good, late = (
        fit_and_score(settings, replace(prices, forecasts=forecasts), *spans)
        for forecasts in (ahead, np.roll(ahead, 10, axis=0))
    )

    assert (
        log_sharpe(good["net_return"] - good["hold_return"]) > 3 > log_sharpe(late["net_return"] - late["hold_return"])
    )


@pytest.mark.parametrize(
    ("signal", "message"),
    [
        ("jnp.roll(feed.prices, -1, 0) / feed.prices", "rule 'mine' looks ahead"),
        ("feed.prices / feed.prices.mean(0)", "rule 'mine' looks ahead"),
        ("feed.volume", "rule 'mine' failed.*no attribute 'volume'"),
        ("feed.prices[1:]", r"must return \(updates, assets\)"),
    ],
)
def test_a_user_s_rule_that_cheats_or_fails_is_refused(tmp_path, signal, message):
    (tmp_path / "mine.py").write_text(RULE.format(signal))
    with pytest.raises(ConfigError, match=message):
        train(toy.refit(rule="mine", rule_source=str(tmp_path / "mine.py")))


def test_a_span_that_is_too_short_or_a_test_inside_training_is_refused():
    with pytest.raises(DataError, match="too short to train on"):
        train(toy.refit(train_days=8))
    with pytest.raises(ConfigError, match="cannot be tested from"):
        fit_and_score(toy.settings(), toy.prices(), toy.day(140), toy.day(139), toy.day(150))
