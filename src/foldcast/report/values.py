"""Values as they appear in the page and in its JSON."""

import html
import math
from datetime import date, datetime
from typing import Any

import numpy as np
import polars as pl

CHART_DIGITS = 7


def plain(value: Any) -> Any:
    """`value` in JSON's types. A number that is not finite becomes null."""
    if isinstance(value, pl.DataFrame):
        return plain(value.to_dicts())
    if isinstance(value, pl.Series):
        return plain(value.to_list())
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value.isoformat() if isinstance(value, date) else value


def for_plotly(value: Any) -> Any:
    """Plain values, rounded and with text escaped: Plotly would read tags in a symbol's name as markup."""
    if isinstance(value, dict):
        return {key: item if key == "hovertemplate" else for_plotly(item) for key, item in value.items()}
    if isinstance(value, list):
        return [for_plotly(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.{CHART_DIGITS}g}")
    return html.escape(value.removesuffix("+00:00"), quote=False) if isinstance(value, str) else value


def cell(value: Any, spec: str | None = None) -> str:
    """A table's value as text."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if spec:
        return format(value, spec)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.4g}"
    return ", ".join(map(cell, value)) if isinstance(value, list) else str(value)
