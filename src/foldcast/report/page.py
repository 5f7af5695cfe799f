"""Write reports/latest.html, which needs no network, and the same findings as reports/latest.json."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from foldcast.config.settings import Settings
from foldcast.files import replacing
from foldcast.report import fans, health, members, morning, pools, serving, skill, studies, sweeps, verdicts
from foldcast.report.blocks import PALETTE, Chart, Section
from foldcast.report.values import cell, for_plotly, plain
from foldcast.store.database import Store
from foldcast.workspace import Workspace

SECTIONS = (morning, verdicts, fans, skill, serving, members, pools, studies, sweeps, health)


def write_report(workspace: Workspace, store: Store, as_of: datetime) -> Path:
    sections = build_sections(store, workspace.settings, as_of)
    about = {
        "workspace": workspace.root.name,
        "note": workspace.settings.note,
        "as_of": as_of,
        "generated_at": datetime.now(UTC),
    }
    data = about | {"verdicts": []} | {key: value for section in sections for key, value in section.data.items()}
    _write(workspace.reports / "latest.json", json.dumps(plain(data), indent=1, allow_nan=False))
    return _write(workspace.reports / "latest.html", render(sections, **about))


def build_sections(store: Store, settings: Settings, as_of: datetime) -> list[Section]:
    return [section for module in SECTIONS if (section := module.section(store, settings, as_of))]


def render(sections: list[Section], **about: Any) -> str:
    from jinja2 import Environment, PackageLoader
    from plotly.offline import get_plotlyjs

    templates = Environment(loader=PackageLoader("foldcast.report"), autoescape=True, trim_blocks=True)
    templates.filters.update(cell=cell, figure=_figure, numeric=_numeric, kind=lambda block: type(block).__name__)
    return templates.get_template("page.html").render(sections=sections, plotly=get_plotlyjs(), **about)


def _figure(chart: Chart) -> dict[str, Any]:
    return for_plotly(plain({"data": chart.traces, "layout": {"colorway": PALETTE, **chart.layout}}))


def _numeric(rows: pl.DataFrame) -> set[str]:
    return {name for name, kind in rows.schema.items() if kind.is_numeric()}


def _write(path: Path, text: str) -> Path:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
    return path
