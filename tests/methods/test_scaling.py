"""Features of any scale give the results of clean ones."""

import numpy as np
import pytest
from blobs import blobs, mislabel, random_keys
from sklearn.datasets import load_digits
from sklearn.metrics import average_precision_score

from typica import api
from typica.methods.descriptor import PrototypeDescriptor
from typica.methods.scaling import fit_scaling
from typica.methods.vectors import unit
from typica.methods.zeroshot import model as zeroshot
from typica.methods.zeroshot.hierarchy import Taxonomy
from typica.methods.zeroshot.settings import ZeroShotSettings
from typica.storage.store.root import Store
from typica.storage.store.zeroshot.model import read_zeroshot_model, zeroshot_group

ROW, COLUMN = 3, np.s_[:, 5]


def setting(place, value):
    def spoil(features):
        features = features.copy()
        features[place] = value(features[place])
        return features

    return spoil


def noise(size):
    return lambda values: size * np.random.default_rng(len(values)).normal(size=values.shape)


def together(*names):
    def spoil(features):
        for name in names:
            features = FAULTS[name](features)
        return features

    return spoil


FAULTS = {
    "one huge value": setting((ROW, 7), lambda _: 3e38),
    "huge": lambda features: features * np.float32(1e19),
    "near the largest number": lambda features: features * np.float32(1e37),
    "tiny": lambda features: features * np.float32(1e-19),
    "noisy column": setting(COLUMN, noise(1e3)),
    "noisier column": setting(COLUMN, noise(1e6)),
    "offset column": setting(np.s_[:, 6], lambda values: values + 1e6),
    "offset everywhere": lambda features: features + 1000,
    "constant columns": setting(np.s_[:, :2], lambda _: [0, 3e38]),
    "long row": setting(ROW, noise(1e4)),
    "short row": setting(ROW, noise(1e-12)),
    "several": together("noisy column", "offset column", "tiny", "one huge value"),
}
WIDE = ["one huge value", "huge", "noisy column", "constant columns"]


def problem(rows=300, width=32):
    features, truth = blobs(rows, width, classes=5, spread=1.3 if width < 100 else 4)
    return features, truth, mislabel(truth, 0.1)


def fitted(features, labels):
    return PrototypeDescriptor().fit(features, labels, random_keys(len(labels)))


def assert_as_good(found, clean, truth, labels):
    assert np.isfinite(found.select_dtypes("number")).all(axis=None)
    others = np.arange(len(truth)) != ROW
    found, clean, truth, wrong = (a[others] for a in (found, clean, truth, labels != truth))
    assert np.mean(found.predicted == truth) > np.mean(clean.predicted == truth) - 0.02
    precision, best = (average_precision_score(wrong, t.suspicion) for t in (found, clean))
    assert precision > best - 0.02
    assert found.typicality.corr(clean.typicality) > 0.9
    assert found.distance.median() == pytest.approx(clean.distance.median(), rel=0.15)


@pytest.mark.parametrize(
    ("fault", "width"), [*((f, 32) for f in FAULTS), *((f, 1030) for f in WIDE)]
)
def test_spoilt_features_are_described_like_clean_ones(fault, width):
    clean, truth, labels = problem(300 if width < 100 else 150, width)
    features = FAULTS[fault](clean)
    model, ideal = fitted(features, labels), fitted(clean, labels)
    assert_as_good(model.scores_, ideal.scores_, truth, labels)
    assert np.mean(model.predict(features) == ideal.predict(clean)) > 0.97
    prototypes = model.prototypes_
    signatures = prototypes.abstract_signatures(), prototypes.category_signatures()
    for values in (*vars(prototypes).values(), *signatures, model.transform(features)):
        assert np.isfinite(values).all()

    # The paper's quantities are those of the user's own features.
    rows = np.arange(len(labels)) != ROW
    own, classes = features[rows].astype(float), labels[rows]
    terms, bias = prototypes.weights[classes] * own, prototypes.bias[classes]
    error = np.abs(model.scores_.semantic_value[rows] - terms.sum(axis=1) - bias)
    assert (error <= 1e-6 * (np.abs(terms).sum(axis=1) + np.abs(bias))).all()
    distance = np.abs(prototypes.weights[classes] * (own - prototypes.mean[classes])).sum(axis=1)
    np.testing.assert_allclose(model.scores_.distance[rows], distance, rtol=1e-4)
    logits = own @ prototypes.weights.T + prototypes.bias
    assert np.mean(logits.argmax(axis=1) == model.predict(features[rows])) > 0.99


def test_ordinary_features_pass_through_untouched():
    sparse = np.random.default_rng(0).poisson(np.geomspace(0.01, 3, 200), (100, 200))
    for features in blobs(100)[0], blobs(5)[0], load_digits().data, sparse.astype("f4"):
        assert fit_scaling(features)(features) is features


