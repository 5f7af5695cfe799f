"""Training, its settings, and the walk-forward statistics."""

import json
import tomllib
from dataclasses import replace
from datetime import timedelta
from typing import get_args

import jax
import numpy as np
import polars as pl
import pytest

from foldcast.config.pools import Objective, PoolSettings, Training
from foldcast.errors import ConfigError
from foldcast.pools import optimiser, training
from foldcast.pools.fingerprint import from_fingerprint, parse_settings
from foldcast.pools.objectives import OBJECTIVES
from foldcast.pools.prices import Prices, with_forecasts
from foldcast.pools.schedule import Refit
from foldcast.pools.walk_forward import adjusted_sharpe, boundaries, rademacher
from tests.docs import examples
from tests.support import at

PRICES = Prices(
    ("A", "B"), at("2023-01-01"), 60, np.exp(np.random.default_rng(0).normal(0, 0.005, (2400, 2)).cumsum(0))
)


def refit(prices=PRICES, **options):
    settings = PoolSettings(symbols=("A", "B"), train_days=60, training=Training(**{"iterations": 24} | options))
    return Refit.through(settings, prices, at("2023-04-01"))


def test_training_raises_the_objective_and_moves_every_member():
    usual = refit()
    gentle = usual.settings.override({"init": "gaussian", "initial.k_per_day": 1})  # no guardrail hides the gradient
    history = training.train(replace(usual, settings=gentle)).history
    assert (np.mean(history.objectives[-5:], 0) > np.mean(history.objectives[:5], 0)).all()
    assert (history.params[-1]["log_k"] != history.params[0]["log_k"]).all()
    assert (history.params[-1]["initial_weights_logits"] == 1).all()
    assert not jax.config.jax_enable_x64


