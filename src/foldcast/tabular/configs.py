"""Read a sweep configuration from a YAML or JSON file."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import yaml

from foldcast.config.base import validate
from foldcast.config.sweep import SweepConfig
from foldcast.errors import ConfigError

MAX_BYTES = 100_000


class _Loader(yaml.SafeLoader):
    """Reads `1e-3` as a number, as W&B does. YAML 1.1 would make it text."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def load_config(path: Path, models: Sequence[str] = ()) -> SweepConfig:
    """A sweep without a `name` takes the file's. `models` replaces its `model` parameter."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES:,} bytes")
        text = path.read_text(encoding="utf-8-sig")
        keys = json.loads(text) if path.suffix.lower() == ".json" else yaml.load(text, _Loader)
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise ConfigError(f"cannot read {path} as a YAML or JSON sweep configuration: {error}") from None
    if not isinstance(keys, dict):
        raise ConfigError(f"{path} is not a sweep configuration: it needs the keys method and parameters")
    if models and isinstance(keys.get("parameters"), dict):
        keys["parameters"]["model"] = {"values": list(models)}
    return validate(SweepConfig, {"name": path.stem} | keys, str(path))
