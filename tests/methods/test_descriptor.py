import doctest

import numpy as np
import pytest
from blobs import blobs, mislabel, random_keys
from sklearn.metrics import average_precision_score
from sklearn.utils.estimator_checks import check_estimator

from typica.methods import descriptor
from typica.methods.descriptor import PrototypeDescriptor
from typica.methods.odds import odds_score
from typica.methods.typicality import prototypes


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_passes_scikit_learns_checks():
    results = check_estimator(PrototypeDescriptor(), on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize("module", [descriptor, prototypes])
def test_the_docstrings_examples_run(module):
    failed, attempted = doctest.testmod(module)
    assert attempted
    assert not failed


@pytest.mark.parametrize("classes", [1, 2, 5])
def test_probabilities_agree_with_predictions(classes):
    features, labels = blobs(400, classes=classes, spread=4)
    fitted = PrototypeDescriptor().fit(features[:300], np.array(list("edcba"))[labels[:300]])
    probabilities = fitted.predict_proba(features[300:])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    likeliest = fitted.classes_[probabilities.argmax(axis=1)]
    np.testing.assert_array_equal(likeliest, fitted.predict(features[300:]))
    np.testing.assert_array_equal(likeliest, fitted.describe(features[300:]).predicted)


def test_wrong_labels_are_found_corrected_and_counted():
    features, truth = blobs(600, classes=10)
    labels = mislabel(truth, 0.1)
    scores, wrong = PrototypeDescriptor().fit(features, labels).scores_, labels != truth
    assert average_precision_score(wrong, scores.suspicion) > 0.98
    assert np.mean(scores.suggested_label[wrong] == truth[wrong]) > 0.95
    assert np.sum(scores.review != wrong) <= 0.1 * wrong.sum()
    assert scores.typicality[wrong].mean() < 0.15


@pytest.mark.parametrize("spread", [1, 3, 100])
def test_most_images_that_are_only_hard_are_not_sent_for_review(spread):
    features, labels = blobs(1000, spread=spread)
    scores = PrototypeDescriptor().fit(features, labels).scores_
    assert scores.review.sum() <= np.sum(scores.predicted != labels) / 2


def test_a_rare_class_is_not_suspected_for_being_rare():
    features, labels = blobs(2000)
    kept = (labels > 0) | (np.arange(2000) < 24)
    scores = PrototypeDescriptor().fit(features[kept], labels[kept]).scores_
    assert not scores.review[labels[kept] == 0].any()


def test_random_labels_are_not_vouched_for():
    features = np.random.default_rng(0).normal(size=(200, 400))
    fitted = PrototypeDescriptor().fit(features, labels := np.arange(200) % 10)
    assert np.mean(fitted.predict(features) == labels) > 0.9
    assert np.mean(fitted.scores_.predicted == labels) < 0.2


def test_copies_do_not_vouch_for_each_other():
    features, labels = blobs(200)
    features, labels = np.vstack([features, *[features[:1]] * 8]), np.r_[1, labels[1:], [1] * 8]
    scores = PrototypeDescriptor().fit(features, labels).scores_.iloc[[0, *range(200, 208)]]
    assert scores.review.all()
    assert (scores.predicted == 0).all()
    assert (scores.suggested_label == 0).all()


@pytest.mark.parametrize("classes", [1, 4])
def test_outliers_are_the_least_typical(classes):
    features, labels = blobs(400, classes=classes, spread=0.6)
    features[:12] = np.random.default_rng(1).normal(size=(12, 32))
    fitted = PrototypeDescriptor().fit(features, labels)
    assert fitted.scores_.typicality[:12].max() < 0.06
    assert fitted.scores_.typicality.max() == 1
    assert fitted.describe(np.random.default_rng(2).normal(size=(12, 32))).typicality.mean() < 0.06


def test_a_given_head_is_used_as_it_is():
    features, labels = blobs(40)
    weights, bias = blobs(4, spread=0)[0], np.arange(4.0)
    fitted = PrototypeDescriptor(weights, bias).fit(features, labels)
    logits = features @ weights.T + bias
    np.testing.assert_array_equal(fitted.scores_.predicted, logits.argmax(axis=1))
    np.testing.assert_allclose(fitted.scores_.semantic_value, logits[range(40), labels], 1e-5)
    with pytest.raises(ValueError, match="shapes"):
        PrototypeDescriptor(weights[:3]).fit(features, labels)


def test_the_order_of_the_rows_does_not_matter():
    (features, truth), order = blobs(300, spread=2), np.argsort(random_keys(300))
    labels = mislabel(truth, 0.1)
    first = PrototypeDescriptor().fit(features, labels).scores_.iloc[order]
    second = PrototypeDescriptor().fit(features[order], labels[order]).scores_
    for column in ["predicted", "distance", "typicality", "suspicion"]:
        np.testing.assert_allclose(first[column], second[column], rtol=1e-3, atol=1e-3)


AWKWARD = {
    "one image": blobs(1),
    "one class": blobs(20, classes=1),
    "classes of one image": blobs(5, classes=5),
    "one feature": blobs(40, width=1),
    "constant features": (np.full((20, 8), 3.3), np.arange(20) % 2),
    "zeros": (np.zeros((20, 8)), np.arange(20) % 2),
    "classes of copies": blobs(40, spread=0),
    "huge values": (blobs(40)[0] * 1e12, np.arange(40) % 4),
    "tiny values": (blobs(40)[0] * 1e-12, np.arange(40) % 4),
    "very wide": blobs(30, width=8252),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_collections_give_finite_scores(case):
    features, labels = AWKWARD[case]
    fitted = PrototypeDescriptor().fit(features, labels)
    for scores in fitted.scores_, fitted.describe(features[::-1] * 1.5, labels):
        assert np.isfinite(scores.to_numpy(float)).all()
        assert scores.typicality.between(0, 1).all()
        assert scores.suspicion.between(0, 1).all()
    assert np.isfinite(fitted.transform(features)).all()
    assert case == "one feature" or not fitted.scores_.review.any()


def test_a_narrow_loss_calls_for_review_only_where_wrong_labels_are_common():
    features, truth = blobs(3000, spread=1.7)
    new, labels = blobs(3000, spread=2.5, seed=1)
    least = []
    for share in 0, 0.15:
        scores = PrototypeDescriptor().fit(features, mislabel(truth, share)).describe(new, labels)
        least.append(scores.suspicion[scores.review].min())
    np.testing.assert_allclose(least, odds_score(np.log([10, 5])), atol=0.01)
