"""The two jobs of a study, as values that can be written to files."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from foldcast.evaluation.overfitting import overfitting_probability
from foldcast.search.folds import Fold
from foldcast.search.nested import NestedStudy
from foldcast.search.subject import Subject, daily_values
from foldcast.search.trial import Params, Trial

OVERFITTING_BLOCKS = 16


def search_block(nested: NestedStudy, outer: Fold, journal: Path | None) -> dict[str, Any]:
    """The block's trials, and the columns of `folds` that tell what was chosen."""
    selection = nested.select(outer, journal)
    choice = {
        "params": selection.chosen.params,
        "chosen_trial": selection.chosen.number,
        "winner_trial": selection.winner and selection.winner.number,
        "region_objective": selection.region,
        "reason": selection.reason,
        "overfitting": _overfitting(selection.trials),
    }
    return {"choice": choice, "trials": [trial.to_json() for trial in selection.trials]}


def score_block(subject: Subject, params: Params, fold: Fold, seed: int) -> pl.DataFrame:
    """Refit the choice and trade the block: rows for the whole book, whose `market` is null, then for each market."""
    book = subject.returns(params, fold, seed).frame()
    book = book.with_columns(untuned_net=subject.returns({}, fold, seed).net, market=pl.lit(None, pl.String))
    markets = subject.by_market(params, fold, seed).items()
    return pl.concat([book, *(own.frame().with_columns(market=pl.lit(name)) for name, own in markets)], how="diagonal")


def _overfitting(trials: list[Trial]) -> float | None:
    """Among the finished trials whose returns differ. Copies of one series would crowd the ranks."""
    series = np.unique([daily_values(trial.returns) for trial in trials if trial.state == "complete"], axis=0)
    if len(series) < 2 or series.shape[1] < 2 * OVERFITTING_BLOCKS:
        return None
    return overfitting_probability(series.T, OVERFITTING_BLOCKS)
