"""Our Kronos against outputs of the authors' program, for any weights and shapes in --vectors."""

import json

import numpy as np
import polars as pl
import pytest
import torch

from foldcast.forecasters.kronos.checkpoint import Kronos
from foldcast.forecasters.kronos.generation import Sampler
from foldcast.forecasters.kronos.inputs import clock, standardise, with_amount
from foldcast.forecasters.kronos.layers import Memory
from foldcast.forecasters.kronos.predictor import Predictor
from foldcast.forecasters.kronos.sampling import Filter
from foldcast.forecasters.kronos.shapes import PredictorShape, TokenizerShape
from foldcast.forecasters.kronos.tokenizer import Tokenizer

pytestmark = pytest.mark.reference


def pytest_generate_tests(metafunc):
    folder = metafunc.config.getoption("--vectors") / "kronos"
    for argument, file, key in (("case", "index.json", "cases"), ("published", "published_shapes.json", None)):
        if argument in metafunc.fixturenames:
            found = json.loads((folder / file).read_text()) if (folder / file).exists() else {}
            found = found.get(key, {}) if key else found
            metafunc.parametrize(argument, [item | {"name": name} for name, item in found.items()], ids=list(found))


class Vectors:
    def __init__(self, folder):
        self.index, self.arrays = json.loads((folder / "index.json").read_text()), dict(np.load(folder / "vectors.npz"))
        self.model = Kronos.open(folder)
        self.tokenizer, self.predictor = self.model.tokenizer.cpu(), self.model.predictor.cpu()
        self.ids = torch.stack([self["s1_ids"], self["s2_ids"]], -1)
        self.conditions = self.predictor.conditions(self["stamps"][:, : self.ids.shape[1]])

    def __getitem__(self, name):
        return torch.from_numpy(self.arrays[name])[None]

    def check(self, name, ours):
        tolerance = self.index["suggested_atol"]["logits_and_normalised"]
        expected = self.arrays[name]
        np.testing.assert_allclose(np.reshape(np.asarray(ours), expected.shape), expected, atol=tolerance, rtol=0)


@pytest.fixture
def vectors(request):
    folder = request.config.getoption("--vectors") / "kronos"
    if not folder.is_dir():
        pytest.skip(f"there is no {folder}")
    with torch.no_grad():
        yield Vectors(folder)


def test_inputs(vectors):
    length = vectors.ids.shape[1]
    vectors.check("x_norm", standardise(vectors.arrays["bars"][:length], length, vectors.index["clip"])[0])
    times = pl.from_epoch(pl.Series(vectors.arrays["timestamps"]), "s")
    np.testing.assert_array_equal(clock(times), vectors.arrays["stamps"])


def test_tokenizer(vectors):
    tokenizer, bars = vectors.tokenizer, vectors["x_norm"]
    ids = tokenizer.encode(bars)
    assert torch.equal(ids, vectors.ids)
    assert torch.equal(ids[..., 0] + (ids[..., 1] << tokenizer.shape.s1_bits), vectors["full_ids"])
    vectors.check("latent_unit", tokenizer.latent(bars))
    vectors.check("recon", tokenizer.decode(ids))
    vectors.check("recon_coarse", tokenizer.decode_coarse(ids[..., 0]))
    vectors.check("quantiser_loss", tokenizer.quantiser_loss(tokenizer.latent(bars)))
    vectors.check("tokenizer_loss", tokenizer.loss(bars))


def test_predictor(vectors):
    predictor, ids = vectors.predictor, vectors.ids
    hidden = predictor(ids, vectors.conditions)
    every = torch.arange(2**predictor.shape.s1_bits)[None]
    vectors.check("hidden", hidden)
    vectors.check("s1_logits", predictor.coarse_logits(hidden))
    vectors.check("s2_logits_step", predictor.next_fine_logits(hidden, every, Memory(0)))
    vectors.check("s2_logits_train", predictor.fine_logits(hidden[:, :-1], ids[:, 1:, 0], rotary=True))
    vectors.check("predictor_loss", predictor.losses(ids, vectors.conditions[:, :-1], rotary=True).mean())


def test_the_authors_validation_form_is_ours_without_the_causal_mask(vectors, monkeypatch):
    def unmasked(*parts, is_causal):
        return torch.nn.functional.scaled_dot_product_attention(*parts)

    monkeypatch.setattr("foldcast.forecasters.kronos.predictor.scaled_dot_product_attention", unmasked)
    logits = vectors.predictor.fine_logits(vectors["hidden"][:, :-1], vectors.ids[:, 1:, 0], rotary=True)
    vectors.check("s2_logits_eval_full", logits)


def test_filters(vectors):
    logits = vectors["s1_logits"][0, -vectors.arrays["filter_probs"].shape[1] :]
    vectors.check(
        "filter_probs", torch.stack([Filter(**kind).probabilities(logits) for kind in vectors.index["filters"]])
    )


def test_greedy_forecast(vectors, case):
    length, steps, bars = case["context"], case["horizon"], vectors.arrays["bars"][: case["context"]]
    if "volume" not in case["columns"]:
        bars = bars * [1, 1, 1, 1, 0, 0]
    elif "amount" not in case["columns"]:
        bars = with_amount(bars[:, :5])
    scores, mean, scale = standardise(bars, length, vectors.index["clip"])
    sampler = Sampler(vectors.model, close=3, limit=vectors.index["max_context"], keep=Filter(top_k=1))
    stamps, uniforms = vectors["stamps"][:, : length + steps - 1], torch.full((1, 2, steps, 2), 0.5)
    paths = sampler.generate(torch.from_numpy(scores)[None], stamps, uniforms)
    tolerance = vectors.index["suggested_atol"]["forecast_in_units_of_context_std"]
    for ids, decoded in zip(paths.ids[0], paths.bars[0], strict=True):
        np.testing.assert_array_equal(ids, vectors.arrays[f"{case['name']}_tokens"])
        expected = (vectors.arrays[f"{case['name']}_forecast"] - mean) / scale
        np.testing.assert_allclose(decoded, expected, atol=tolerance, rtol=0)


def test_published_tensor_names_and_sizes(published):
    config = published["config"]
    model = Tokenizer(TokenizerShape(**config)) if "d_in" in config else Predictor(PredictorShape(**config))
    tensors = model.state_dict().items()
    ours = {
        name: {"shape": list(item.shape), "dtype": str(item.dtype).removeprefix("torch.")} for name, item in tensors
    }
    assert ours == published["tensors"]
    assert sum(parameter.numel() for parameter in model.parameters()) == published["parameters"]
