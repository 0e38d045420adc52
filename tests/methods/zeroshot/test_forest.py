"""The HiC forest, against brute force and scikit-learn."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import entropy
from sklearn.tree import DecisionTreeClassifier

from typica.methods.zeroshot.forest import grow_tree, join, split_labels
from typica.methods.zeroshot_estimators import HiCForest


def labelled(seed, count=40):
    rng = np.random.default_rng(seed)
    fine = rng.integers(6, size=count)
    return (rng.normal(size=(6, 3))[fine] + rng.normal(size=(count, 3))).astype("f4"), fine


def summed_gain(labels, left):
    """Eq. 5, for a split that sends the samples marked `left` one way."""

    def gain(column):
        sides = (side.mean() * entropy(np.bincount(column[side])) for side in (left, ~left))
        return entropy(np.bincount(column)) - sum(sides)

    return sum(gain(column) for column in labels.T)


class ExhaustiveTree(DecisionTreeClassifier):
    """Tries every feature on every sample, as brute force does."""

    def fit(self, X, y, sample_weight=None):
        self.max_features = None
        return super().fit(X, y)


@settings(max_examples=4)
@given(st.integers(0, 1000))
@pytest.mark.parametrize("codebook", ["cofi", "coarse", "fine"])
def test_every_split_has_the_best_gain_that_brute_force_finds(codebook, seed):
    samples, fine = labelled(seed, 24)
    columns = {"cofi": [fine // 2, fine], "coarse": [fine // 2], "fine": [fine]}[codebook]
    labels = np.column_stack(columns)
    targets = split_labels(codebook, 0, fine // 2, fine)
    with mock.patch("sklearn.tree.DecisionTreeClassifier", ExhaustiveTree):
        tree = grow_tree(samples, targets, 4, "best", np.random.default_rng(0))
    waiting, splits = [(0, samples, labels)], 0
    while waiting:
        node, x, y = waiting.pop()
        if tree.feature[node] >= 0:
            left = x[:, tree.feature[node]] <= tree.threshold[node]
            best = max(summed_gain(y, f <= t) for f in x.T for t in np.unique(f)[:-1])
            assert summed_gain(y, left) == pytest.approx(best)
            sides = zip(tree.children[node], (left, ~left), strict=True)
            waiting += [(child, x[side], y[side]) for child, side in sides]
            splits += 1
    assert splits == tree.words - 1 >= 2


def test_jcofi_grows_half_its_trees_on_each_level():
    coarse, fine = np.zeros(3), np.ones(3)
    assert sum(split_labels("jcofi", n, coarse, fine).mean() for n in range(10)) == 5


def test_histograms_count_the_leaves_that_each_local_sample_reaches():
    samples, fine = labelled(0, 60)
    trees = [grow_tree(samples, fine, 5 + n, "best", np.random.default_rng(n)) for n in range(3)]

    def word(tree, sample, node=0):
        while tree.feature[node] >= 0:
            node = tree.children[node][int(sample[tree.feature[node]] > tree.threshold[node])]
        return tree.children[node, 0]

    images = samples.reshape(15, 4, 3)
    expected = [
        np.concatenate([np.bincount([word(t, s) for s in image], None, t.words) for t in trees])
        for image in images
    ]
    assert np.array_equal(join(trees).histograms(images.reshape(15, 12), 3).toarray(), expected)


def test_the_estimator_takes_two_label_columns_and_local_samples():
    samples, fine = labelled(1, 120)
    y = np.column_stack([fine // 2, fine])[::4].astype(str)
    forest = HiCForest(n_trees=3, n_leaves=7, sample_width=3, random_state=0)
    counts = forest.fit_transform(samples.reshape(30, 12), y)
    assert counts.shape == (30, 21)
    assert (counts.sum(axis=1) == 12).all()
