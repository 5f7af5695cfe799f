from datetime import timedelta

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from foldcast.config.members import CanarySettings
from foldcast.forecasters.canary import canary
from tests.support import at

DAYS = pl.datetime_range(at("2022-01-01"), at("2023-12-31"), "1d", eager=True)
BREAK = at("2023-03-01")
SETTINGS = CanarySettings()


def predictions(seed=0, factor=1.0):
    """Two members that agree but for noise, until the bands of Chronos-2 grow by `factor`."""
    random, parts = np.random.default_rng(seed), []
    for symbol in "ABC":
        for name, growth in (("kronos-local", 1), ("chronos-2", factor)):
            half = np.exp(random.normal(0, 0.15, len(DAYS))) * np.where(DAYS >= BREAK, growth, 1)
            middle = 100 + random.normal(0, 0.1, len(DAYS))
            rows = pl.DataFrame({"origin_ts": DAYS, "p10": middle - half, "p50": middle, "p90": middle + half})
            parts.append(rows.with_columns(symbol=pl.lit(symbol), model_name=pl.lit(name)))
    usual = {"asset_class": "crypto", "horizon": "1h", "origin_kind": "grid", "in_sample": False, "steps": 1}
    return pl.concat(parts).with_columns(**{name: pl.lit(value) for name, value in usual.items()})


def trips(rows):
    return canary(rows, SETTINGS).filter("tripped")["ts"]


def test_it_trips_within_a_week_of_a_break_and_then_rests():
    found = trips(predictions(factor=3))
    assert BREAK < found[0] <= BREAK + timedelta(days=7)
    assert found.diff().min() >= timedelta(days=SETTINGS.cooldown_days)


def test_it_rarely_trips_on_a_steady_market():
    assert sum(len(trips(predictions(seed))) for seed in range(10)) <= 2  # in twenty years


@given(days=st.integers(1, len(DAYS) - 1))
def test_a_day_and_its_threshold_use_earlier_origins_alone(days):
    rows, end = predictions(factor=3), DAYS[days]
    then = canary(rows.filter(pl.col("origin_ts") < end), SETTINGS)
    assert_frame_equal(then, canary(rows, SETTINGS).filter(pl.col("ts") <= end))


def test_there_is_no_threshold_without_enough_history():
    thresholds = canary(predictions(), SETTINGS)["threshold"]
    assert thresholds.is_null().arg_min() == SETTINGS.min_history_days + SETTINGS.window_days


def test_release_origins_and_pretraining_rows_do_not_count():
    rows, after = predictions(factor=3), pl.col("origin_ts") >= BREAK
    assert trips(rows.with_columns(in_sample=after)).is_empty()
    assert trips(
        rows.with_columns(origin_kind=pl.when(after).then(pl.lit("release")).otherwise("origin_kind"))
    ).is_empty()


def test_one_member_alone_gives_no_rows():
    assert canary(predictions().filter(model_name="chronos-2"), SETTINGS).is_empty()
    assert canary(predictions().clear(), SETTINGS).is_empty()
