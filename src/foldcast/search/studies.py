"""Which studies a workspace has. Without a [studies] table, the stack and every pool have the default one."""

from foldcast.config.search import STACK, StudySettings
from foldcast.config.settings import Settings


def cells(settings: Settings) -> list[tuple[str, str]]:
    """Each asset class and horizon that is forecast."""
    forecast = (item for item in settings.symbols.values() if item.forecast)
    return sorted({(item.asset_class, horizon) for item in forecast for horizon in {item.timeframe, "1d"}})


def declared_study(settings: Settings, name: str = STACK) -> StudySettings | None:
    return StudySettings() if settings.studies is None else settings.studies.get(name)
