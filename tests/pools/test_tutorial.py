"""The configurations of quantammsim's ensemble tutorial, on bars of six hours."""

import numpy as np
import pytest

from foldcast.pools.fingerprint import from_fingerprint
from foldcast.pools.prices import Prices
from foldcast.pools.replay import Leg, replay
from foldcast.pools.schedule import Refit
from foldcast.pools.training import train
from tests.pools import toy
from tests.support import at

DESCENT = {"method": "gradient_descent", "optimiser": "adam", "base_lr": 0.05, "n_iterations": 500, "batch_size": 16}
STOPPING = {"early_stopping": True, "early_stopping_patience": 100, "val_fraction": 0.2}
BASIC = {
    "tokens": ["BTC", "ETH"], "rule": "ensemble__momentum",
    "startDateString": "2023-01-01 00:00:00", "endDateString": "2024-01-01 00:00:00",
    "initial_pool_value": 1e6, "fees": 0.003, "do_arb": True, "return_val": "daily_log_sharpe", "chunk_period": 1440,
    "n_ensemble_members": 4, "ensemble_init_method": "lhs", "ensemble_init_scale": 0.5, "ensemble_init_seed": 42,
    "optimisation_settings": DESCENT | {"n_parameter_sets": 2},
}  # fmt: skip
WALKED = BASIC | {
    "rule": "ensemble__mean_reversion_channel", "bout_offset": 1440 * 14,
    "startDateString": "2022-06-01 00:00:00", "endDateString": "2024-06-01 00:00:00",
    "optimisation_settings": DESCENT | STOPPING | {"n_iterations": 1000, "early_stopping_metric": "daily_log_sharpe"},
}  # fmt: skip
TUTORIAL = {
    "basic": BASIC,
    "gaussian": BASIC | {"ensemble_init_method": "gaussian"},
    "noise": BASIC | {"price_noise_sigma": 0.001, "optimisation_settings": BASIC["optimisation_settings"] | STOPPING},
    "lvr": BASIC | {"rule": "ensemble__lvr__momentum"},
    "bounded-without-bounds": BASIC | {"rule": "ensemble__bounded__mean_reversion_channel"},
    "bounded": BASIC | {
        "tokens": ["BTC", "ETH", "SOL"], "rule": "ensemble__bounded__mean_reversion_channel",
        "min_weights_per_asset": np.array([0.2, 0.2, 0.1]), "max_weights_per_asset": np.array([0.5, 0.5, 0.3]),
        "optimisation_settings": DESCENT | {"n_parameter_sets": 4},
    },
    "walked": WALKED,
    "single": {key: WALKED[key] for key in WALKED if key != "n_ensemble_members"} | {"rule": "mean_reversion_channel"},
}  # fmt: skip


def test_every_configuration_is_read():
    settings = {name: from_fingerprint(fingerprint) for name, fingerprint in TUTORIAL.items()}
    assert [each.member_count for each in settings.values()] == [4] * 7 + [1]
    assert (settings["walked"].training.patience, settings["walked"].training.bout_offset_minutes) == (100, 20160)
    assert settings["bounded"].bounds.upper == (0.5, 0.5, 0.3)


@pytest.mark.slow
@pytest.mark.parametrize("name", TUTORIAL)
def test_every_configuration_trains_and_runs(name):
    settings = from_fingerprint(TUTORIAL[name])
    prices = Prices(settings.symbols, at("2022-01-01"), 360, toy.walk(4 * 950, len(settings.symbols)))

    fit = train(Refit.of(settings, prices, settings.start, settings.end))
    track = replay([Leg(settings.end, settings, fit.params)], prices)

    weights = track.weights["weight"].to_numpy().reshape(-1, len(settings.symbols))
    assert np.isfinite(fit.history.objectives).all() and len(fit.history) > settings.training.patience
    np.testing.assert_allclose(weights.sum(1), 1)
    if settings.bounds:
        assert (weights > np.array(settings.bounds.lower) - 1e-6).all()
        assert (weights < np.array(settings.bounds.upper) + 1e-6).all()