def test_an_interrupted_run_resumes_to_the_same_result(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    noisy, steps = refit(price_noise_sigma=0.001, schedule="cosine"), []

    def interrupt(amount):
        steps.append(amount)
        if sum(steps) == 13:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        training.train(noisy, checkpoint=tmp_path / "run", advance=interrupt)
    resumed = training.train(noisy, checkpoint=tmp_path / "run", advance=steps.append)

    assert steps[14] == 13
    np.testing.assert_equal(resumed.history.params, training.train(noisy).history.params)
    assert resumed.score != training.train(refit(schedule="cosine")).score


def test_a_batch_taken_in_pieces_gives_the_same_update(monkeypatch):
    dense = refit(objective="sharpe", optimiser="sgd", iterations=0)
    whole = training.train(dense).history
    monkeypatch.setattr(optimiser, "PIECE_CELLS", 10_000)  # two bouts
    plain = optimiser.update.__wrapped__
    monkeypatch.setattr(optimiser, "update", jax.jit(lambda *given: plain(*given), static_argnums=0))

    pieces = training.train(dense).history

    np.testing.assert_allclose(pieces.objectives, whole.objectives, rtol=1e-10)
    np.testing.assert_allclose(pieces.params[0]["log_k"], whole.params[0]["log_k"], rtol=1e-12)


def test_later_prices_change_no_fit():
    closes = PRICES.closes.copy()
    closes[PRICES.row(at("2023-04-01")) + 1 :] *= [3, 1]
    assert refit(replace(PRICES, closes=closes)).key == refit().key


def test_training_stops_when_validation_stalls():
    history = training.train(refit(patience=2, iterations=500, base_lr=1)).history
    assert len(history) == history.best + 3 < 500


def test_a_set_that_is_not_finite_starts_again():
    start = training.train(refit(iterations=0)).history.params[0]
    broken = start | {"log_k": start["log_k"] * np.array([np.nan, 1])[:, None, None]}
    assert np.isfinite(training.train(refit(), params=broken).history.scores).all()


def test_without_validation_the_average_of_late_updates_is_kept():
    fit = training.train(refit(val_fraction=0, swa=True, swa_every=3))
    average = np.mean([fit.history.params[index]["log_k"] for index in (18, 21, 24)], axis=0)
    assert any(np.allclose(fit.params["log_k"][0], each, rtol=1e-14) for each in average)


@pytest.mark.parametrize("schedule", ["cosine", "exponential", "warmup_cosine"])
def test_schedules_peak_at_the_base_rate_and_end_at_its_fraction(schedule):
    rates = optimiser.learning_rates(Training(schedule=schedule, warmup_steps=10, lr_decay_ratio=10))
    assert (rates.max(), rates[-1]) == pytest.approx((0.05, 0.005))


@pytest.mark.parametrize("method", ["uniform", "exponential", "stratified"])
def test_bouts_start_at_distinct_offsets(method):
    offsets = training.bout_offsets(Training(sample_method=method), 8, np.random.default_rng(0))
    assert sorted(offsets) == list(range(8))


def test_a_forecast_counts_from_its_origin_until_its_target():
    origin = at("2023-01-01T01:30")
    served = pl.DataFrame(
        [{"symbol": "B", "origin_ts": origin, "target_ts": origin + timedelta(hours=2), "score": 0.5}]
    )
    assert with_forecasts(PRICES, served).forecasts[:5].tolist() == [[0, 0], [0, 0], [0, 0.5], [0, 0.5], [0, 0]]


def test_walk_forward_cuts_and_adjustment():
    assert boundaries(at("2023-01-01"), at("2023-02-01"), 2) == [at(f"2023-01-{day:02}") for day in (1, 11, 21, 31)]
    series = np.random.default_rng(1).normal(0, 0.01, 365)
    both_ways = np.stack([series, -series])  # the mean of |N(0, 1)|, over a year
    assert rademacher(both_ways) == pytest.approx(np.sqrt(2 / np.pi), rel=0.1)
    assert rademacher(100 * both_ways) == pytest.approx(rademacher(both_ways))
    assert adjusted_sharpe(10, 0.5, 365) == pytest.approx(9 - 8.1486, abs=1e-4)


def test_the_manual_s_settings_and_objectives_exist():
    typed = parse_settings(tomllib.loads(examples("pools.md", "toml")[0])["pools"]["majors"])
    fingerprint = parse_settings(json.loads(examples("pools.md", "json")[0]))
    assert (typed.hooks, fingerprint.training.batch_size, fingerprint.end) == (
        ["ensemble", "bounded"],
        16,
        at("2024-01-01"),
    )
    assert set(OBJECTIVES) == set(get_args(Objective))


def test_bounds_at_the_top_of_a_fingerprint_are_kept_as_given():
    bounds = {"min_weights_per_asset": np.array([0.2, 0.2, 0.1]), "max_weights_per_asset": np.array([0.5, 0.5, 0.3])}
    assert from_fingerprint({"rule": "bounded__momentum"} | bounds).bounds.frozen
    assert not from_fingerprint({"rule": "bounded__momentum", "learnable_bounds_settings": bounds}).bounds.frozen


@pytest.mark.parametrize(
    ("fingerprint", "message"),
    [
        ({"optimisation_settings": {"base_rl": 1}}, "unknown key 'optimisation_settings.base_rl'"),
        ({"rule": "ensemble__reclamm"}, "unsupported rule 'reclamm'"),
        ({"rule": "rvr__momentum"}, "unsupported hook 'rvr'"),
        ({"optimisation_settings": {"method": "bfgs"}}, "method = 'bfgs' is unsupported"),
        ({"chunk_period": 0}, "chunk_period: Input should be greater"),
        ({"min_weights_per_asset": [0.5] * 3, "max_weights_per_asset": [0.9] * 3}, "impossible bounds"),
    ],
)
def test_a_bad_fingerprint_is_named(fingerprint, message):
    with pytest.raises(ConfigError, match=message):
        from_fingerprint(fingerprint)
