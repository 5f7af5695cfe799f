"""The whole of foldcast.toml."""

import tomllib
from pathlib import Path

from foldcast.config.base import Section, validate
from foldcast.config.data import DataSettings, Instrument
from foldcast.config.forecast import ForecastSettings
from foldcast.config.members import CanarySettings, ChronosSettings, KronosSettings
from foldcast.config.operations import NotifySettings, RunSettings, ServeSettings
from foldcast.config.pools import PoolSettings
from foldcast.config.search import EvaluationSettings, StudySettings
from foldcast.config.stack import StackSettings, TradingSettings, VolatilitySettings
from foldcast.errors import ConfigError


class Settings(Section):
    """A workspace's settings, one field for each table of the file."""

    note: str = ""
    data: DataSettings = DataSettings()
    symbols: dict[str, Instrument] = {}
    forecast: ForecastSettings
    kronos: KronosSettings = KronosSettings()
    chronos: ChronosSettings = ChronosSettings()
    canary: CanarySettings = CanarySettings()
    volatility: VolatilitySettings = VolatilitySettings()
    stack: StackSettings = StackSettings()
    trading: TradingSettings = TradingSettings()
    pools: dict[str, PoolSettings] | None = None
    evaluation: EvaluationSettings = EvaluationSettings()
    studies: dict[str, StudySettings] | None = None
    run: RunSettings = RunSettings()
    serve: ServeSettings = ServeSettings()
    notify: NotifySettings = NotifySettings()


def load_settings(path: Path) -> Settings:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None
    return validate(Settings, values, str(path))


def save_settings(settings: Settings, path: Path) -> None:
    import tomlkit

    path.write_text(tomlkit.dumps(settings.model_dump(mode="json", exclude_unset=True, exclude_none=True)), "utf-8")
