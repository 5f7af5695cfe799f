"""Read a pool's settings, typed or as a quantammsim `run_fingerprint`."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from foldcast.config.base import validate
from foldcast.config.pools import PoolSettings, nested
from foldcast.errors import ConfigError

_OPTIMISATION, _BOUNDS = "optimisation_settings", "learnable_bounds_settings"


def _same(table: str, names: str) -> dict[str, str]:
    return {name: f"{table}{name}" for name in names.split()}


def _within(table: str, entries: dict[str, Any]) -> dict[str, Any]:
    return {f"{table}.{key}": value for key, value in entries.items()}


# Each key of a fingerprint, and the setting that it becomes.
NAMES = {
    **_same("", "rule maximum_change minimum_weight max_memory_days use_alt_lamb use_pre_exp_scaling"),
    **_same("", "ste_max_change ste_min_max_weight"),
    **_same("costs.", "fees gas_cost arb_fees protocol_fee_split noise_trader_ratio do_arb"),
    **_same("training.", "turnover_penalty price_noise_sigma"),
    "tokens": "symbols",
    "startDateString": "start",
    "endDateString": "end",
    "endTestDateString": "test_end",
    "chunk_period": "chunk_minutes",
    "weight_interpolation_period": "interpolation_minutes",
    "weight_interpolation_method": "interpolation",
    "arb_frequency": "costs.arb_minutes",
    "n_ensemble_members": "members",
    "ensemble_init_method": "init",
    "ensemble_init_scale": "init_scale",
    "ensemble_init_seed": "init_seed",
    "initial_memory_length": "initial.memory_days",
    "initial_memory_length_delta": "initial.memory_days_delta",
    "initial_k_per_day": "initial.k_per_day",
    "initial_weights_logits": "initial.weights_logits",
    "initial_log_amplitude": "initial.log_amplitude",
    "initial_raw_width": "initial.raw_width",
    "initial_raw_exponents": "initial.raw_exponents",
    "initial_pre_exp_scaling": "initial.pre_exp_scaling",
    "initial_pool_value": "initial.value",
    "return_val": "training.objective",
    "bout_offset": "training.bout_offset_minutes",
    "min_weights_per_asset": "bounds.lower",
    "max_weights_per_asset": "bounds.upper",
    f"{_BOUNDS}.min_weights_per_asset": "bounds.lower",
    f"{_BOUNDS}.max_weights_per_asset": "bounds.upper",
    f"{_BOUNDS}.freeze_bounds": "bounds.frozen",
    **_within(
        _OPTIMISATION,
        {
            **_same("training.", "optimiser base_lr weight_decay batch_size sample_method clip_norm lr_decay_ratio"),
            **_same("training.", "warmup_steps min_lr val_fraction early_stopping"),
            "n_iterations": "training.iterations",
            "n_parameter_sets": "training.parameter_sets",
            "initial_random_key": "training.seed",
            "use_gradient_clipping": "training.clip_gradients",
            "lr_schedule_type": "training.schedule",
            "use_plateau_decay": "training.plateau_decay",
            "decay_lr_ratio": "training.plateau_factor",
            "decay_lr_plateau": "training.plateau_patience",
            "early_stopping_patience": "training.patience",
            "early_stopping_metric": "training.selection_metric",
            "use_swa": "training.swa",
            "swa_start_frac": "training.swa_start_fraction",
            "swa_freq": "training.swa_every",
            "force_scalar": "force_scalar",
            "parameter_init_method": "init",
            "noise_scale": "walk_forward.warm_start_noise",
            "checkpoint_interval": "walk_forward.checkpoint_interval",
        },
    ),
}
# Where a fingerprint's defaults differ from ours.
_DEFAULTS = {
    "symbols": ["BTC", "ETH", "USDC"],
    "start": "2023-01-01 00:00:00",
    "end": "2023-06-01 00:00:00",
    "refit": "never",
    "rule": "mean_reversion_channel",
    "members": 1,
    "init": "gaussian",
    **_within("training", {"optimiser": "adamw", "base_lr": 0.1, "iterations": 1000}),
    **_within("training", {"parameter_sets": 4, "patience": 200}),
}
# Keys that cannot change the answer: switches for speed and logging, and the settings of other methods.
_IGNORED = {
    *("use_fused_reserves", "checkpoint_fused", "weight_calculation_method"),
    *(f"{_OPTIMISATION}.{key}" for key in ("track_checkpoints", "n_cycles", "max_mc_version")),
    *(f"{_OPTIMISATION}.{method}_settings" for method in ("optuna", "bfgs", "cma_es")),
}
_ONLY_VALUE = {
    **{"freq": "minute", "do_trades": False, "arb_quality": 1, "subsidary_pools": []},
    **_within(_OPTIMISATION, {"method": "gradient_descent", "training_data_kind": "historic"}),
    **_within(_OPTIMISATION, {"train_on_hessian_trace": False, "include_flipped_training_data": False}),
}


def read_settings(path: Path) -> PoolSettings:
    """A TOML or JSON file of typed settings, or a fingerprint."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        values = tomllib.loads(text) if path.suffix == ".toml" else json.loads(text)
    except (OSError, ValueError, RecursionError) as error:
        raise ConfigError(f"cannot read {path} as a .toml or .json file of pool settings: {error}") from None
    return parse_settings(values, str(path))


