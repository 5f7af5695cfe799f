"""Which parameters mattered to a sweep's metric, and in which direction."""

from typing import Any

import numpy as np
import polars as pl

from foldcast.search.space import quiet_optuna
from foldcast.search.trial import Params

MIN_TRIALS = 4
TOP_SHARE = 0.3


def varying(params: list[Params]) -> dict[str, list[Any]]:
    """Each parameter that took several values, by trial. One that is not a number becomes text."""
    columns = {name: [row[name] for row in params] for name in (params[0] if params else ())}
    plain = {name: values if is_numeric(values) else list(map(str, values)) for name, values in columns.items()}
    return {name: values for name, values in plain.items() if len(set(values)) > 1}


def is_numeric(values: list[Any]) -> bool:
    return all(isinstance(value, int | float) for value in values)


def importance(params: list[Params], scores: list[float], maximize: bool) -> pl.DataFrame:
    """`importance` is PED-ANOVA's share (Watanabe et al., 2023) in what sets the best 30% of the trials apart.

    `correlation` is the linear correlation with the score, for a parameter that is a number.
    """
    columns = varying(params) if len(scores) >= MIN_TRIALS and len(set(scores)) > 1 else {}
    rows = [
        (name, share, np.corrcoef(columns[name], scores)[0, 1] if is_numeric(columns[name]) else None)
        for name, share in (_shares(columns, scores, maximize) if columns else {}).items()
    ]
    schema = {"parameter": pl.String, "importance": pl.Float64, "correlation": pl.Float64}
    return pl.DataFrame(rows, schema=schema, orient="row")


def _shares(columns: dict[str, list[Any]], scores: list[float], maximize: bool) -> dict[str, float]:
    """Values enter as their place in order, so that a parameter's scale does not matter."""
    optuna = quiet_optuna()
    places = {name: np.unique(values, return_inverse=True)[1].tolist() for name, values in columns.items()}
    spaces = {
        name: optuna.distributions.IntDistribution(0, max(place))
        if is_numeric(columns[name])
        else optuna.distributions.CategoricalDistribution(range(max(place) + 1))
        for name, place in places.items()
    }
    study = optuna.create_study(direction="maximize" if maximize else "minimize")
    for index, score in enumerate(scores):
        point = {name: place[index] for name, place in places.items()}
        study.add_trial(optuna.create_trial(params=point, distributions=spaces, value=score))
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=TOP_SHARE)
    return optuna.importance.get_param_importances(study, evaluator=evaluator)
