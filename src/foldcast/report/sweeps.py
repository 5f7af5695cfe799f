"""The report's sweeps: what was selected, how it did on later eras, and which parameters mattered."""

from collections import Counter
from datetime import datetime
from typing import Any

import polars as pl

from foldcast.config.settings import Settings
from foldcast.config.sweep import Metric
from foldcast.report.blocks import PALETTE, Block, Chart, Choice, Section, Table, Text
from foldcast.search.trial import Trial
from foldcast.store.database import Store
from foldcast.store.sweeps import StoredSweep, load_sweeps
from foldcast.tabular import account
from foldcast.tabular.importance import MIN_TRIALS, importance, is_numeric, varying

MAX_SWEEPS, MAX_LINES, MAX_LISTED, MAX_CURVES = 8, 500, 200, 6
SCORES = ("sharpe", "corr", "numerai_corr", "loss")
RISES, FALLS, NEITHER = PALETTE[2], PALETTE[4], PALETTE[6]


def section(store: Store, settings: Settings, as_of: datetime) -> Section | None:
    views = [_View(sweep) for sweep in load_sweeps(store, MAX_SWEEPS)]
    if not views:
        return None
    return Section(
        "Sweeps",
        _menu("Sweep", {view.title: view.blocks() for view in views}),
        {"sweeps": [view.data() for view in views]},
    )


