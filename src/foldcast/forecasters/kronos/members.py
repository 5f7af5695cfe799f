"""The Kronos members. Building one loads neither PyTorch nor weights."""

import shutil
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
from numpy.typing import ArrayLike

from foldcast.config.members import AdapterSettings, KronosSettings, LocalSettings
from foldcast.config.settings import Settings
from foldcast.errors import ConfigError
from foldcast.forecasters.events import within_calendar
from foldcast.forecasters.kronos.inputs import Inputs, Levels, Returns
from foldcast.forecasters.protocol import Fit, Forecaster, Member, TrainedMember, Training, Unavailable, Window
from foldcast.forecasters.weights import LOADING, locate, source_key
from foldcast.keys import code_digest
from foldcast.market.history import History

if TYPE_CHECKING:
    from foldcast.forecasters.kronos.checkpoint import Kronos

OWNER = "NeoQuasar"
PRETRAINED_THROUGH = datetime(2024, 7, 1, tzinfo=UTC)
TOKENIZERS = {"mini": "Kronos-Tokenizer-2k", "small": "Kronos-Tokenizer-base", "base": "Kronos-Tokenizer-base"}
LIMITS = {"mini": 2048, "small": 512, "base": 512}
ADVICE = (
    "set kronos.folder to a folder that holds the published checkpoints, "
    "or list kronos-local and kronos-local-event in forecast.members instead"
)


def _code() -> str:
    return code_digest("forecasters/kronos", "forecasters/events.py", "forecasters/dense.py")


def _forecaster(model: "Kronos", inputs: Inputs, paths: int) -> Forecaster:
    from foldcast.forecasters.kronos.forecaster import KronosForecaster

    return KronosForecaster(model, inputs, paths)


class Published(Member):
    """kronos-mini, kronos-small or kronos-base."""

    batch = 8
    trained_through = PRETRAINED_THROUGH

    def __init__(self, size: str, settings: KronosSettings, root: Path) -> None:
        self.inputs, self.paths = Levels(settings.context, LIMITS[size]), settings.paths
        self.context, self.min_bars = settings.context, min(Member.min_bars, settings.context)
        folder = settings.folder and root / Path(settings.folder).expanduser()
        names = TOKENIZERS[size], f"Kronos-{size}"
        self.sources = tuple(folder / name if folder else f"{OWNER}/{name}" for name in names)

    def identity(self) -> Any:
        return self.context, self.paths, [source_key(source) for source in self.sources], _code()

    def forecast(self, windows: Sequence[Window]) -> ArrayLike:
        with LOADING:
            forecaster = _loaded(self.sources, self.inputs, self.paths, str(self.identity()))
        return forecaster.forecast(windows)


def _published(sources: tuple[Path | str, ...]) -> "Kronos":
    folders = [locate(source, ADVICE) for source in sources]
    from foldcast.forecasters.kronos.checkpoint import Kronos

    return Kronos.load(*folders)


@lru_cache(maxsize=3)
def _loaded(sources: tuple[Path | str, ...], inputs: Levels, paths: int, _content: str) -> Forecaster:
    return _forecaster(_published(sources), inputs, paths)


class Local(TrainedMember):
    """kronos-local: one small model for all classes."""

    def __init__(self, settings: LocalSettings) -> None:
        self.settings, self.refit = settings, settings.refit
        self.inputs, self.paths = Returns(settings.context), settings.paths
        self.context, self.min_bars = settings.context + Returns.warm_up, settings.context + 16

    def identity(self) -> Any:
        return self.settings, _code()

    def fit(self, training: Training, folder: Path) -> Fit:
        from foldcast.forecasters.kronos.local import fit_local

        return fit_local(self.settings, training, folder)

    def load(self, folder: Path) -> Forecaster:
        from foldcast.forecasters.kronos.checkpoint import Kronos

        return _forecaster(Kronos.open(folder), self.inputs, self.paths)


class Event(TrainedMember):
    """kronos-event or kronos-local-event: an adapter for each class. A local version keeps a copy of its base."""

    optional = per_class = follows_canary = uses_releases = uses_leaders = True
    uncovered = "the release calendar does not reach these dates: set data.calendar to one that does"

    def __init__(self, base: Published | Local, settings: AdapterSettings) -> None:
        self.base, self.settings, self.refit = base, settings, settings.refit
        self.context, self.min_bars, self.batch = base.context, base.min_bars, base.batch
        self.trained_through = base.trained_through
        self.base_member = "kronos-local" if isinstance(base, Local) else None

    def identity(self) -> Any:
        return self.settings, self.base.identity()

    def covers(self, history: History, symbol: str, origins: pl.Series) -> ArrayLike:
        return within_calendar(history, symbol, origins.to_numpy())

    def fit(self, training: Training, folder: Path) -> Fit:
        from foldcast.forecasters.kronos.adapter import fit_adapter

        if self.base_member:
            if training.base is None:
                raise Unavailable(f"{self.base_member} has no version to adapt")
            shutil.copytree(training.base, folder, dirs_exist_ok=True)
        return fit_adapter(self._base(folder), self._adapted, self.base.inputs, self.settings, training, folder)

    def load(self, folder: Path) -> Forecaster:
        return _forecaster(self._adapted(folder), self.base.inputs, self.base.paths)

    def _base(self, folder: Path) -> "Kronos":
        from foldcast.forecasters.kronos.checkpoint import Kronos

        return _published(self.base.sources) if isinstance(self.base, Published) else Kronos.open(folder)

    def _adapted(self, folder: Path) -> "Kronos":
        from foldcast.forecasters.kronos.adapter import attach, merge, restore

        return merge(restore(attach(self._base(folder), self.settings), folder))


def kronos_member(name: str, settings: Settings, root: Path) -> Member:
    """`root` is the workspace, which a relative `kronos.folder` starts from."""
    kronos = settings.kronos
    match name.removeprefix("kronos-"):
        case "local":
            return Local(kronos.local)
        case "local-event":
            return Event(Local(kronos.local), kronos.local_event)
        case "event":
            return Event(Published(kronos.event_base, kronos, root), kronos.event)
        case size if size in LIMITS:
            return Published(size, kronos, root)
    known = ", ".join(f"kronos-{kind}" for kind in (*LIMITS, "event", "local", "local-event"))
    raise ConfigError(f"unknown member '{name}': the Kronos members are {known}")
