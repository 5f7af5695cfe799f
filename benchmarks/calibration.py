"""How often the real search and verdict claim an edge that is not there, and find one that is."""

import multiprocessing
import time
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks._markets import COST, SPACE, START, LinearStack, simulate, strength_for
from benchmarks.harness import Result
from foldcast.config.search import EvaluationSettings, StudySettings
from foldcast.evaluation.sharpe import Sharpe
from foldcast.evaluation.verdict import judge
from foldcast.search.folds import Nesting
from foldcast.search.nested import NestedStudy

MARKETS = {False: 200, True: 400}  # by whether a signal is planted; those markets cost less
CELLS = 6  # three classes and two horizons: the verdicts of one report
BLOCKS = 20  # quarters: five years of outer returns
YEAR = 5  # a year of nightly reports shows the standing verdicts and four changes
SHARPE = 2.0
CASES = {"noise-10": (False, 10), "noise-200": (False, 200), "planted-10": (True, 10), "planted-200": (True, 200)}
EVALUATION = EvaluationSettings()
_strength = cache(partial(strength_for, SHARPE))


def run(peer: Path | None, cases: list[str]) -> Iterable[Result]:
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as workers:
        for case in cases or CASES:
            planted, trials = CASES[case]
            started = time.perf_counter()
            one_market = partial(planted_market if planted else noise_market, trials)
            markets = list(workers.map(one_market, range(MARKETS[planted])))
            shares = {name: round(float(np.mean([market[name] for market in markets])), 4) for name in markets[0]}
            yield Result(case, time.perf_counter() - started, "none", None, {"markets": len(markets), **shares})


def noise_market(trials: int, seed: int) -> dict[str, float]:
    """No signal and no costs. Costs would make every strategy lose, and a false edge less likely."""
    cells = [_cell((seed, cell, 0), trials, 0.0, 0.0, overlap=cell % 2 == 1) for cell in range(CELLS)]
    edges = np.array([[_is_edge(blocks[:count]) for count in range(1, BLOCKS + 1)] for blocks, _ in cells]).any(axis=0)
    return {
        "edge_after_five_years": edges[-1],
        "edge_over_all_reports": edges.mean(),
        "edge_at_any_time_in_first_year": edges[:YEAR].any(),
        "edge_at_any_time_in_fifth_year": edges[-YEAR:].any(),
        "unnested_edge": any(_is_edge([best]) for _, best in cells),
        "unnested_edge_at_5_percent": any(Sharpe.of(best).probabilistic() >= 0.95 for _, best in cells),
    }


def planted_market(trials: int, seed: int) -> dict[str, float]:
    """A signal in one cell, judged as one of a whole report's verdicts. Every other market has overlapping outcomes."""
    overlap = seed % 2 == 1
    blocks, best = _cell((seed, 0, 1), trials, _strength(overlap), COST, overlap)
    return {"found": _is_edge(blocks), "unnested_edge": _is_edge([best])}


def _cell(seed: tuple, trials: int, strength: float, cost: float, overlap: bool) -> tuple[list[np.ndarray], np.ndarray]:
    """The nested study's returns on each outer block, and those of the single trial that did best over all of them."""
    study = StudySettings(space=SPACE, trials=trials, inner_block="quarter", inner_folds=4)
    nesting = Nesting.of(START, EVALUATION, study)
    folds = nesting.outer(START + timedelta(days=7 * 365))[:BLOCKS]
    subject = LinearStack(simulate(seed, (folds[-1].test_end - START).days, strength, overlap), cost)
    nested, blocks = NestedStudy(subject, study, nesting), []
    for fold in folds:
        selection = nested.select(fold)
        blocks.append(subject.returns(selection.chosen.params, fold, study.seed).net)
    searched = (trial.params for trial in selection.trials if trial.kind == "search")
    whole = np.array([np.concatenate([subject.returns(params, fold, 0).net for fold in folds]) for params in searched])
    return blocks, whole[np.argmax(whole.mean(axis=1) / np.maximum(whole.std(axis=1), 1e-12))]


def _is_edge(blocks: list[np.ndarray]) -> bool:
    return judge(np.concatenate(blocks), EVALUATION, tests=CELLS).verdict == "edge"
