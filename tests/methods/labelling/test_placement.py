"""Confidence, novelty and status, on generated features."""

import numpy as np
import pytest
from blobs import blobs, burst, mislabel
from hypothesis import given
from hypothesis import strategies as st

from typica.methods.descriptor import PrototypeDescriptor
from typica.methods.labelling import novelty
from typica.methods.labelling.placement import LABELLED, NEW, statuses


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0, 0.2])
def test_confidence_is_calibrated_even_if_training_labels_are_wrong(noise):
    (features, labels), (new, truth) = (blobs(2000, 32, 10, 2, seed) for seed in (0, 1))
    fitted = PrototypeDescriptor().fit(features, mislabel(labels, noise))
    found = fitted.model_.look_up(
        new, np.full(2000, -1), fitted.index_, fitted.vectors_.__getitem__
    )
    confidence, right = found["confidence"], found["predicted_index"] == truth
    assert confidence.mean() == pytest.approx(right.mean(), abs=0.03)
    sure = statuses(confidence, np.zeros(2000), 0.97) == LABELLED
    assert (right[sure].mean() > 0.955, sure.mean() > 0.3) == (True, True)


def chances(batch, predicted, width):
    features, labels = blobs(200, width, 8)
    order = np.argsort(labels[labels < 7], kind="stable")
    known = novelty.Known(features[labels < 7][order], labels[labels < 7][order])
    evidence = novelty.novelty_evidence(batch, predicted, known)
    return novelty.novelty(evidence, novelty.new_share(evidence))


@pytest.mark.parametrize(("width", "exact_rows"), [(32, 8192), (32, 100), (1100, 8192)])
def test_only_the_class_that_training_lacks_is_new(width, exact_rows, monkeypatch):
    monkeypatch.setattr(novelty, "EXACT_ROWS", exact_rows)
    monkeypatch.setattr(novelty, "CELL_ROWS", 40)
    batch, truth = blobs(200, width, 8, seed=1)
    assert np.mean((chances(batch, truth % 7, width) > 0.5) == (truth == 7)) > 0.98


@pytest.mark.parametrize("frames", [8, 40])
def test_bursts_of_known_images_are_not_new(frames):
    batch, truth = blobs(7, 32, 8, seed=1)
    assert chances(burst(batch, frames, 0.1), truth.repeat(frames), 32).max() < 0.5


@given(
    st.lists(st.tuples(st.integers(0, 100), st.booleans()), max_size=40),
    st.sampled_from([0.5, 0.905, 0.975]),
)
def test_the_labelled_are_the_most_confident_and_reach_the_accuracy(images, accuracy):
    percent, new = np.array(images, int).reshape(-1, 2).T
    confidence = percent / 100 * (1 - new / 2)
    status = statuses(confidence, new / 2, accuracy)
    assert ((status == NEW) == new).all()
    sure, rest = confidence[status == LABELLED], confidence[status != LABELLED]
    best = rest.max(initial=0)
    assert not len(sure) or (sure.mean() >= accuracy - 1e-9 and sure.min() > max(best, 0.5))
    assert best <= 0.5 or np.r_[sure, rest[rest == best]].mean() < accuracy + 1e-9
