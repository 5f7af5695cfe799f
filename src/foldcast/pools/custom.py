"""Load a user's own rule."""

import importlib
import runpy
from functools import cache
from pathlib import Path
from typing import Any

from foldcast.config.pools import PoolSettings
from foldcast.errors import ConfigError
from foldcast.keys import file_digest


def source_key(settings: PoolSettings) -> str | None:
    """A key for the rule's file, or its module's name."""
    source = settings.rule_source
    if not source or not source.endswith(".py"):
        return source
    if not Path(source).is_file():
        raise ConfigError(f"rule_source {source} does not exist")
    return file_digest(Path(source))


def located(settings: PoolSettings, root: Path) -> PoolSettings:
    """The settings with a rule's file looked for in `root`."""
    source = settings.rule_source
    return (
        settings.model_copy(update={"rule_source": str(root / source)})
        if source and source.endswith(".py")
        else settings
    )


def custom_rule(settings: PoolSettings) -> Any:
    from foldcast.pools import rules

    name = settings.base_rule
    found = _names(settings.rule_source, source_key(settings)).get(name, vars(rules).get(name))
    if not isinstance(found, rules.Rule):
        raise ConfigError(f"{settings.rule_source} has no function '{name}' decorated with @rule(...)")
    return found


@cache
def _names(source: str, _key: str) -> dict[str, Any]:
    """Loaded once for each content, so that the rule is compiled once."""
    try:
        return runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
    except Exception as error:
        raise ConfigError(f"cannot load rule_source {source}: {type(error).__name__}: {error}") from error
