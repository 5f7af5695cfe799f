"""The simulator against quantammsim's outputs on synthetic prices."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from foldcast.pools.fingerprint import from_fingerprint
from foldcast.pools.objectives import OBJECTIVES
from foldcast.pools.parameters import BOUNDS, START, initialise
from foldcast.pools.pool import RESOLUTION, Market, Pool
from foldcast.pools.runtime import compiled, float64
from foldcast.pools.simulation import Bouts
from foldcast.pools.weights import bout_path, rule_outputs

pytestmark = pytest.mark.reference
SHIPPED = Path(__file__).resolve().parents[1] / "vectors"


def index(config):
    path = config.getoption("--vectors") / "pools" / "index.json"
    return json.loads(path.read_text()) if path.exists() else {}


def pytest_generate_tests(metafunc):
    vectors = index(metafunc.config)
    cases = vectors.get("cases", {})
    if "name" in metafunc.fixturenames:
        metafunc.parametrize("name", list(cases))
    if "scored" in metafunc.fixturenames:
        metafunc.parametrize("scored", [name for name, case in cases.items() if case.get("other_objectives")])
    if "start" in metafunc.fixturenames:
        metafunc.parametrize("start", vectors.get("initialisation", []))


def assert_close(actual, expected, scale=None):
    expected = np.asarray(expected, float)
    scale = np.abs(expected).max() if scale is None else scale
    np.testing.assert_allclose(np.reshape(actual, expected.shape), expected, rtol=1e-8, atol=1e-10 * scale)


def settings_of(case, **extra):
    return from_fingerprint({**case["config"], "tokens": list("ABCDEFGHIJKL"[: case["n_assets"]]), **extra})


def load(config, name):
    vectors, folder = index(config), config.getoption("--vectors") / "pools"
    case = vectors["cases"][name]
    settings = settings_of(case)
    pool = Pool.of(settings)
    prices = np.load(folder / vectors["prices"]["file"])["prices"][:, : case["n_assets"]].astype(float)
    params = {
        key: np.array(value, float)[None]
        if key in (START, *BOUNDS)
        else np.reshape(value, (1, settings.member_count, -1))
        for key, value in case["params"].items()
    }
    return case, pool, params, Market.of(prices, prices[:: pool.chunk]), np.load(folder / f"{name}.npz")


def bouts_of(case, pool, params, market):
    outputs, starts, length = rule_outputs(pool, params, market), jnp.array([case["start"]]), case["bout_length"] - 1
    if pool.rule.target:  # quantammsim reads this rule one update into the future
        outputs = jnp.concatenate([outputs[1:], outputs[-1:]])
    return Bouts(pool, market, bout_path(pool, params, outputs, starts // pool.chunk, length), starts, length)


def rounding_ties(gradient, pool):
    """The most that trades whose profit is within rounding of zero add to the gradient.

    quantammsim makes or skips each of those by its rounding error. That changes no value, but each one skipped moves
    a gradient by up to about 1e-6. The cases kept with the tests match without this allowance.
    """
    pool = replace(pool, form="kernel") if pool.form == "pair" else pool  # the pair's kernel takes no hurdle
    hurdles = pool.terms.gas_cost + pool.value * RESOLUTION * np.array([-2, *(2.0 ** np.arange(-10, 3, 0.5) - 1)])
    gradients = [gradient(replace(pool, terms=pool.terms._replace(gas_cost=hurdle))) for hurdle in hurdles]
    return np.abs(np.diff(gradients, axis=0)).sum(0)


@float64()
def test_weights_values_objective_and_gradient_match(pytestconfig, name):
    case, pool, params, market, expected = load(pytestconfig, name)
    training, minutes = settings_of(case).training, expected["minute"]

    @compiled()
    @partial(jax.value_and_grad, has_aux=True)
    def simulate(params, pool, market):
        bouts = bouts_of(case, pool, params, market)
        score = OBJECTIVES[training.objective](bouts)
        if training.turnover_penalty:
            score -= training.turnover_penalty * bouts.turnover()
        series = {
            "weights": bouts.weights(minutes),
            "reserves": bouts.reserves(minutes),
            "value": bouts.values(minutes),
        }
        return score.sum(), series | {"rule_outputs": rule_outputs(pool, params, market)[1:]}

    (objective, series), gradient = simulate(params, pool, market)

    for key, actual in series.items():
        assert_close(actual, expected[key])
    assert_close(objective, case["objective"])

    def flat(gradient):
        return np.concatenate([np.ravel(gradient[key]) for key in case["gradient"]])

    wanted = flat(case["gradient"])
    allowance = 1e-8 * np.abs(wanted) + 1e-10 * np.abs(wanted).max()
    if case["arbitrage_check"] == "tolerant" and pytestconfig.getoption("--vectors").resolve() != SHIPPED:
        allowance += rounding_ties(lambda pool: flat(simulate(params, pool, market)[1]), pool)
    np.testing.assert_array_less(np.abs(flat(gradient) - wanted), allowance + 1e-300)


@float64()
def test_other_objectives_match(pytestconfig, scored):
    case, pool, params, market, _ = load(pytestconfig, scored)

    @compiled()
    def score(params, pool, market):
        bouts = bouts_of(case, pool, params, market)
        return {name: OBJECTIVES[name](bouts) for name in case["other_objectives"]}

    actual = {name: value.item() for name, value in score(params, pool, market).items()}
    assert actual == pytest.approx(case["other_objectives"], rel=1e-8)


def test_initial_parameters_match(start):
    settings = settings_of(start).override({"training.parameter_sets": start["n_parameter_sets"]})
    if settings.init == "gaussian":  # quantammsim ignores the seed and the scale here
        settings = settings.override({"init_seed": 0, "init_scale": 0.5})

    params = initialise(settings, Pool.of(settings).rule)

    assert params.keys() == start["params"].keys()
    for key, value in start["params"].items():
        assert_close(params[key], value, 1)
