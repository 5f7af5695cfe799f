"""A new workspace from a market held in memory: for audits, benchmarks and experiments."""

from pathlib import Path

from foldcast.config.data import DataSettings, Instrument
from foldcast.config.settings import Settings, save_settings
from foldcast.keys import digest
from foldcast.market.history import History
from foldcast.workspace import Workspace

DESCRIPTION = {"asset_class", "calendar", "timeframe", "leader", "forecast"}


def scratch_workspace(folder: Path, history: History, settings: Settings) -> Workspace:
    """Write `history` as source files, and `settings` with their symbols and sources replaced. It may be rewritten."""
    (folder / "bars").mkdir(parents=True, exist_ok=True)
    symbols = {}
    for symbol, item in history.instruments.items():
        if (bars := history.bars(symbol)).height:
            file = f"{digest(symbol)[:12]}.parquet"
            bars.drop("closed_at").write_parquet(folder / "bars" / file)
            symbols[symbol] = Instrument(**item.model_dump(include=DESCRIPTION), files=file)
    calendar = "calendar.parquet" if history.releases.height else None
    if calendar:
        history.releases.write_parquet(folder / calendar)
    data = DataSettings(bars="bars", calendar=calendar, builtin_releases=False)
    save_settings(settings.model_copy(update={"symbols": symbols, "data": data}), folder / "foldcast.toml")
    return Workspace(folder)
