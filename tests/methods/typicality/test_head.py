import numpy as np
import pytest
from blobs import blobs, random_keys
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from typica.methods.keys import fold_of
from typica.methods.typicality.head import class_statistics, fit_heads, principal_basis
from typica.methods.typicality.prototypes import build_prototypes, member_moments


def fitted(features, labels, keys, basis=None, parts=1):
    pieces = np.array_split(np.arange(len(labels)), parts)
    statistics = (class_statistics(features[p], labels[p], fold_of(keys[p]), basis) for p in pieces)
    return fit_heads(statistics, labels.max() + 1, basis)[0]


def test_with_many_rows_the_head_is_scikit_learns_lda_centred():
    features, labels = blobs(8000, width=6)
    features = features @ (np.eye(6, dtype=np.float32) + 0.1) + 3
    head = fitted(features, labels, random_keys(8000))
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(features, labels)
    expected = theirs.coef_ - theirs.coef_.mean(axis=0)
    np.testing.assert_allclose(head.weights, expected, atol=0.05)
    assert np.mean(head.logits(features).argmax(axis=1) == theirs.predict(features)) > 0.995


def test_any_partition_gives_the_same_head():
    features, labels = blobs(300)
    whole, pieces = (fitted(features, labels, random_keys(300), parts=n) for n in (1, 7))
    for a, b in zip([whole, *whole.folds], [pieces, *pieces.folds], strict=True):
        np.testing.assert_allclose(a.weights, b.weights, atol=1e-6)
        np.testing.assert_allclose(a.bias, b.bias, atol=1e-5)


def test_a_row_is_scored_by_a_head_fitted_without_its_fold():
    (features, labels), keys = blobs(300), random_keys(300)
    held = fold_of(keys) == 2
    without = fitted(features[~held], labels[~held], keys[~held])
    found = fitted(features, labels, keys).logits(features, fold_of(keys))[held]
    np.testing.assert_allclose(found, without.logits(features[held]), atol=1e-4)


@pytest.mark.slow
def test_wide_features_are_classified_through_the_basis():
    features, labels = blobs(1300, width=1100, spread=4)
    basis = principal_basis(features[:1100])
    assert basis.shape == (1100, 1024)
    head = fitted(features[:1100], labels[:1100], random_keys(1100), basis)
    assert np.mean(head.logits(features[1100:]).argmax(axis=1) == labels[1100:]) > 0.98


def test_a_prototype_averages_typical_members_or_else_all():
    features, _ = blobs(7, width=5)
    labels, predicted = np.array([0, 0, 0, 0, 1, 1, -1]), np.array([0, 0, 0, 1, 0, 0, 0])
    parts = [member_moments(features[p], labels[p], predicted[p]) for p in (slice(2), slice(2, 7))]
    prototypes, typical = build_prototypes(parts, np.ones((2, 5)), np.zeros(2))
    assert typical.tolist() == [3, 0]
    for index, members in enumerate([features[:3], features[4:6]]):
        np.testing.assert_allclose(prototypes.mean[index], members.mean(axis=0), atol=1e-6)
        np.testing.assert_allclose(prototypes.std[index], members.std(axis=0), atol=1e-6)
