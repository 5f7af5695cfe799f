from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from scipy.stats import norm

from foldcast.config.members import ChronosSettings
from foldcast.errors import ModelError
from foldcast.forecasters.chronos import Chronos, prediction_length, sum_quantiles
from foldcast.forecasters.chronos_model import library_pipeline
from foldcast.forecasters.protocol import LEVELS
from tests.forecasters.kit import assert_sound, awkward_bars, hourly, market, window_of, windows

OPTIONS = [{}, {"input": "prices"}, {"covariates": True}]


def chronos(folder, **options):
    return Chronos(ChronosSettings(model=str(folder), context=128, **options))


@pytest.mark.parametrize("options", OPTIONS)
def test_the_rearranged_model_gives_the_librarys_output(tiny_chronos, options):
    member = chronos(tiny_chronos, **options)
    tasks = [member.task(window) for window in [*windows("SIM-FX1", 129, 3), *windows("SIM-FX1", 70, 1)]]
    ours, theirs = (np.stack(side.predict(tasks, 32)) for side in (member.pipeline(), library_pipeline(tiny_chronos)))
    np.testing.assert_allclose(ours, theirs, atol=1e-4 * theirs.std())


@pytest.mark.parametrize("options", OPTIONS)
def test_nothing_is_shared_between_origins(tiny_chronos, options):
    member, batch = chronos(tiny_chronos, **options), windows("SIM-STOCK1", 129, 20)
    together, alone = member.forecast(batch), np.concatenate([member.forecast([window]) for window in batch])
    np.testing.assert_allclose(alone, together, rtol=0, atol=1e-6 if options.get("covariates") else 0)


@pytest.mark.parametrize("options", OPTIONS)
@given(bars=awkward_bars())
def test_quantiles_are_finite_and_ordered_for_any_valid_bars(tiny_chronos, options, bars):
    assert_sound(chronos(tiny_chronos, **options).forecast([window_of(bars)]))


def test_nights_and_weekends_take_no_place(tiny_chronos):
    (window,) = windows("SIM-STOCK1", 129, 1)
    np.testing.assert_allclose(
        chronos(tiny_chronos).task(window)["target"], window.bars["close"].log().diff()[1:] * 1e4, atol=1e-3
    )


def test_missing_bars_are_shown_as_missing(tiny_chronos):
    bars = hourly(np.exp(np.arange(200) / 1e4)).filter(~pl.int_range(pl.len()).is_between(195, 197))
    np.testing.assert_allclose(
        chronos(tiny_chronos).task(window_of(bars))["target"][-6:], [1, np.nan, np.nan, np.nan, 2, 1], rtol=1e-5
    )


def test_a_short_day_asks_for_the_same_length_as_a_full_one():
    (window,) = windows("SIM-STOCK1", 129, 1)
    assert {prediction_length(replace(window, steps=(1, steps))) for steps in (4, 7, 24, 25)} == {32}


def test_a_days_band_is_that_of_the_sum_of_its_steps():
    levels = np.linspace(0.001, 0.999, 99)
    steps = np.tile(norm.ppf(levels)[:, None], 25) + 0.1
    np.testing.assert_allclose(sum_quantiles(steps, levels, 0), 2.5 + 5 * norm.ppf(LEVELS), atol=0.4)


def test_a_folder_that_is_no_checkpoint_is_refused(tmp_path):
    for name, message in (
        ("config.json", "is missing"),
        ("model.safetensors", "is missing"),
        ("README", "not a Chronos-2"),
    ):
        with pytest.raises(ModelError, match=message):
            chronos(tmp_path).forecast(windows("SIM-COIN1", 129, 1))
        (tmp_path / name).write_text("{}")


def test_the_real_weights_give_bands_that_cover(real_chronos):
    member = Chronos(ChronosSettings(context=128))
    batch = windows("SIM-COIN1", member.context, 64)
    low, _, high = member.forecast(batch)[:, 0].T
    moves = dict(market().bars("SIM-COIN1").select("closed_at", pl.col("close").log().diff().shift(-1)).iter_rows())
    outcome = np.array([moves[window.origin] for window in batch])
    assert 0.65 < ((low <= outcome) & (outcome <= high)).mean() < 0.95
