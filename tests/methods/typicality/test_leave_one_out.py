import numpy as np
import pytest
from blobs import blobs, mislabel, random_keys

from typica.methods.descriptor import PrototypeDescriptor
from typica.methods.keys import feature_keys
from typica.methods.typicality.head import class_statistics, fit_heads
from typica.methods.typicality.leave_one_out import count_copies


@pytest.mark.parametrize("projected", [False, True])
@pytest.mark.parametrize("copies", [1, 3])
def test_the_closed_form_equals_fitting_again_without_the_row(copies, projected):
    features, truth = blobs(400, width=60, spread=3)
    features, labels = features + 2, mislabel(truth, 0.2)
    features[:copies], labels[:copies] = features[0], 2
    keys = feature_keys(features)
    basis = np.linalg.qr(features[:50].T).Q if projected else None

    def fitted(rows):
        statistics = class_statistics(features[rows], labels[rows], keys[rows], basis)
        return fit_heads([statistics], 4, basis)

    head, _, leave_one_out = fitted(slice(None))
    found = leave_one_out.logits(features, labels, count_copies(keys, labels))
    for row in 0, 100, 201:
        discriminant, directions, _ = fitted(keys != keys[row])
        np.testing.assert_allclose(found[1][row], directions.logits(features[row]), atol=1e-4)
        # Fitting again also changes the shrinkage a little, which the closed form does not.
        expected = discriminant.logits(features[row])
        with_the_row = np.abs(head.logits(features[row]) - expected).max()
        assert np.abs(found[0][row] - expected).max() < 0.05 * with_the_row


def test_copies_are_counted_where_they_can_be_left_out_together():
    keys, labels, expected = np.array(
        [
            (1, 0, 1),  # an image by itself
            *[(2, 0, 2)] * 2,  # copies that agree
            (3, 0, -1),  # copies that disagree
            (3, 1, -1),
            (4, -1, 0),  # an image without a label
            (5, 1, 1),  # an image, and a copy of it without a label
            (5, -1, -1),
            *[(6, 2, -1)] * 2,  # a class that has nothing else
        ]
    ).T
    np.testing.assert_array_equal(count_copies(keys.astype(np.uint64), labels), expected)


def test_typicality_does_not_depend_on_the_folds():
    features, truth = blobs(300, width=100, classes=10, spread=3)
    labels = mislabel(truth, 0.1)
    first, second = (
        PrototypeDescriptor().fit(features, labels, random_keys(300, seed)).scores_
        for seed in (0, 1)
    )
    assert (first.suspicion - second.suspicion).abs().max() > 0.1
    np.testing.assert_allclose(first.typicality, second.typicality, atol=1e-4)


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
