"""What a section of the report is made of. All text is escaped when the page is written."""

from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl

Tone = Literal["plain", "good", "warn", "bad"]
PALETTE = ("#2563eb", "#d97706", "#059669", "#9333ea", "#dc2626", "#0891b2", "#64748b", "#be185d")


@dataclass(frozen=True)
class Text:
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Table:
    """`formats` maps a column to a format specification, such as `.1%`. A `folded` table opens on a click.

    The browser marks a row as expired once the time in its `expires` column has passed.
    """

    caption: str
    rows: pl.DataFrame
    formats: dict[str, str] = field(default_factory=dict)
    folded: bool = False
    expires: str | None = None


@dataclass(frozen=True)
class Chart:
    """Plotly traces and layout as plain dictionaries. Values may be series, arrays or lists."""

    caption: str
    traces: list[dict[str, Any]]
    layout: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Choice:
    """One group of blocks at a time, picked from a menu: by symbol, say, or by class and horizon."""

    label: str
    options: dict[str, list["Block"]]


Block = Text | Table | Chart | Choice


@dataclass(frozen=True)
class Section:
    """`data` joins the top level of latest.json; a frame in it becomes a list of records."""

    title: str
    blocks: list[Block]
    data: dict[str, Any] = field(default_factory=dict)


def lines(caption: str, rows: pl.DataFrame, x: str, y: str, by: str, **layout: Any) -> Chart:
    """A line of `y` against `x` for each value of `by`."""
    groups = rows.sort(by, x).partition_by(by, as_dict=True)
    traces = [{"name": str(name), "x": group[x], "y": group[y], "mode": "lines"} for (name,), group in groups.items()]
    return Chart(caption, traces, layout)
