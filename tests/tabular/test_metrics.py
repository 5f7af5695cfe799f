import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from foldcast.tabular.metrics import numerai_corr, spearman

SCHEMA = {"era": pl.String, "prediction": pl.Float64, "target": pl.Float64}
tied_rows = st.lists(
    st.tuples(st.sampled_from("abc"), st.integers(-4, 4), st.sampled_from([None, 0, 0.25, 0.5, 0.75, 1])),
    min_size=10,
    max_size=80,
)


def frame(rows):
    return pl.DataFrame(rows, schema=SCHEMA, orient="row")


def by_era(rows, correlation):
    groups = rows.drop_nulls().partition_by("era", as_dict=True)
    return {
        era: correlation(group["prediction"].to_numpy(), group["target"].to_numpy())
        for (era,), group in groups.items()
        if min(group["prediction"].n_unique(), group["target"].n_unique()) > 1
    }


def test_the_worked_example():
    rows = frame(list(zip("aaaaa", [0.1, 0.4, 0.2, 0.9, 0.7], [0, 0.25, 0.5, 0.75, 1], strict=True)))
    assert spearman(rows).mean == pytest.approx(0.8)
    assert numerai_corr(rows).mean == pytest.approx(0.736645, abs=1e-6)


@given(tied_rows)
def test_spearman_equals_scipy_with_ties_gaps_and_shuffled_eras(rows):
    expected = by_era(frame(rows), lambda p, t: stats.spearmanr(p, t).statistic)
    scores = spearman(frame(rows))
    assert scores.defined == pytest.approx(expected, abs=1e-12)
    assert scores.missing_targets == sum(target is None for *_, target in rows)


@pytest.mark.parametrize("levels", [8, 9, 10**9])
def test_spearman_equals_scipy_however_many_values_the_target_takes(levels):
    prediction, target = np.random.default_rng(0).integers(0, levels, (2, 500))
    rows = pl.DataFrame({"era": 1, "prediction": prediction, "target": target})
    assert spearman(rows).mean == pytest.approx(stats.spearmanr(prediction, target).statistic, abs=1e-12)


@given(tied_rows)
def test_numerai_corr_follows_its_definition(rows):
    def definition(prediction, target):
        pair = stats.norm.ppf((stats.rankdata(prediction) - 0.5) / len(prediction)), target - target.mean()
        return stats.pearsonr(*(np.sign(values) * np.abs(values) ** 1.5 for values in pair)).statistic

    assert numerai_corr(frame(rows)).defined == pytest.approx(by_era(frame(rows), definition), abs=1e-9)


def test_constant_eras_and_missing_targets_are_counted_and_left_out():
    eras = {
        "agrees": [(1, 0), (2, 0.5), (3, 1), (4, float("nan"))],
        "half": [(1, 0), (3, 0.5), (2, 1)],
        "flat target": [(1, 0.5), (2, 0.5)],
        "flat prediction": [(1, 0), (1, 1)],
        "live": [(1, None), (2, None)],
    }
    scores = spearman(frame([(era, *pair) for era, pairs in eras.items() for pair in pairs]))
    assert (scores.constant_eras, scores.missing_targets) == (2, 3)
    assert scores.mean == pytest.approx(0.75)
    assert scores.sharpe == pytest.approx(0.75 / np.std([1, 0.5], ddof=1))


@pytest.mark.parametrize("eras", ["", "a", "ab"])
def test_sharpe_is_undefined_without_a_deviation(eras):
    assert spearman(frame([(era, value, value) for era in eras for value in (0, 1)])).sharpe is None
