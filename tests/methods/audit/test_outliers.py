import numpy as np
import pytest
from blobs import blobs, burst, mislabel
from hypothesis import given, settings
from hypothesis import strategies as st

from typica.methods.descriptor import PrototypeDescriptor
from typica.methods.odds import odds_score

WIDTH = 128


def strangers(count, seed=7):
    return 1.4 * np.random.default_rng(seed).normal(size=(count, WIDTH)).astype(np.float32)


@pytest.mark.parametrize(("classes", "pretrained"), [(1, False), (2, False), (8, False), (8, True)])
def test_off_topic_images_are_outliers_and_wrong_labels_are_not(classes, pretrained):
    features, truth = blobs(400, WIDTH, classes)
    labels = mislabel(truth, 0.05) if classes > 1 else truth
    features[:10] = strangers(10)
    model = PrototypeDescriptor(blobs(classes, WIDTH, classes, 0)[0] if pretrained else None)
    scores = model.fit(features, labels).scores_
    assert scores.outlier[:10].all()
    assert scores.outlier[10:].mean() < 0.015
    assert scores.outlier.equals(scores.off_topic > 0.5)
    assert not (scores.outlier & scores.review).any()
    assert np.sum(scores.review[10:] != (labels != truth)[10:]) <= 1
    assert model.describe(strangers(20, seed=8)).outlier.all()
    assert model.describe(blobs(200, WIDTH, classes, seed=1)[0]).outlier.mean() < 0.02


@pytest.mark.parametrize("given_labels", [[0, 1, 2, 3, 4], [2] * 5])
def test_a_few_off_topic_images_of_one_kind_do_not_vouch_for_each_other(given_labels):
    features, labels = blobs(400, WIDTH, 8)
    features[:5], labels[:5] = burst(strangers(1) / 1.4, 5, jitter=1), given_labels
    assert PrototypeDescriptor().fit(features, labels).scores_.outlier[:5].all()


def test_the_members_of_tiny_classes_are_not_off_topic():
    features, labels = blobs(600, WIDTH, 10)
    kept = (labels >= 4) | (np.arange(600) < 10 * (labels + 1))
    scores = PrototypeDescriptor().fit(features[kept], labels[kept]).scores_
    assert not scores.outlier[labels[kept] < 4].any()


def test_suspicion_ranks_the_flagged():
    features, truth = blobs(600, WIDTH, 10)
    scores = PrototypeDescriptor().fit(features, mislabel(truth, 0.1)).scores_
    flagged = scores.suspicion[scores.review]
    assert flagged.between(0.7, 0.99).all()
    assert flagged.is_unique


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e4, 1e4), min_size=1))
def test_scores_keep_the_order_of_the_odds(values):
    log_odds = np.sort(values)
    scores = odds_score(log_odds)
    assert (np.diff(scores) >= 0).all()
    assert ((scores > 0) & (scores < 1)).all()
    assert (log_odds[scores > 0.5] > 0).all()
    assert (log_odds[scores < 0.5] < 0).all()
