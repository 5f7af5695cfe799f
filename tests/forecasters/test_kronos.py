import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from benchmarks._inputs import write_random_weights
from foldcast.config.base import validate
from foldcast.config.members import KronosSettings
from foldcast.errors import ConfigError, ModelError
from foldcast.forecasters.kronos.checkpoint import Kronos
from foldcast.forecasters.kronos.generation import Sampler
from foldcast.forecasters.kronos.inputs import Returns, ohlcv
from foldcast.forecasters.kronos.sampling import draw, path_quantiles, stratified_uniforms
from foldcast.forecasters.protocol import Training, Unavailable
from foldcast.keys import digest, file_digest
from tests.forecasters.kit import CUT, assert_sound, awkward_bars, hourly, market, member, window_of, windows
from tests.support import at


@pytest.fixture(scope="module", params=["kronos-base", "kronos-event", "kronos-local", "kronos-local-event"])
def forecaster(request, published, local, tmp_path_factory):
    built = member(request.param, published, folder=".")
    if not request.param.endswith("event"):
        return built.load(local) if request.param == "kronos-local" else built
    folder = tmp_path_factory.mktemp("adapter")
    built.fit(Training(market().at(CUT), "crypto", 0, None, local), folder)
    return built.load(folder)


@given(bars=awkward_bars())
def test_quantiles_are_finite_and_ordered_for_any_valid_bars(forecaster, bars):
    assert_sound(forecaster.forecast([window_of(bars)]))


@pytest.mark.parametrize("symbol", ["SIM-COIN1", "SIM-STOCK1"])
def test_a_forecast_depends_on_neither_its_batch_nor_its_thread(forecaster, symbol):
    batch = windows(symbol, forecaster.context, 9)
    with ThreadPoolExecutor(2) as threads:
        parts = list(threads.map(forecaster.forecast, [batch[:1], batch[1:4], batch[4:]]))
    np.testing.assert_array_equal(np.concatenate(parts), forecaster.forecast(batch))


def test_the_seed_sets_the_paths(forecaster):
    (window,) = windows("SIM-COIN1", forecaster.context, 1)
    first, again, other = forecaster.forecast([window, window, replace(window, seed=1)])
    assert (first == again).all() and (first != other).any()


def test_a_coin_that_costs_next_to_nothing_gets_the_same_returns(forecaster):
    closes = np.exp(np.random.default_rng(0).normal(0, 0.01, 300).cumsum())
    dear, cheap = (forecaster.forecast([window_of(hourly(closes * price))]) for price in (2**10, 2**-17))
    np.testing.assert_allclose(cheap, dear, atol=1e-9)


def test_cached_paths_equal_a_full_pass_for_each_path_and_step(published):
    sampler = Sampler(Kronos.load(published / "Kronos-Tokenizer-base", published / "Kronos-base"), close=3, limit=512)
    generator = torch.Generator().manual_seed(0)
    bars, stamps = torch.randn(2, 20, 6, generator=generator), torch.randint(7, (2, 25, 5), generator=generator)
    uniforms = torch.from_numpy(np.stack([stratified_uniforms(seed, 10, 6) for seed in range(2)]))
    cached = sampler.generate(bars, stamps, uniforms)
    with torch.inference_mode():
        full = sampler._sliding(sampler.tokenizer.encode(bars), sampler.predictor.conditions(stamps), uniforms)
    assert torch.equal(cached.ids, full.ids) and len(cached.ids[0].unique(dim=0)) == 10
    torch.testing.assert_close(cached.bars, full.bars, atol=1e-4, rtol=0)


def test_quantiles_come_from_the_paths_and_not_their_mean():
    np.testing.assert_allclose(path_quantiles(np.arange(1.0, 100)), [10, 50, 90])
    np.testing.assert_allclose(path_quantiles(np.arange(101.0)), [10, 50, 90], atol=1)
    with pytest.raises(ConfigError, match="at least 10 paths"):
        path_quantiles(np.zeros(1))
    with pytest.raises(ConfigError, match="paths"):
        validate(KronosSettings, {"paths": 1}, "foldcast.toml")


def test_thirty_paths_cover_what_they_claim():
    low, _, high = path_quantiles(np.random.default_rng(0).random((30, 5000))).T
    assert (high - low).mean() == pytest.approx(0.8, abs=0.005)


@given(seed=st.integers(0, 2**63 - 1), paths=st.integers(10, 100), steps=st.integers(1, 30))
def test_each_step_has_one_uniform_in_each_stratum(seed, paths, steps):
    spread = np.sort(stratified_uniforms(seed, paths, steps), axis=0) * paths - np.arange(paths)[:, None, None]
    assert spread.min() > -1e-4 and spread.max() < 1 + 1e-4


def test_stratified_paths_sum_like_independent_ones_with_steadier_quantiles():
    uniforms = np.stack([stratified_uniforms(seed, 64, 24)[..., 0] for seed in range(200)], 1)
    sums = (uniforms - 0.5).sum(-1) / np.sqrt(24 / 12)
    assert sums.std() == pytest.approx(1, abs=0.03)
    assert path_quantiles(sums)[:, 2].std() < 0.7 * 0.21  # the error of p90 from 64 independent normal draws


def test_draws_follow_their_distribution():
    ids = draw(torch.tensor([[[0, 0.25, 0, 0.75, 0]]]), torch.arange(1, 101)[None] / 100)
    assert ids[0].bincount(minlength=5).tolist() == [0, 25, 0, 75, 0]


