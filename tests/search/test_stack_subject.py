import numpy as np
import polars as pl
import pytest

from foldcast.config.search import StudySettings
from foldcast.config.settings import Settings
from foldcast.search.folds import Nesting
from foldcast.search.plan import with_space
from foldcast.search.stack_subject import SPACE, StackSubject
from tests.stack.toy import MEMBERS, START, toy_table
from tests.support import at

SETTINGS = Settings.model_validate({"forecast": {"start": START}, "stack": {"rounds": 10}})
FOLD = Nesting(START).fold(at("2024-04-01"), at("2024-05-01"))


def returns(table, params=None, fold=FOLD):
    return StackSubject(table, MEMBERS, SETTINGS).returns(params or {}, fold, 0)


def test_a_fit_reads_no_label_from_the_embargo_or_after_the_test():
    table = toy_table(800)
    unseen = (pl.col("known_at") > FOLD.train_end) & ~FOLD.test()
    spoiled = table.with_columns(pl.col("y", "tradable_return") * pl.when(unseen).then(-50).otherwise(1))
    assert returns(table).net.mean() > 0
    np.testing.assert_array_equal(returns(spoiled).net, returns(table).net)


def test_returns_are_after_the_costs_of_both_sides():
    found = returns(toy_table(800))
    assert found.cost.sum() == pytest.approx(found.turnover.sum() * SETTINGS.trading.costs["crypto"])
    assert len(found.net) == 30


def test_a_fold_without_rows_earns_nothing():
    assert not returns(toy_table(200)).net.any()


def test_the_default_space_leaves_alone_what_the_user_fixed():
    fixed = Settings.model_validate({"forecast": {"start": START}, "trading": {"min_edge": 1.0}})
    assert set(SPACE) - set(with_space(StudySettings(), SPACE, fixed).space) == {"trading.min_edge"}
