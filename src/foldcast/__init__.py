"""Calibrated market forecasts, trained pool strategies, and a verdict on both."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from foldcast.market.reader import read_bars
    from foldcast.stack.today import latest_forecasts

__all__ = ["latest_forecasts", "read_bars"]
_HOMES = {"latest_forecasts": "foldcast.stack.today", "read_bars": "foldcast.market.reader"}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'foldcast' has no attribute '{name}'")
