from collections import Counter
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldcast.config.search import StudySettings
from foldcast.search.folds import Nesting
from foldcast.search.nested import NestedStudy
from foldcast.search.promotion import Promotions, upcoming
from foldcast.search.subject import Returns
from tests.support import at

NESTING = Nesting(at("2023-01-01"), inner_folds=8)
OUTER = NESTING.fold(at("2024-01-01"), at("2024-04-01"))
PEAK_AND_PLATEAU = [0, 9, 0, 0, 5, 6, 5]


class Landscape:
    """Earns a fixed number of basis points a day for each `x`, and notes what it was asked."""

    def __init__(self, heights=PEAK_AND_PLATEAU, declared=1.0):
        self.heights, self.declared, self.calls = heights, declared, []

    def returns(self, params, fold, seed):
        self.calls.append((repr(params), fold))
        days = np.ones((fold.test_end - fold.test_start).days)
        height = self.heights[params["x"]] if params else self.declared
        return Returns(fold.test_start.date(), days * height / 1e4, 0 * days, days * 2)


def nested(subject, **study):
    study = {"space": {"x": list(range(7))}, "method": "grid", "turnover_penalty": 0, "confidence": 0, **study}
    return NestedStudy(subject, StudySettings.model_validate(study), NESTING)


def test_a_plateau_beats_a_higher_lone_peak():
    selection = nested(Landscape()).select(OUTER)
    assert selection.chosen.params == {"x": 5}
    assert selection.region == pytest.approx(16 / 3)


def test_unsearched_neighbours_are_scored_and_kept():
    selection = nested(Landscape(), trials=1, space={"x": {"low": 0, "high": 6}}).select(OUTER)
    centre = selection.winner.params["x"]
    scored = [trial.params["x"] for trial in selection.trials if trial.kind == "neighbour"]
    assert scored == [x for x in (centre - 1, centre + 1) if 0 <= x <= 6]
    assert [trial.number for trial in selection.trials] == list(range(len(scored) + 2))


@pytest.mark.parametrize(
    ("declared", "study", "is_promoted"),
    [
        (5.5, {}, False),  # above the winner's region, though below the winner
        (5.0, {}, True),
        (5.0, {"margin": 1}, False),
        (99, {"promote": "always"}, True),
        (-99, {"promote": "never"}, False),
    ],
)
def test_the_promotion_rule(declared, study, is_promoted):
    assert bool(nested(Landscape(declared=declared), **study).select(OUTER).chosen.params) == is_promoted


class Noisy(Landscape):
    def returns(self, params, fold, seed):
        steady = super().returns(params, fold, seed)
        luck = np.random.default_rng([seed, params.get("x", 99), fold.test_start.month]).normal(size=len(steady.net))
        return replace(steady, net=steady.net + luck / 100)


def test_a_lead_must_exceed_the_luck_of_the_trials():
    def promotions(height, confidence):
        studies = (nested(Noisy([height] * 7, declared=0), confidence=confidence, seed=seed) for seed in range(30))
        return sum(bool(study.select(OUTER).chosen.params) for study in studies)

    assert promotions(0, 0.9) <= 3 < 10 <= promotions(0, 0)
    assert promotions(40, 0.9) >= 27


def test_the_objective_is_in_basis_points_a_day():
    declared = nested(Landscape(declared=3.0), turnover_penalty=0.5).select(OUTER).trials[0]
    assert declared.objective == pytest.approx(3 - 0.5 * 2)
    assert (min(declared.returns), max(declared.returns)) == ("2023-04-30", "2023-12-30")


def test_nothing_after_the_permitted_history_is_read_and_no_fold_twice():
    subject = Landscape()
    study = nested(subject)
    selection = study.select(OUTER)
    assert max(fold.test_end for _, fold in subject.calls) == OUTER.train_end
    assert {trial.data_through for trial in selection.trials} == {OUTER.train_end}
    study.select(NESTING.fold(OUTER.test_end, at("2024-07-01")))
    assert len(set(subject.calls)) == len(subject.calls)


def test_halving_stops_weak_trials_on_inner_folds():
    trials = nested(Landscape(), halving=True).select(OUTER).trials
    pruned = [trial for trial in trials if trial.state == "pruned"]
    assert pruned
    assert all(0 < len(trial.returns) < len(trials[0].returns) for trial in pruned)


def test_families_get_the_same_budget(tmp_path):
    families = {"low": {"x": [0, 1]}, "../high": {"x": [4, 5, 6]}}
    selection = nested(Landscape(), method="random", trials=9, families=families).select(OUTER, tmp_path / "j")
    assert Counter(trial.family for trial in selection.trials if trial.kind == "search") == {"low": 9, "../high": 9}
    assert selection.chosen.family == "../high"
    assert [path.name for path in tmp_path.iterdir()] == ["j"]


def test_a_search_whose_trials_all_fail_keeps_the_declared_settings():
    selection = nested(Landscape(heights=[])).select(OUTER)
    assert Counter(trial.state for trial in selection.trials) == {"failed": 7, "complete": 1}
    assert selection.chosen.params == {}


def day(number):
    return at("2024-01-01") + timedelta(days=number)


TIMELINES = st.dictionaries(st.integers(0, 9), st.sampled_from([{}, {"x": 1}, {"x": 2}])).map(
    lambda changes: Promotions(tuple((day(number), changes[number]) for number in sorted(changes)))
)


@given(TIMELINES, TIMELINES, st.integers(0, 9))
def test_promotion_keeps_the_used_past_and_then_follows_the_study(past, wanted, used):
    kept = tuple(change for change in past.changes if change[0] <= day(used))
    merged = Promotions(kept + upcoming(past, wanted, day(used)).changes)
    assert all(merged.at(day(number)) == (past if number <= used else wanted).at(day(number)) for number in range(11))
    assert upcoming(merged, wanted, day(10)).changes == ()
