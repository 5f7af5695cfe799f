"""What holds for any prices and parameters."""

from dataclasses import replace
from functools import cache, partial

import jax
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from foldcast.config.pools import PoolSettings
from foldcast.pools.closed_form import knots
from foldcast.pools.guardrails import allowed, limits_of
from foldcast.pools.objectives import OBJECTIVES
from foldcast.pools.parameters import initialise
from foldcast.pools.pool import Market, Pool
from foldcast.pools.replay import Leg, replay
from foldcast.pools.runtime import compiled, float64
from foldcast.pools.simulation import Bouts
from tests.pools import toy

ROWS, LENGTH = 6000, 3500
STARTS = np.array([1500, 1501, 1680, 1919, 2000, 2222, 1440, 1777, 2100])  # with two sets, over one group of lanes
seeds = st.integers(0, 2**31)
BOUNDS = {"lower": (0.3, 0, 0.1, 0), "upper": (0.5, 0.4, 0.9, 0.3)}


def pool_settings(assets, **changes):
    return PoolSettings(symbols=tuple("ABCD"[:assets]), chunk_minutes=240, members=2).override(changes)


def walk(seed, assets):
    generator = np.random.default_rng(seed)
    jumps = (generator.random((ROWS, assets)) < 0.001) * generator.normal(0, 0.1, (ROWS, assets))
    return 100 * np.exp((generator.normal(0, 1e-3, (ROWS, assets)) + jumps).cumsum(0))


def drawn(config, seed, prices):
    pool = Pool.of(config)
    forecasts = np.diff(np.log(prices[:: pool.chunk]), axis=0, prepend=0) % 1
    market = Market.of(prices, prices[:: pool.chunk], forecasts)
    return pool, initialise(config.override({"init_seed": seed}), pool.rule), market


@compiled()
def weights(pool, params, market):
    return Bouts.of(pool, params, market, STARTS, LENGTH).weights()


@compiled()
@partial(jax.value_and_grad, argnums=1)
def objective(pool, params, market):
    shared = 5 if pool.form in ("closed", "pair") else 0
    bouts = Bouts.of(pool, params, market, jax.numpy.asarray(STARTS), LENGTH, shared)
    logs = jax.numpy.log(bouts.values(np.array([0, 7, 1440, 1441, LENGTH - 1])))
    stretches = bouts.log_returns(knots(pool, np.array([LENGTH - 1])))  # which the closed form gives without values
    return logs.sum() + OBJECTIVES["returns"](bouts).sum() + 100 * (stretches**2).sum()


@given(st.lists(st.floats(-2, 2), min_size=4, max_size=4), st.sampled_from([None, BOUNDS]))
def test_weights_add_up_to_one_within_their_bounds(changes, bounds):
    pool, limits = guarded(bounds is not None)
    with float64():
        result = np.asarray(allowed(pool, limits, (0.25 + np.array(changes) - np.mean(changes))[:, None, None]))[
            :, 0, 0
        ]
    assert result.sum() == pytest.approx(1, abs=1e-12)
    assert (result >= np.maximum(bounds["lower"] if bounds else 0, 0.025) - 1e-7).all()
    assert (result <= np.array(bounds["upper"] if bounds else 1) + 1e-7).all()


@cache
@float64()
def guarded(bounded):
    config = pool_settings(4, **{"rule": "bounded__momentum", "bounds": BOUNDS} if bounded else {})
    pool = Pool.of(config)
    return pool, limits_of(pool, initialise(config, pool.rule))


@float64()
def test_making_room_for_one_low_weight_keeps_the_others_above_the_floor():
    result = allowed(*guarded(False), np.array([-0.3, 0.026, 0.637, 0.637])[:, None, None])
    assert result[:, 0, 0].tolist() == pytest.approx([0.025, 0.025, 0.475, 0.475])


@pytest.mark.parametrize("rule", ["ensemble__momentum", "ensemble__min_variance", "forecast"])
@settings(max_examples=8)
@given(seed=seeds, row=st.integers(2300, 4900))
def test_later_prices_change_no_earlier_weight(rule, seed, row):
    config, prices = pool_settings(3, rule=rule), walk(seed, 3)
    shocked = np.where(np.arange(ROWS)[:, None] < row, prices, walk(seed + 1, 3))
    with float64():
        before, after = (np.asarray(weights(*drawn(config, seed, series))) for series in (prices, shocked))
    for bout, start in enumerate(STARTS):
        np.testing.assert_array_equal(before[: row - start + 1, ..., bout], after[: row - start + 1, ..., bout])
    np.testing.assert_allclose(before.sum(1), 1, atol=1e-12)
    assert before.min() >= 0.1 / 3 - 1e-9