class _View:
    """One revision of a sweep. `ranked` holds each family's complete trials, and is itself in order, best first."""

    def __init__(self, sweep: StoredSweep) -> None:
        self.sweep, self.metric = sweep, Metric(**sweep.declaration["metric"])
        self.title = f"{sweep.name}, revision {sweep.revision}"
        self.ordered = sorted(
            sweep.trials, key=lambda t: (t.state != "complete", -self.metric.sign * (t.objective or 0))
        )
        self.ranked: dict[str, list[Trial]] = {}
        for trial in self.ordered:
            if trial.state == "complete":
                self.ranked.setdefault(trial.family, []).append(trial)
        self.importance = {
            family: importance([t.params for t in trials], [t.objective or 0 for t in trials], self.metric.sign > 0)
            for family, trials in self.ranked.items()
        }

    def blocks(self) -> list[Block]:
        states = Counter(trial.state for trial in self.sweep.trials)
        counts = ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
        aim = f"{self.sweep.declaration['method']} search to {self.metric.goal} {self.metric.name}"
        opening = Text(f"{self.title}: {aim}. Trials: {counts}.")
        parts = pl.DataFrame([{"part": name, **facts} for name, facts in self.sweep.declaration["parts"].items()])
        closing: list[Block] = [
            Table("How the eras were split", parts, folded=True),
            _listing(self.ordered, self.metric.name),
        ]
        if not self.ranked:
            return [opening, Text("No trial has succeeded yet.", "bad"), *closing]
        families = {family: self._family(family) for family in self.ranked}
        return [opening, *self._selection(), *_menu("Model", families), *closing]

    def data(self) -> dict[str, Any]:
        about = {"name": self.sweep.name, "revision": self.sweep.revision, "metric": self.metric.name}
        return about | {"trials": len(self.sweep.trials), "leaders": self._leaders(), "importance": self.importance}

    def _selection(self) -> list[Block]:
        best = self.ordered[0]
        caution = (
            "The best of many scores is flattering, so judge by the later eras. These are correlations, not profits."
        )
        left_out = best.metrics["constant_eras"] + best.metrics["holdout"]["constant_eras"]
        columns = ["model", "trials", "seconds", "selected_sharpe", "holdout_sharpe", "selected_corr", "holdout_corr"]
        columns += ["selected_numerai_corr", "holdout_numerai_corr"]
        return [
            Text(f"{account.selection(best, self.metric.name)} {caution}"),
            Text(f"Its parameters: {account.settings(best.params)}."),
            Table(
                "Each model's best trial: the selected validation score beside the untouched holdout",
                pl.DataFrame(self._leaders()).select(columns),
            ),
            Text(f"Left out: {left_out} constant eras, and {best.metrics['missing_targets']} rows that lack a target."),
        ]

    def _leaders(self) -> list[dict[str, Any]]:
        """Each family's best trial, and what the whole family cost."""
        leaders = []
        for family, (best, *_) in self.ranked.items():
            seconds = [trial.seconds for trial in self.sweep.trials if trial.family == family]
            row = {"model": family, "trials": len(seconds), "seconds": sum(seconds), "number": best.number}
            row |= {f"selected_{name}": best.metrics[f"val_{name}"] for name in SCORES}
            row |= {f"holdout_{name}": best.metrics["holdout"][name] for name in SCORES}
            leaders.append(row | {"params": best.params})
        return leaders

    def _family(self, family: str) -> list[Block]:
        trials = self.ranked[family]
        return [
            _by_era(trials[0]),
            _importance(self.importance[family], self.metric.name),
            _parallel(trials[:: len(trials) // MAX_LINES + 1], self.metric),
            _losses(trials[:MAX_CURVES]),
        ]


def _menu(label: str, options: dict[str, list[Block]]) -> list[Block]:
    return [Choice(label, options)] if len(options) > 1 else next(iter(options.values()))


def _by_era(trial: Trial) -> Chart:
    parts = {"validation (selected on)": trial.returns, "holdout (untouched)": trial.metrics["holdout"]["by_era"]}
    traces = [{"type": "bar", "name": name, "x": list(eras), "y": list(eras.values())} for name, eras in parts.items()]
    layout = {"xaxis": {"type": "category", "nticks": 12}, "yaxis": {"title": {"text": "Spearman correlation"}}}
    return Chart(f"Correlation by era of {trial.family} {trial.number}", traces, layout)


def _importance(rows: pl.DataFrame, metric: str) -> Block:
    if rows.is_empty():
        return Text(f"Parameter importance needs {MIN_TRIALS} complete trials that differ.")
    signs = rows["correlation"].to_list()
    trace = {
        "type": "bar",
        "orientation": "h",
        "y": rows["parameter"],
        "x": rows["importance"],
        "text": ["" if value is None else f"correlation {value:+.2f}" for value in signs],
        "marker": {"color": [NEITHER if not value else RISES if value > 0 else FALLS for value in signs]},
    }
    caption = (
        f"Parameter importance. Green: {metric} rises with the parameter. Red: it falls. Few trials make this rough."
    )
    return Chart(caption, [trace], {"yaxis": {"autorange": "reversed"}, "height": 120 + 36 * rows.height})


def _parallel(trials: list[Trial], metric: Metric) -> Chart:
    scores = [trial.objective for trial in trials]
    axes = [_axis(name, values) for name, values in varying([trial.params for trial in trials]).items()]
    line = {"color": scores, "colorscale": "Viridis", "reversescale": metric.sign < 0, "showscale": True}
    trace = {"type": "parcoords", "line": line, "dimensions": [*axes, {"label": metric.name, "values": scores}]}
    layout = {"height": 380, "margin": {"l": 70, "r": 70, "t": 60, "b": 30}}
    return Chart("Parallel coordinates: a line for each trial. Drag along an axis to filter.", [trace], layout)


def _axis(name: str, values: list[Any]) -> dict[str, Any]:
    levels = sorted(set(values))
    if is_numeric(values):
        return {"label": name, "values": values} | (
            {"tickvals": levels} if len(levels) <= min(6, len(values) / 2) else {}
        )
    places = [levels.index(value) for value in values]
    return {"label": name, "values": places, "tickvals": list(range(len(levels))), "ticktext": levels}


def _losses(trials: list[Trial]) -> Chart:
    traces = [
        {
            "name": f"{trial.family} {trial.number}",
            "legendgroup": str(trial.number),
            "showlegend": loss == "val_loss",
            "x": [epoch["epoch"] for epoch in trial.metrics["epochs"]],
            "y": [epoch[loss] for epoch in trial.metrics["epochs"]],
            "mode": "lines+markers",
            "line": {"color": colour, "dash": dash},
            "marker": {"symbol": symbol},
        }
        for trial, colour in zip(trials, PALETTE, strict=False)
        for loss, dash, symbol in [("val_loss", "solid", "circle"), ("train_loss", "dot", "circle-open")]
    ]
    layout = {
        "xaxis": {"title": {"text": "epoch"}, "type": "category", "nticks": 12},
        "yaxis": {"title": {"text": "squared error"}},
    }
    return Chart("Loss curves of the best trials. Solid: validation. Dotted: training.", traces, layout)


def _listing(trials: list[Trial], metric: str) -> Table:
    shown = trials if len(trials) <= MAX_LISTED else trials[: MAX_LISTED - 20] + trials[-20:]
    rows = [(t.family, t.number, t.state, t.objective, t.seconds, account.settings(t.params), t.error) for t in shown]
    columns = ["model", "number", "state", metric, "seconds", "parameters", "error"]
    frame = pl.DataFrame(rows, schema=columns, orient="row", infer_schema_length=None)
    return Table(f"{len(shown)} of {len(trials)} trials, best first", frame, folded=True)
