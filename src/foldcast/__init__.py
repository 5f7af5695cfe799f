"""Calibrated market forecasts, trained pool strategies, and a verdict on both."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from foldcast.market.reader import read_bars

__all__ = ["read_bars"]


def __getattr__(name: str) -> Any:
    if name == "read_bars":
        from foldcast.market.reader import read_bars

        return read_bars
    raise AttributeError(f"module 'foldcast' has no attribute '{name}'")
