"""A user's own class, as a member."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from numpy.typing import ArrayLike

from foldcast.config.base import utc
from foldcast.config.forecast import CustomMember
from foldcast.errors import ConfigError, describe
from foldcast.forecasters.protocol import Fit, Forecaster, Member, TrainedMember, Training, Window
from foldcast.keys import digest, file_digest

OPTIONAL = ("context", "min_bars", "batch", "version", "uses_releases", "uses_leaders")
OPTIONAL_IF_TRAINED = ("refit", "per_class", "warm_start")


class Custom(Member):
    """Holds the class's name rather than an instance, so that a worker in another process can load it too."""

    uses_releases = uses_leaders = True  # unless the class says that it does without

    def __init__(self, name: str, settings: CustomMember, root: Path) -> None:
        self.name, self.settings, self.root = name, settings, root
        instance = self._build()
        for attribute in (*OPTIONAL, *OPTIONAL_IF_TRAINED):
            if hasattr(instance, attribute):
                setattr(self, attribute, getattr(instance, attribute))
        self.min_bars = min(self.min_bars, self.context)
        if cutoff := getattr(instance, "trained_through", None):
            self.trained_through = utc(cutoff)
        source = file_digest(Path(inspect.getfile(type(instance))))
        self._identity = [settings, source, instance.identity() if hasattr(instance, "identity") else None]

    def identity(self) -> Any:
        return self._identity

    def forecast(self, windows: Sequence[Window]) -> ArrayLike:
        return self._build().forecast(windows)

    def _build(self) -> Any:
        try:
            return _class(self.settings.path, self.root)(**self.settings.options)
        except Exception as error:
            raise ConfigError(f"member {self.name}: cannot load {self.settings.path} ({describe(error)})") from error


class TrainedCustom(Custom, TrainedMember):
    optional = True

    def fit(self, training: Training, folder: Path) -> Fit:
        return self._build().fit(training, folder) or Fit(True, "trained on schedule", {})

    def load(self, folder: Path) -> Forecaster:
        return self._build().load(folder)


def custom_member(name: str, settings: CustomMember, root: Path) -> Member:
    member = Custom(name, settings, root)
    instance = member._build()
    if hasattr(instance, "fit") and hasattr(instance, "load"):
        return TrainedCustom(name, settings, root)
    if not isinstance(instance, Forecaster):
        raise ConfigError(f"member {name}: {settings.path} needs a `context` and a `forecast(windows)` method")
    return member


def _class(path: str, root: Path) -> Any:
    source, _, name = path.rpartition(":")
    if source.endswith(".py"):
        return getattr(_module(root / source, file_digest(root / source)), name)
    return getattr(importlib.import_module(source), name)


@lru_cache(maxsize=32)
def _module(file: Path, key: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"foldcast_member_{digest(str(file), key)}", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
