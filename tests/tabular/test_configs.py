import json
import math

import optuna
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from foldcast.config.sweep import FAMILIES, Hyperband, Parameter
from foldcast.errors import ConfigError
from foldcast.tabular.configs import load_config
from foldcast.tabular.distributions import decode, dimension
from foldcast.tabular.hyperband import HyperbandRule
from tests.docs import ROOT, examples

BASE = {"method": "random", "parameters": {"epochs": {"value": 1}}}
Z = 0.6744897501960817  # the normal distribution's upper quartile


def load(tmp_path, text, name="night.yaml"):
    (tmp_path / name).write_text(text)
    return load_config(tmp_path / name)


@pytest.mark.parametrize("text", examples("sweeps.md", "yaml"))
def test_the_manuals_configurations_load_from_yaml_and_json(tmp_path, text):
    config = load(tmp_path, text)
    assert config.name == "night"
    assert load(tmp_path, json.dumps(config.model_dump(exclude_unset=True), indent="\t"), "b.json") == config


def test_the_manual_has_every_default():
    rows = [line.split("|")[1:4] for line in (ROOT / "docs/sweeps.md").read_text().splitlines() if line[:3] == "| `"]
    cells = {row[0].strip(" `"): row[1:] for row in rows}
    for column, family in enumerate(FAMILIES.values()):
        for name, default in family().model_dump(exclude={"model"}).items():
            assert cells[name][column].strip() == str(default)


def test_exponents_are_numbers_and_the_bounds_decide_the_distribution(tmp_path):
    text = "method: random\nparameters: {wd: {values: [1e-3]}, epochs: {min: 1, max: 3}, dropout: {min: 0, max: 5e-1}}"
    parameters = load(tmp_path, text).parameters
    assert parameters["wd"].values == [0.001]
    assert [item.distribution for item in parameters.values()] == ["categorical", "int_uniform", "uniform"]


@pytest.mark.parametrize(
    ("keys", "upper_quartile"),
    [
        ({"distribution": "uniform", "min": 2, "max": 6}, 5),
        ({"distribution": "q_uniform", "min": 0, "max": 100, "q": 8}, 72),
        ({"distribution": "log_uniform", "min": -8, "max": 0}, math.exp(-2)),
        ({"distribution": "log_uniform_values", "min": 1e-4, "max": 1}, 0.1),
        ({"distribution": "q_log_uniform", "min": 0, "max": 4}, 20),
        ({"distribution": "q_log_uniform_values", "min": 1, "max": 10_000, "q": 300}, 900),
        ({"distribution": "inv_log_uniform", "min": 0, "max": 8}, math.exp(-2)),
        ({"distribution": "inv_log_uniform_values", "min": 1e-4, "max": 1}, 0.1),
        ({"distribution": "normal"}, Z),
        ({"distribution": "q_normal", "mu": 10, "sigma": 2, "q": 0.5}, 11.5),
        ({"distribution": "log_normal", "mu": 1, "sigma": 2}, math.exp(1 + 2 * Z)),
        ({"distribution": "q_log_normal", "mu": 3}, 39),
        ({"values": [1, 2, 3], "probabilities": [0.7, 0.1, 0.2]}, 2),
    ],
)
def test_each_distribution_has_its_documented_meaning(keys, upper_quartile):
    parameter = Parameter(**keys)
    assert decode(parameter, 0.75) == pytest.approx(upper_quartile)
    assert decode(parameter, dimension(parameter).low) < upper_quartile <= decode(parameter, dimension(parameter).high)


@given(st.floats(1e-9, 1 - 1e-9), st.integers(1, 64))
def test_a_whole_q_gives_whole_multiples(share, q):
    value = decode(Parameter(distribution="q_log_uniform_values", min=64, max=4096, q=q), share)
    assert type(value) is int
    assert value % q == 0
    assert 64 - q / 2 <= value <= 4096 + q / 2


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"command": ["python"]}, "'command' is not supported"),
        ({"method": "custom"}, "'custom' is not supported"),
        ({"metric": {"name": "accuracy"}}, "'accuracy' is not supported"),
        ({"metric": {"name": "val_corr", "impute": "best"}}, "metric.impute"),
        ({"early_terminate": {"type": "envelope"}}, "'envelope' is not supported"),
        ({"early_terminate": {"type": "hyperband", "max_iter": 9}}, "max_iter and s"),
        ({"run_cap": 0}, "run_cap"),
        ({"parameters": {"optimizer": {"value": "sgd"}}}, "optimizer is not supported by network"),
        ({"parameters": {"model": {"value": "xgboost"}}}, "parameters.model"),
        ({"parameters": {"wd": {"distribution": "beta"}}}, "'beta' is not supported"),
        ({"parameters": {"wd": {"parameters": {}}}}, "nested"),
        ({"parameters": {"wd": 0.1}}, "parameters.wd"),
        ({"parameters": {"wd": {"min": 0.1}}}, "needs max"),
        ({"parameters": {"wd": {"min": 2, "max": 1}}}, "above max"),
        ({"parameters": {"wd": {"min": 0, "max": 1, "q": 2}}}, "does not take q"),
        ({"parameters": {"wd": {"values": [1, 2], "probabilities": [0.5, 0.6]}}}, "add up to 1"),
        ({"parameters": {"wd": {"distribution": "log_uniform_values", "min": 0, "max": 1}}}, "above 0"),
        ({"method": "grid", "parameters": {"wd": {"min": 0.0, "max": 1.0}}}, "cannot cover parameters.wd"),
        ({"method": "grid", "parameters": {"seed": {"min": 0, "max": 10**30}}}, "over 100,000 points"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(tmp_path, change, named):
    with pytest.raises(ConfigError, match=named):
        load(tmp_path, yaml.safe_dump(BASE | change))


@pytest.mark.parametrize("text", ["", "a: [", "[" * 1000, "#" * 200_000], ids=["empty", "broken", "deep", "large"])
def test_a_file_that_is_no_configuration_is_refused(tmp_path, text):
    with pytest.raises(ConfigError, match="sweep configuration"):
        load(tmp_path, text)


def test_hyperband_has_the_documented_brackets():
    assert Hyperband(type="hyperband", min_iter=3).brackets[:4] == [3, 9, 27, 81]
    assert Hyperband(type="hyperband", max_iter=27, s=2).brackets == [3, 9]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("curve", "strict", "stops"),
    [
        ([0], False, False),
        ([0, 6], False, False),
        ([0, 3.5], False, True),
        ([9, 1], False, False),
        ([9, 1], True, True),
    ],
)
def test_hyperband_keeps_the_best_third_at_a_bracket(curve, strict, stops, sign):
    study = optuna.create_study(pruner=HyperbandRule(Hyperband(type="hyperband", min_iter=2, strict=strict), sign))
    for values in [*([9, last] for last in (2, 3, 4, 5, 7)), curve]:
        trial = study.ask()
        for epoch, value in enumerate(values, start=1):
            trial.report(sign * value, epoch)
    assert trial.should_prune() == stops
