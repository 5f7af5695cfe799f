from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

from foldcast.config.sweep import NetworkParameters, TreeParameters
from foldcast.errors import ModelError
from foldcast.tabular import network
from foldcast.tabular.training import score, train

NETWORK = NetworkParameters(epochs=3, batch_size=128, layers=[32, 16], dropout=0.1)
TREES = TreeParameters(epochs=3, rounds_per_epoch=20, learning_rate=0.1, feature_fraction=0.5)
both = pytest.mark.parametrize("parameters", [NETWORK, TREES], ids=["network", "lightgbm"])


@both
def test_a_planted_signal_is_found_on_later_eras(table, parameters):
    later = table.split.holdout
    assert score(table, later, train(table, parameters).model.predict(table, later))["corr"] > 0.35


@both
def test_the_seed_alone_decides_the_result(table, parameters):
    state = torch.get_rng_state()
    first, again, other = (train(table, parameters.model_copy(update={"seed": seed})) for seed in (1, 1, 2))
    assert first.model == again.model
    assert first.metrics == again.metrics != other.metrics
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    "parameters",
    [
        NetworkParameters(epochs=8, batch_size=128),
        TreeParameters(epochs=6, rounds_per_epoch=20, learning_rate=0.5, feature_fraction=1),
    ],
)
def test_the_best_epoch_of_an_overfitting_run_is_kept(table, parameters):
    epochs, rows = [], table.split.validation
    fit = train(table, parameters, epochs.append)
    assert fit.metrics == min(epochs, key=lambda epoch: epoch["val_loss"]) != epochs[-1]
    assert epochs[-1]["train_loss"] < epochs[0]["train_loss"]
    assert score(table, rows, fit.model.predict(table, rows))["loss"] == pytest.approx(fit.metrics["val_loss"])


@both
def test_training_never_reads_the_holdout_or_purged_eras(table, parameters):
    unused = ~np.isin(np.arange(table.rows.height), [*table.split.train, *table.split.validation])
    features = np.where(unused[:, None], np.int8(99), table.features)
    rows = table.rows.with_columns(target=pl.Series(np.where(unused, np.float32(7), table.target)))
    assert train(replace(table, features=features, rows=rows), parameters).model == train(table, parameters).model


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
def test_shifted_and_constant_features_do_no_harm(table, precision, monkeypatch):
    monkeypatch.setattr(network, "_training_type", lambda: precision)
    features = table.features + np.int8(120)
    features[:, -1] = -128
    assert train(replace(table, features=features), NETWORK).metrics["val_corr"] > 0.35


def test_weight_decay_shrinks_the_weights(table):
    learners = [network.Learner(table, NETWORK.model_copy(update={"wd": wd})) for wd in (0, 20)]
    for learner in learners:
        learner.train_epoch()
    free, decayed = (learner.network.weights[0].norm() for learner in learners)
    assert decayed < 0.8 * free


def test_the_schedule_is_torchs_one_cycle():
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1, 2000, pct_start=0.25, final_div_factor=4000)
    for step in range(1999):
        group = optimizer.param_groups[0]
        assert network.one_cycle(step / 2000) == pytest.approx((group["lr"], group["momentum"]), abs=0.005)
        optimizer.step()
        schedule.step()


def test_a_diverging_run_says_what_to_do(table):
    with pytest.raises(ModelError, match="lower learning_rate"):
        train(table, NETWORK.model_copy(update={"learning_rate": 1e30}))