def test_a_wild_new_row_gets_finite_scores_and_leaves_the_others_alone():
    features, _, labels = problem()
    model, new = fitted(features, labels), blobs(20, classes=5, seed=1)[0]
    found, clean = model.describe(FAULTS["one huge value"](new)), model.describe(new)
    assert np.isfinite(found.select_dtypes("number")).all(axis=None)
    assert found.typicality[ROW] < 0.2
    assert found.drop(ROW).equals(clean.drop(ROW))


def test_a_loud_column_that_tells_the_classes_apart_still_does():
    rng, labels = np.random.default_rng(0), np.arange(100) % 2
    features = rng.normal(size=(100, 300))
    features[:, 0] = 1000 * (20 * labels - 10 + rng.normal(size=100))
    scores = fitted(features, labels).scores_
    assert (scores.predicted == labels).all()
    assert (labels[scores.nearest] == labels).all()


@pytest.mark.parametrize("size", [1e-19, 1e19])
def test_a_given_head_keeps_its_weights_and_its_answers(size):
    features, truth, labels = problem()
    own = fitted(features, truth).prototypes_
    clean = PrototypeDescriptor(own.weights, own.bias).fit(features, labels, random_keys(300))
    model = PrototypeDescriptor(own.weights, own.bias * size)
    model.fit(features * size, labels, random_keys(300))
    np.testing.assert_array_equal(model.prototypes_.weights, own.weights)
    assert model.scores_.predicted.equals(clean.scores_.predicted)
    np.testing.assert_allclose(model.scores_.suspicion, clean.scores_.suspicion, atol=0.01)


def test_rows_of_any_length_have_a_direction():
    rows = np.array([[3, 4], [3e-30, 4e-30], [2.4e38, 3.2e38], [0, 0]], np.float32)
    np.testing.assert_allclose(unit(rows), [[0.6, 0.8]] * 3 + [[0, 0]], rtol=1e-6)


@pytest.mark.parametrize(
    "method", ["prototypes", pytest.param("topics", marks=pytest.mark.slow), "paper"]
)
def test_zero_shot_methods_take_any_scale(method):
    features, labels = blobs(240, classes=4, spread=0.6)
    order = np.argsort(labels, kind="stable")
    features, labels = features[order], labels[order]
    groups = np.array([[1, 0], [1, 0], [0, 1], [0, 1], [0, 1]], bool)
    taxonomy = Taxonomy(tuple("abcde"), 4, groups, np.zeros((5, 5), bool))
    settings = ZeroShotSettings(None, method=method)

    def accuracy(features):
        model = zeroshot.fit_uncalibrated(features[::2], labels[::2], taxonomy, settings)
        probabilities = model.probabilities(features)
        assert np.isfinite(probabilities).all()
        return np.mean(probabilities[1::2, :4].argmax(axis=1) == labels[1::2])

    clean = accuracy(features)
    for name, fault in FAULTS.items():
        # Rolled, so that the wild row is one of those that are learnt from.
        assert accuracy(np.roll(fault(np.roll(features, 1, 0)), -1, 0)) > clean - 0.05, name


@pytest.mark.usefixtures("services")
def test_a_run_on_spoilt_features_equals_the_estimator(tmp_path):
    clean, truth, labels = problem()
    features = FAULTS["several"](clean)
    np.savez(tmp_path / "train.npz", features=features, labels=labels)
    api.run(tmp_path / "train.npz", store := tmp_path / "out")
    table = api.open_table(store)
    rows = table["path"].astype(int).to_numpy()
    np.testing.assert_array_equal(api.open_dataset(store)["features"], features[rows])
    assert np.mean(table["predicted"].astype(int) == truth[rows]) > 0.95
    serial = PrototypeDescriptor().fit(features[rows], labels[rows]).scores_
    for column in "semantic_value", "distance", "typicality", "suspicion":
        np.testing.assert_allclose(table[column], serial[column], rtol=1e-3, atol=0.05)
    (match,) = api.similar(store, table["path"][10], count=1).matches
    assert match.row == serial["nearest"][10]

    (tmp_path / "groups.csv").write_text("class,group\n0,a\n1,a\n2,b\n3,b\n4,b\n5,b\n")
    api.zeroshot_fit(store, tmp_path / "groups.csv")
    model, _ = read_zeroshot_model(zeroshot_group(Store.open(str(store)).latest()))
    predicted = np.array(model.taxonomy.classes, int)[
        model.probabilities(features)[:, :5].argmax(1)
    ]
    assert np.mean(predicted == truth) > 0.95
