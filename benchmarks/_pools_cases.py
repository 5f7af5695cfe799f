"""The work that both programs are timed on. NumPy only, so that the peer's environment can import it."""

import numpy as np

DAY = 1440
TUTORIAL = {
    "tokens": ["BTC", "ETH"],
    "rule": "ensemble__momentum",
    "startDateString": "2023-01-01 00:00:00",
    "endDateString": "2024-01-01 00:00:00",
    "fees": 0.003,
    "n_ensemble_members": 4,
    "ensemble_init_method": "lhs",
    "optimisation_settings": {
        "optimiser": "adam",
        "base_lr": 0.05,
        "n_iterations": 500,
        "batch_size": 16,
        "n_parameter_sets": 2,
    },
}
# quantammsim fails on the bounded example unless there are as many members as assets.
BOUNDED = TUTORIAL | {
    "tokens": ["BTC", "ETH", "SOL"],
    "rule": "ensemble__bounded__mean_reversion_channel",
    "n_ensemble_members": 3,
    "learnable_bounds_settings": {"min_weights_per_asset": [0.2, 0.2, 0.1], "max_weights_per_asset": [0.5, 0.5, 0.3]},
    "optimisation_settings": TUTORIAL["optimisation_settings"] | {"n_parameter_sets": 4},
}
COMPARED = {
    "no-fees": TUTORIAL | {"fees": 0.0},
    "fees": TUTORIAL | {"endDateString": "2023-03-15 00:00:00"},
    "fees-3-assets": BOUNDED | {"endDateString": "2023-01-21 00:00:00"},
}
_RULES = ("anti_momentum", "mean_reversion_channel", "power_channel", "difference_momentum", "min_variance")
_OBJECTIVES = ("returns_over_hodl", "weekly_var_95%_trad", "sharpe", "calmar", "ulcer", "daily_var_95%")
# One setting changed at a time. The objectives stand for their families.
SURVEYS = {
    "rules": {rule: COMPARED["no-fees"] | {"rule": f"ensemble__{rule}"} for rule in _RULES},
    "objectives": {name: COMPARED["no-fees"] | {"return_val": name} for name in _OBJECTIVES},
    "markets": {
        "gas": COMPARED["fees"] | {"gas_cost": 1.0},
        "gas-without-fees": COMPARED["fees"] | {"gas_cost": 1.0, "fees": 0.0},
        "noise-traders": COMPARED["fees"] | {"noise_trader_ratio": 0.5},
        "lvr": COMPARED["fees"] | {"rule": "ensemble__lvr__momentum"},
        "approx-optimal": COMPARED["fees"] | {"weight_interpolation_method": "approx_optimal"},
        "turnover-penalty": COMPARED["fees"] | {"turnover_penalty": 1.0},
    },
}
FIRST_MINUTE = "2022-01-01"


def minute_prices(assets: int) -> np.ndarray:
    """Correlated random walks as volatile as crypto: a year of burn-in, the tutorial's year, and a few days more."""
    shocks = np.random.default_rng(0).standard_normal((740 * DAY, assets + 1))
    return 100 * np.exp(np.cumsum(6e-4 * (shocks[:, :1] + shocks[:, 1:]), axis=0))