@given(seed=st.integers(0, 99))
def test_scaled_returns_turn_back_into_the_same_path(seed):
    level = np.random.default_rng(seed).normal(0, 0.01, 240).cumsum()
    inputs = Returns(24)
    features, unit = inputs.features(ohlcv(hourly(np.exp(level)))[None], 24)
    path = inputs.log_returns(features[:, None, 24:, inputs.close], None, unit)
    np.testing.assert_allclose(path[0, 0], level[-24:] - level[-25], atol=2e-3)


@pytest.mark.parametrize("size", ["mini", "small"])
def test_other_sizes_load_with_their_own_tokenizer(published, size):
    assert_sound(member(f"kronos-{size}", published, folder=".").forecast(windows("SIM-FX1", 32, 1)))


def test_fixed_time_tables_load(published, tmp_path):
    write_random_weights(tmp_path, "Kronos-mini", learn_te=False, d_model=32, n_layers=1, s1_bits=5, s2_bits=5)
    assert "time_emb.hour_embed.emb.weight" in load_file(tmp_path / "Kronos-mini" / "model.safetensors")
    assert not Kronos.load(published / "Kronos-Tokenizer-2k", tmp_path / "Kronos-mini").predictor.shape.learn_te


def rewrite(folder, change):
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    change(tensors)
    save_file(tensors, folder / "model.safetensors")


def reconfigure(folder, **changes):
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: rewrite(folder, lambda tensors: tensors.pop("norm.weight")), r"1 missing \(norm.weight"),
        (lambda folder: rewrite(folder, lambda tensors: tensors.update(extra=torch.ones(1))), r"1 unexpected \(extra"),
        (lambda folder: reconfigure(folder, ff_dim=8), "wrongly sized"),
        (lambda folder: reconfigure(folder, n_heads=5), "multiple of twice n_heads"),
        (lambda folder: (folder / "config.json").write_text("{"), "not a Kronos predictor"),
        (lambda folder: (folder / "model.safetensors").write_text("version https://git-lfs"), "cannot read"),
        (shutil.rmtree, "is missing: set kronos.folder"),
    ],
)
def test_a_bad_checkpoint_is_refused_and_changes_the_key(published, tmp_path, damage, message):
    shutil.copytree(published, tmp_path / "weights")
    base = member("kronos-base", tmp_path, folder="weights")
    key = digest(base.identity())
    assert key == digest(member("kronos-base", published, folder=".").identity())
    damage(tmp_path / "weights" / "Kronos-base")
    with pytest.raises(ModelError, match=message):
        base.forecast(windows("SIM-COIN1", 32, 1))
    assert digest(base.identity()) != key


def test_a_failed_download_names_the_model_and_the_way_out(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError("403 Forbidden")

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(ModelError, match=r"cannot download NeoQuasar/Kronos.*403 Forbidden.*kronos-local"):
        member("kronos-mini", tmp_path).forecast(windows("SIM-COIN1", 32, 1))


def test_without_a_folder_the_weights_come_from_the_hub(published, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda repo, name: published / repo.split("/")[1] / name)
    batch = windows("SIM-COIN1", 32, 1)
    from_hub, from_folder = (
        member("kronos-small", tmp_path, paths=11),
        member("kronos-small", published, paths=11, folder="."),
    )
    np.testing.assert_array_equal(from_hub.forecast(batch), from_folder.forecast(batch))


def test_training_is_repeatable_and_blind_to_later_bars(local, tmp_path):
    torch.rand(3)  # the global generator plays no part
    member("kronos-local", tmp_path).fit(
        Training(market().at(CUT).only(market().symbols()), None, 0, None, None), tmp_path
    )
    assert file_digest(tmp_path) == file_digest(local)


@pytest.mark.parametrize(("rate", "promoted"), [(0.01, True), (30, False)])
def test_a_new_version_is_promoted_only_if_it_does_better_on_later_bars(local, tmp_path, rate, promoted):
    refit = member("kronos-local", tmp_path, local={"learning_rate": rate, "refit_steps": 10})
    fit = refit.fit(Training(market().at(at("2023-04-01")), None, 1, local, None), tmp_path)
    assert fit.promoted is promoted and fit.metrics["holdout_from"] > "2023-01-01"
    assert (fit.metrics["holdout_loss"] < fit.metrics["incumbent_loss"]) is promoted


def test_too_little_history_says_what_to_do(tmp_path):
    with pytest.raises(Unavailable, match=r"192 bars .* move forecast.start later"):
        member("kronos-local", tmp_path).fit(Training(market().at(at("2022-01-05")), None, 0, None, None), tmp_path)


def test_building_members_and_their_keys_loads_no_torch():
    script = """
import sys
from pathlib import Path
from foldcast.config.settings import Settings
from foldcast.forecasters.registry import BUILT_IN, build_members
for member in build_members(Settings(forecast={"start": "2024-01-01", "members": BUILT_IN[:-1]}), Path()).values():
    member.identity()
print(sorted({"torch", "transformers", "huggingface_hub", "scipy"} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"


@pytest.mark.slow
@pytest.mark.parametrize("size", ["mini", "small", "base"])
def test_the_published_weights_where_the_hub_serves_them(size, tmp_path):
    """Weights that were wired wrongly would load, but would not give bands of about the right size."""
    real = member(f"kronos-{size}", tmp_path, context=256, paths=30)
    batch = windows("SIM-COIN1", real.context, 30)
    try:
        low, middle, high = real.forecast([replace(window, steps=(1,)) for window in batch])[:, 0].T
    except ModelError as error:
        if "cannot download" not in str(error):
            raise
        pytest.skip(str(error))
    move = np.array([window.bars["close"].log().diff().std() for window in batch])
    assert 0.7 < np.median((high - low) / move) < 6 and np.median(np.abs(middle) / move) < 1
