"""How the inner objective changes with the searched settings."""

import json
from typing import Any

import polars as pl

from foldcast.report.blocks import Block, Chart, Table

MAX_LEVELS = 12  # a setting with more values than this is drawn as points, and grouped into quarters
MAX_POINTS = 2000
SCALE = {"colorscale": "RdBu", "reversescale": True, "colorbar": {"title": {"text": "J"}}}


def describe(params: str) -> str:
    """A trial's JSON settings as a line of text."""
    return ", ".join(f"{key} = {_text(value)}" for key, value in json.loads(params).items()) or "as declared"


def sensitivity(trials: pl.DataFrame, winner: int | None) -> list[Block]:
    """From one block's trials: J over the two settings that move it most, and the winner's neighbours."""
    searched = trials.filter(pl.col("state") == "complete", pl.col("kind").is_in(["search", "neighbour"]))
    if searched.is_empty() or winner is None:
        return []
    centre = searched.filter(number=winner)
    searched = searched.filter(family=centre["family"].item())
    return [*_surface(searched.head(MAX_POINTS)), _neighbourhood(searched, centre["params"].item())]


def _surface(trials: pl.DataFrame) -> list[Block]:
    settings = [json.loads(params) for params in trials["params"]]
    points = pl.DataFrame([_axis(key, [row[key] for row in settings]) for key in settings[0]])
    varied = [key for key in points.columns if points[key].n_unique() > 1]
    points = points.with_columns(J=trials["objective"])
    keys = sorted(varied, key=lambda key: -_influence(points, key))[:2]
    if not keys:
        return []
    caption = "Sensitivity: the inner objective J for the newest block, in basis points a day"
    axes = {axis: {"title": {"text": key}} for axis, key in zip(("xaxis", "yaxis"), [*keys, "J"], strict=False)}
    if len(keys) == 1:
        return [Chart(caption, [{"x": points[keys[0]], "y": points["J"], "mode": "markers"}], axes)]
    if max(points[key].n_unique() for key in keys) > MAX_LEVELS:
        marker = {"color": points["J"], "size": 10, **SCALE}
        return [
            Chart(caption, [{"x": points[keys[0]], "y": points[keys[1]], "mode": "markers", "marker": marker}], axes)
        ]
    grid = points.group_by(keys).agg(pl.mean("J")).sort(keys)
    x, y = (grid[key].cast(pl.String) for key in keys)
    order = {key: points[key].unique().sort().cast(pl.String) for key in keys}
    layout = {
        axis: axes[axis] | {"type": "category", "categoryarray": order[key]}
        for axis, key in zip(axes, keys, strict=True)
    }
    return [
        Chart(
            caption, [{"type": "heatmap", "x": x, "y": y, "z": grid["J"], "texttemplate": "%{z:.2f}", **SCALE}], layout
        )
    ]


def _axis(key: str, values: list[Any]) -> pl.Series:
    if all(type(value) in (int, float) for value in values):
        return pl.Series(key, values, strict=False)
    return pl.Series(key, [_text(value) for value in values])


def _influence(points: pl.DataFrame, key: str) -> float:
    """The variance of J that a setting's levels account for."""
    level = pl.col(key)
    if points[key].n_unique() > MAX_LEVELS:
        level = level.rank("min") * 4 // (len(points) + 1)
    return points.select(pl.col("J").mean().over(level).var(ddof=0)).item()


def _neighbourhood(trials: pl.DataFrame, winner: str) -> Table:
    centre, rows = json.loads(winner), []
    for params, objective in trials.unique("params", maintain_order=True).select("params", "objective").iter_rows():
        changed = {key: value for key, value in json.loads(params).items() if centre[key] != value}
        if len(changed) <= 1:
            rows.append(
                (
                    describe(json.dumps(changed)) if changed else f"the winner: {describe(winner)}",
                    objective,
                    bool(changed),
                )
            )
    table = pl.DataFrame(rows, schema=["settings", "J", "is_neighbour"], orient="row").sort("is_neighbour", "settings")
    return Table("The winner, and trials that differ from it in one setting", table.drop("is_neighbour"), {"J": ".2f"})


def _text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