def parse_settings(values: Any, source: str = "pool") -> PoolSettings:
    """Typed settings, or a fingerprint if any key is one that only a fingerprint has."""
    foreign = {key.split(".")[0] for key in NAMES} - set(PoolSettings.model_fields)
    if isinstance(values, dict) and foreign & set(values) and "symbols" not in values:
        return from_fingerprint(values, source)
    return validate(PoolSettings, values, source)


def from_fingerprint(fingerprint: dict[str, Any], source: str = "run_fingerprint") -> PoolSettings:
    given = _supported(_flat(fingerprint), source)
    ensemble = "ensemble__" in str(given.get("rule")) and given.get("n_ensemble_members", 1) != 1
    given.pop(f"{_OPTIMISATION}.parameter_init_method" if ensemble else "ensemble_init_method", None)
    changes = _DEFAULTS | {NAMES[key]: value for key, value in given.items()}
    if changes["init"] == "gaussian":
        changes.setdefault("init_seed", 0)
    if changes.get("training.selection_metric") == "return":
        changes["training.selection_metric"] = "returns"
    try:
        return validate(PoolSettings, nested(_with_bounds(changes, given), {}), "")
    except ConfigError as error:
        theirs = {NAMES[key]: key for key in given}
        message = re.sub(r"(?<=[:;] )[a-z_.]+(?=:)", lambda name: theirs.get(name[0], name[0]), str(error))
        raise ConfigError(source + message) from None


def _with_bounds(changes: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """A side that is not given is open. Bounds among the learnable settings are trained."""
    if "bounded__" not in str(changes["rule"]) and not {"bounds.lower", "bounds.upper"} & set(changes):
        return {key: value for key, value in changes.items() if key != "bounds.frozen"}
    assets = len(changes["symbols"]) if isinstance(changes["symbols"], list | tuple) else 0
    learnable = any(f"{_BOUNDS}.{side}_weights_per_asset" in given for side in ("min", "max"))
    return {"bounds.lower": [0] * assets, "bounds.upper": [1] * assets, "bounds.frozen": not learnable} | changes


def _flat(fingerprint: dict[str, Any]) -> dict[str, Any]:
    """Dotted keys, with arrays as lists. A null leaves the default."""
    flat: dict[str, Any] = {}
    for key, value in fingerprint.items():
        flat |= _within(key, value) if key in (_OPTIMISATION, _BOUNDS) and isinstance(value, dict) else {key: value}
    known = {key: value for key, value in flat.items() if value is not None or key not in {*NAMES, "numeraire"}}
    return {key: value.tolist() if hasattr(value, "tolist") else value for key, value in known.items()}


def _supported(given: dict[str, Any], source: str) -> dict[str, Any]:
    for key, value in given.items():
        if key in _ONLY_VALUE and value != _ONLY_VALUE[key]:
            raise ConfigError(f"{source}: {key} = {value!r} is unsupported: use {_ONLY_VALUE[key]!r}")
    if unknown := [key for key in given if key not in {*NAMES, *_IGNORED, *_ONLY_VALUE}]:
        raise ConfigError(f"{source}: unknown key {', '.join(map(repr, unknown))}: correct or remove it")
    return {key: value for key, value in given.items() if key in NAMES}
