"""How good the bands are: loss against the random walk, coverage, and what each member adds."""

from datetime import datetime

import polars as pl

from foldcast.config.forecast import BASELINE, ENSEMBLE
from foldcast.config.settings import Settings
from foldcast.report.blocks import Block, Chart, Choice, Section, Table, Text, lines
from foldcast.stack.serving import SERVED
from foldcast.stack.skill import contributions, scored, skill_table
from foldcast.store.database import Store, named_query
from foldcast.store.stack import asset_classes

CELL = ("asset_class", "horizon")
INTRODUCTION = (
    "Loss is the quantile loss of p10, p50 and p90 over that of a random walk on the same forecasts: under 1 is "
    "better. The band from p10 to p90 should hold 80% of outcomes, also when an FOMC, CPI or NFP release falls "
    "within the horizon. Every forecast here was made from earlier data only."
)
HEADINGS = {"low": "from", "high": "to", "release_coverage": "at releases", "release_rows": "of them at releases"}
FORMATS = {
    **dict.fromkeys(["loss", "from", "to"], ".3f"),
    **dict.fromkeys(["coverage", "at releases"], ".1%"),
    **dict.fromkeys(["forecasts", "of them at releases"], ",d"),
}


def section(store: Store, settings: Settings, as_of: datetime) -> Section | None:
    members = settings.forecast.stacked
    rows = store.query(
        named_query("stack_scores"),
        classes=asset_classes(settings),
        models=[*members, ENSEMBLE, BASELINE],
        baseline=BASELINE,
        start=settings.forecast.start,
    )
    if rows.is_empty():
        return None
    skill, added, options = [], [], {}
    for key, cell in sorted(scored(rows).partition_by(CELL, as_dict=True).items()):
        table, adds = skill_table(cell.remove(pl.col("model").str.starts_with("without "))), contributions(cell)
        options[" ".join(key)] = _details(cell, table, adds, members)
        labels = [pl.lit(value).alias(name) for name, value in zip(CELL, key, strict=True)]
        skill.append(table.select(*labels, pl.all()))
        added.append(adds.select(*labels, pl.all()))
    served = pl.concat(skill).filter(model=SERVED).drop("model").rename({"asset_class": "class"})
    blocks: list[Block] = [Text(INTRODUCTION), _table("What was served", served), Choice("Class and horizon", options)]
    return Section("Forecast skill", blocks, {"skill": pl.concat(skill), "contributions": pl.concat(added)})


def _details(rows: pl.DataFrame, table: pl.DataFrame, adds: pl.DataFrame, members: tuple[str, ...]) -> list[Block]:
    blocks: list[Block] = [_table("Each member and each way to combine them, with 95% intervals", table)]
    if adds.height:
        caption = "What each member adds: the rise in loss when the stack is refitted without it"
        formats = dict.fromkeys(["adds", "from", "to"], "+.1%")
        blocks.append(Table(caption, adds.rename(HEADINGS, strict=False), formats))
    return [*blocks, *_by_regime(rows, members), _coverage(rows)]


def _table(caption: str, rows: pl.DataFrame) -> Table:
    return Table(caption, rows.rename(HEADINGS | {"rows": "forecasts"}), FORMATS)


def _by_regime(rows: pl.DataFrame, members: tuple[str, ...]) -> list[Block]:
    shown = rows.filter(pl.col("model").is_in([*members, ENSEMBLE, "equal weights"])).drop_nulls("regime")
    if shown.is_empty():
        return []
    ratios = shown.group_by("model", "regime").agg(pl.sum("loss") / pl.sum("walk_loss"))
    table = ratios.pivot("regime", index="model", values="loss", sort_columns=True).sort("model")
    return [Table("Loss in each regime", table, dict.fromkeys(table.columns[1:], ".3f"))]


def _coverage(rows: pl.DataFrame) -> Chart:
    """Releases are too few for a month, so their line is the share so far."""
    served, walk = rows.filter(model=SERVED), rows.filter(model=BASELINE)
    groups = {"served": served, "random walk": walk}
    curves = [_monthly(own).with_columns(line=pl.lit(name)) for name, own in groups.items()]
    so_far = pl.col("hits", "count").cum_sum()
    curves.append(_monthly(served.filter("release")).with_columns(so_far, line=pl.lit("served at releases, so far")))
    shares = pl.concat(curves).with_columns(coverage=pl.col("hits") / pl.col("count"))
    aim = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 0.8, "y1": 0.8, "line": {"dash": "dot", "width": 1}}
    return lines("Coverage by month", shares, "date", "coverage", "line", yaxis={"tickformat": ".0%"}, shapes=[aim])


def _monthly(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.group_by(pl.col("date").dt.month_start()).agg(hits=pl.sum("covered"), count=pl.len()).sort("date")
