"""The forest and pLSA as scikit-learn estimators."""

import doctest

from sklearn.utils.estimator_checks import parametrize_with_checks

from typica.methods import zeroshot_estimators
from typica.methods.zeroshot_estimators import PLSA, HiCForest


@parametrize_with_checks([HiCForest(n_trees=2, n_leaves=4), PLSA(2, max_iter=5, fold_in_iter=3)])
def test_the_estimators_pass_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_examples_in_their_docstrings_run():
    results = doctest.testmod(zeroshot_estimators)
    assert results.attempted > 0
    assert results.failed == 0