@settings(max_examples=10)
@given(seed=seeds, cut=st.integers(41 * 4, 190 * 4))
def test_stored_weights_and_values_are_the_same_without_the_later_prices(seed, cut):
    config = toy.settings(3, rule="ensemble__mean_reversion_channel", init_seed=seed, training__parameter_sets=1)
    prices, legs = (
        toy.prices(seed=seed, minutes=360, assets=3),
        [Leg(toy.day(40), config, initialise(config, Pool.of(config).rule))],
    )
    instant = prices.time(cut)

    whole, short = replay(legs, prices), replay(legs, prices.until(instant))

    assert_frame_equal(whole.weights.filter(pl.col("ts") <= instant), short.weights, check_exact=True)
    assert_frame_equal(whole.days.filter(pl.col("known_at") <= instant), short.days, check_exact=True)


@pytest.mark.parametrize(
    ("form", "assets", "changes"),
    [
        ("closed", 3, {"interpolation_minutes": 100, "maximum_change": 3e-3}),
        (
            "pair",
            2,
            {"costs": {"fees": 0.003, "protocol_fee_split": 0.3, "arb_minutes": 7}, "interpolation_minutes": 100},
        ),
        pytest.param("pair", 2, {"costs.fees": 0.2}, marks=pytest.mark.slow),
        pytest.param("kernel", 2, {"costs.fees": 0.003, "interpolation": "approx_optimal"}, marks=pytest.mark.slow),
        ("kernel", 3, {"costs": {"fees": 0.001, "gas_cost": 2, "arb_fees": 0.0005, "arb_minutes": 7}}),
    ],
)
@settings(max_examples=8)
@given(seed=seeds)
def test_each_fast_form_equals_the_recursion(form, assets, changes, seed):
    config = pool_settings(assets, **changes)
    with float64():
        pool, params, market = drawn(config, seed, walk(seed, assets))
        plain = replace(pool, form=Pool.of(config, fast=False).form)
        (value, gradient), (wanted, wanted_gradient) = (objective(each, params, market) for each in (pool, plain))
    assert pool.form == form != plain.form
    assert float(value) == pytest.approx(float(wanted), rel=1e-12)
    for name, expected in wanted_gradient.items():
        np.testing.assert_allclose(gradient[name], expected, rtol=1e-8, atol=1e-10)


@compiled("rows", "day")
def daily_logs(rows, day, pool, market, path):
    return jax.numpy.log(Bouts(pool, market, path, jax.numpy.zeros(1, int), rows).values(np.arange(0, rows, day)))


@pytest.mark.parametrize("minutes", [60, 1440])
@given(seed=seeds)
def test_long_bars_give_the_value_of_minute_bars_where_prices_move_evenly(minutes, seed):
    closes, config = toy.walk(3 * 1440 // minutes + 1, 3, seed), toy.settings(3)
    path = np.random.default_rng(seed).dirichlet([9] * 3, 5)[:, :, None, None]
    filled = np.exp([np.interp(np.arange(4321) / minutes, range(len(closes)), logs) for logs in np.log(closes).T]).T
    pools = [(1, filled, False), (minutes, closes, False), (minutes, closes, True)]

    with float64():
        exact, plain, fast = (
            np.asarray(
                daily_logs(len(prices), 1440 // size, Pool.of(config, size, fast=fast), Market.of(prices, prices), path)
            )
            for size, prices, fast in pools
        )

    np.testing.assert_allclose(fast, plain, atol=1e-12, rtol=0)
    np.testing.assert_allclose(plain, exact, atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    "changes",
    [{"minimum_weight": 1e-4}, {"interpolation": "approx_optimal"}, {"costs": {"fees": 0.01, "noise_trader_ratio": 1}}],
)
def test_no_fast_form_is_picked_where_it_would_differ(changes):
    config = pool_settings(2, **changes)
    assert Pool.of(config).form == Pool.of(config, fast=False).form
