"""The studies: outer performance beside the inner scores, sensitivity, the compute budget and the ledger."""

from datetime import datetime
from typing import Any

import polars as pl

from foldcast.config.settings import Settings
from foldcast.evaluation.sharpe import Sharpe
from foldcast.report.blocks import Block, Chart, Choice, Section, Table, Text
from foldcast.report.sensitivity import describe, sensitivity
from foldcast.search.nested import BASIS_POINTS
from foldcast.store.database import Store, named_query

COST_MULTIPLES = (0, 1, 2, 3)
LEDGER_ROWS = 200
FORMATS = {
    **dict.fromkeys(["J", "inner J", "inner Sharpe", "outer Sharpe", "Sharpe", "bp a day", "seconds"], ".2f"),
    **dict.fromkeys(["inner deflated", "overfitting"], ".0%"),
}
INTRODUCTION = (
    "For each outer block, settings were chosen on the inner folds before it. Inner scores flatter, since the best "
    "was picked: only the outer ones count. J is the mean daily return after costs, in basis points, less penalties "
    "for unevenness across folds and for turnover."
)


def section(store: Store, settings: Settings, as_of: datetime) -> Section | None:
    blocks = store.query(named_query("study_blocks"))
    if blocks.is_empty():
        return None
    returns = store.query("SELECT * FROM outer_returns ORDER BY date")
    folds = pl.DataFrame([_compared(row, returns) for row in blocks.iter_rows(named=True)], infer_schema_length=None)
    options = {
        str(name): _study(store, own.row(-1, named=True), folds.filter(study=name), returns.filter(study=name))
        for (name,), own in blocks.partition_by("study", as_dict=True).items()
    }
    budget = store.query(named_query("study_budget"))
    spent = Table("Compute budget, over all revisions", _headed(budget), FORMATS, folded=True)
    data = {"study_folds": folds, "study_budget": budget}
    return Section("Studies", [Text(INTRODUCTION), Choice("Study", options), spent], data)


def _compared(block: dict[str, Any], returns: pl.DataFrame) -> dict[str, Any]:
    """A block's inner score, deflated by all the trials in the ledger up to it, beside its outer one."""
    inner = Sharpe.of(block["returns"])
    outer = returns.filter(pl.col("market").is_null(), study=block["study"], outer_fold=block["outer_fold"])["net"]
    return {
        "study": block["study"],
        "block": block["test_start"].date(),
        "inner_J": block["objective"],
        "inner_Sharpe": inner.annual,
        "outer_Sharpe": Sharpe.of(outer).annual if len(outer) else None,
        "trials_so_far": block["ledger_trials"],
        "inner_deflated": inner.deflated(block["ledger_trials"], block["sharpe_variance"]),
        "overfitting": block["overfitting"],
        "settings": describe(block["params"]),
        "why": block["reason"],
    }


def _study(store: Store, newest: dict[str, Any], folds: pl.DataFrame, returns: pl.DataFrame) -> list[Block]:
    trials = store.query(
        """
        SELECT revision, outer_fold, number, kind, family, state, objective, seconds, data_through, params, error
        FROM trials WHERE study = $study ORDER BY outer_fold DESC, number
        """,
        study=newest["study"],
    )
    bars = [
        {"type": "bar", "name": name, "x": folds["block"].cast(pl.String), "y": folds[f"{name}_Sharpe"]}
        for name in ("inner", "outer")
    ]
    return [
        Chart(
            "Sharpe ratio of each block's choice: when it was picked, and afterwards",
            bars,
            {"xaxis": {"type": "category"}},
        ),
        Table("Outer blocks", _headed(folds.drop("study")), FORMATS, folded=True),
        *([_breakdown(returns)] if returns.height else []),
        *sensitivity(trials.filter(outer_fold=newest["outer_fold"]), newest["winner_trial"]),
        _ledger(trials),
    ]


def _breakdown(returns: pl.DataFrame) -> Table:
    book, markets = returns.filter(pl.col("market").is_null()), returns.drop_nulls("market").sort("market", "date")
    years = book.group_by(pl.col("date").dt.year(), maintain_order=True)
    parts = [
        *(("costs", f"{times} × declared", book["net"] - (times - 1) * book["cost"]) for times in COST_MULTIPLES),
        *(("year", str(year), rows["net"]) for (year,), rows in years),
        *(("market", str(name), rows["net"]) for (name,), rows in markets.group_by("market", maintain_order=True)),
    ]
    rows = [
        (by, part, len(net), net.to_numpy().mean() * BASIS_POINTS, Sharpe.of(net).annual) for by, part, net in parts
    ]
    table = pl.DataFrame(rows, schema=["by", "part", "days", "bp a day", "Sharpe"], orient="row")
    return Table("Outer returns by cost scenario, year and market", table, FORMATS)


def _ledger(trials: pl.DataFrame) -> Table:
    shown = trials.head(LEDGER_ROWS)
    rows = shown.with_columns(params=pl.Series(map(describe, shown["params"]))).rename({"objective": "J"})
    caption = f"Trial ledger: the newest {len(shown):,} of {len(trials):,}; the view trials has them all"
    return Table(caption, _headed(rows), FORMATS, folded=True)


def _headed(rows: pl.DataFrame) -> pl.DataFrame:
    """With readable headings, and without the columns that are empty throughout."""
    used = [name for name in rows.columns if any(value not in (None, "") for value in rows[name])]
    return rows.select(used).rename(lambda name: name.replace("_", " "))
