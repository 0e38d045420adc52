import numpy as np
import pytest
from blobs import blobs, mislabel, random_keys

from typica.methods.descriptor import PrototypeDescriptor
from typica.methods.keys import feature_keys, fold_of
from typica.methods.typicality.head import class_statistics, fit_heads


def fitted(features, labels, basis=None):
    statistics = class_statistics(features, labels, fold_of(feature_keys(features)), basis)
    return fit_heads([statistics], 4, basis)


@pytest.mark.parametrize("projected", [False, True])
def test_the_closed_form_equals_fitting_again_without_the_row(projected):
    features, truth = blobs(400, width=60, spread=3)
    features, labels = features + 2, mislabel(truth, 0.2)
    basis = np.linalg.qr(features[:50].T).Q if projected else None
    head, _, leave_one_out = fitted(features, labels, basis)
    found = leave_one_out.evidence(features, labels, np.ones(400, bool))
    for row in 0, 100, 201:
        others, one = np.arange(400) != row, features[[row]]
        discriminant, directions, whitening = fitted(features[others], labels[others], basis)
        np.testing.assert_allclose(found[1][row], directions.logits(one)[0], atol=1e-4)
        # Fitting again also changes the shrinkage a little, which the closed form does not.
        expected = discriminant.logits(one)
        with_the_row = np.abs(head.logits(one) - expected).max()
        assert np.abs(found[0][row] - expected).max() < 0.05 * with_the_row
        alignments = whitening.alignments(one, expected, np.array([-1]))
        np.testing.assert_allclose(found[2][row], alignments[0], atol=0.02)


def test_a_row_that_was_never_seen_gets_what_the_whole_heads_give():
    (features, labels), (new, _) = blobs(200), blobs(9, seed=1)
    head, directions, leave_one_out = fitted(features, labels)
    none, logits = np.full(9, -1), head.logits(new)
    expected = logits, directions.logits(new), leave_one_out.alignments(new, logits, none)
    found = leave_one_out.evidence(new, none, np.zeros(9, bool))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_typicality_does_not_depend_on_the_folds():
    features, truth = blobs(300, width=100, classes=10, spread=3)
    labels = mislabel(truth, 0.1)
    first, second = (
        PrototypeDescriptor().fit(features, labels, random_keys(300, seed)).scores_
        for seed in (0, 1)
    )
    np.testing.assert_allclose(first.typicality, second.typicality, atol=1e-4)
    # Only the choice of the doubted labels goes by the folds.
    assert (first.suspicion - second.suspicion).abs().mean() < 0.02


@pytest.mark.parametrize("copies", [1, 4])
def test_new_images_are_as_typical_as_the_training_rows(copies):
    """With more features than rows, a row that vouched for itself would leave new ones near 0."""
    features, labels = (np.repeat(a, copies, axis=0) for a in blobs(200, width=400, spread=6))
    new = blobs(1000, width=400, spread=6, seed=1)
    typicality = PrototypeDescriptor().fit(features, labels).describe(*new).typicality
    np.testing.assert_allclose(typicality.quantile([0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.1)


@pytest.mark.parametrize("given", [[1, 1, 1], [1, 1, 0]])
def test_wrongly_labelled_copies_are_the_least_typical(given):
    features, labels = blobs(200, width=400, spread=3)
    features[:3], labels[:3] = features[0], given
    typicality = PrototypeDescriptor().fit(features, labels).scores_.typicality
    assert typicality[1] == typicality[labels == 1].min()
