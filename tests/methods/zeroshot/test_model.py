"""The zero-shot methods, their calibration and their measures, in one process."""

import subprocess
import sys
from dataclasses import astuple, replace
from typing import get_args

import numpy as np
import pytest
from families import CLASSES, GROUPS, SEEN, families
from sklearn.metrics import balanced_accuracy_score, recall_score, roc_auc_score

from typica.errors import TypicaError
from typica.methods.zeroshot import Method
from typica.methods.zeroshot import metrics as zeroshot_metrics
from typica.methods.zeroshot import model as zeroshot
from typica.methods.zeroshot.calibration import FOLDS, Calibration, validation_fold
from typica.methods.zeroshot.hierarchy import Hierarchy, match
from typica.methods.zeroshot.methods import METHODS
from typica.methods.zeroshot.metrics import measure
from typica.methods.zeroshot.model import ZeroShotModel
from typica.methods.zeroshot.settings import ZeroShotSettings

BY_HIERARCHY = [name for name, method in METHODS.items() if not method.reads_names]
TEST, TRUTH = families(CLASSES, 25, seed=2)


def fitted(seen=SEEN, each=20, groups=GROUPS, change=np.asarray, extra=None, **options):
    settings = ZeroShotSettings(Hierarchy(groups), **options)
    taxonomy, _ = settings.check(seen, [])
    features, labels = families(seen, each, seed=1)
    return zeroshot.fit(
        change(features), taxonomy.indices(labels), taxonomy, settings, None, extra
    )[0]


def figures(model, features=TEST):
    blocks = [(model.probabilities(features), model.taxonomy.indices(TRUTH))]
    return measure(blocks, len(TEST), len(CLASSES), model.taxonomy.seen).figures


def test_the_table_has_every_method_that_can_be_named():
    assert tuple(METHODS) == get_args(Method)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "library"),
    [("zeroshot", "numpy"), ("zeroshot.settings", "scipy"), ("zeroshot.model", "numba")],
)
def test_importing_loads_nothing_that_only_some_uses_need(module, library):
    script = f"import sys, typica.methods.{module}; print({library!r} in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


@pytest.mark.parametrize("method", BY_HIERARCHY)
def test_every_method_says_what_its_classes_are_made_of(method):
    model = fitted(each=5, method=method, trees=3, iterations=3)
    values, columns, *_ = model.method.composition(model, np.arange(len(CLASSES)), most=100)
    assert values.shape == (len(CLASSES), model.means.shape[1] if columns is None else len(SEEN))
    assert values.min() >= 0
    assert values.max() <= 1 + 1e-6
    assert values.any(axis=1).all()


def test_the_papers_example_with_three_topics():
    taxonomy, _ = match(
        Hierarchy({"g": ["x"], "h": ["x"], "u": ["x"], "z": ["y"]}), ["g", "h", "z"]
    )
    class_topics = np.array([[0.1, 0.2, 0.7], [0.8, 0.1, 0.1], [1 / 3, 1 / 3, 1 / 3]])
    model = ZeroShotModel(ZeroShotSettings(None, "paper"), taxonomy, None, None, class_topics)
    assert model.signatures.astype(int).tolist() == [[0, 0, 1], [1, 0, 0], [1, 0, 0], [1, 0, 1]]
    found = model.probabilities(np.array([[0.5, 0.2, 0.3]]))
    np.testing.assert_allclose(found, np.array([[0.3, 0.5, 0.5, 0.8]]) / 2.1)


@pytest.mark.parametrize(
    ("options", "least_h"),
    [
        ({}, 0.85),
        ({"method": "topics", "trees": 40}, 0.6),
        ({"method": "topics", "trees": 40, "topics": 20}, 0.5),
        ({"method": "topics", "trees": 20, "topics": 5}, None),
        *(({"method": "paper", "codebook": c}, None) for c in ("coarse", "fine", "jcofi", "cofi")),
    ],
)
def test_every_method_recognises_unseen_classes(options, least_h):
    found = figures(fitted(**options))
    assert found.unseen_top1 > 0.6
    assert found.unseen > 0.125  # Twice chance, with the seen classes competing.
    if least_h:  # With few topics, or sets of them, an unseen class may swallow its relatives.
        assert found.h > least_h
    assert found.auc > 0.8


@pytest.mark.slow
def test_wide_and_non_negative_features_work_too():
    def histograms(features):
        return np.exp(features @ np.random.default_rng(0).normal(size=(48, 600)) / 10)

    model = fitted(change=histograms)
    assert model.embedding.power == 0.5
    assert figures(model, histograms(TEST)).h > 0.7


def test_calibration_comes_close_to_the_best_offset_and_gives_honest_confidence():
    model = fitted()
    offsets = [replace(model.calibration, offset=x) for x in np.linspace(-0.5, 0.8, 40)]
    best = max(figures(replace(model, calibration=each)).h for each in offsets)
    assert figures(model).h > best - 0.05
    probabilities = model.probabilities(TEST)
    right = probabilities.argmax(axis=1) == model.taxonomy.indices(TRUTH)
    assert probabilities.max(axis=1).mean() == pytest.approx(right.mean(), abs=0.1)


def test_unlabelled_images_improve_the_unseen_classes():
    extra, _ = families(CLASSES, 25, seed=3)
    assert figures(fitted(extra=extra)).h > figures(fitted()).h + 0.02


def test_validation_folds_hold_out_each_relative_in_turn_and_test_each_image():
    taxonomy, _ = match(Hierarchy(GROUPS), SEEN)
    folds = [validation_fold(taxonomy, np.arange(120) // 10, fold, seed=0) for fold in range(FOLDS)]
    assert {name for each in folds for name in each.taxonomy.unseen} == set(SEEN)
    for each in folds:
        assert [name[0] for name in each.taxonomy.unseen] == list("abcd")
        assert set(each.labels[~each.tested]) == set(range(each.taxonomy.seen))
    assert np.any([each.tested for each in folds], axis=0).all()


def test_a_stand_in_is_like_as_many_classes_as_the_unseen_one():
    groups = {name: ["all"] for name in [*SEEN, "new"]}
    taxonomy, _ = match(Hierarchy(groups, {"new": ["b0", "b1"]}), SEEN)
    classes = validation_fold(taxonomy, np.arange(120) // 10, number=0, seed=0).taxonomy
    (relatives,) = classes.relatives
    assert len(relatives) == 2
    assert {"b0", "b1"} < {*classes.unseen, *(classes.classes[index] for index in relatives)}


@pytest.mark.parametrize("options", [{}, {"extra": TEST}, {"method": "paper", "topics": 30}])
def test_unseen_classes_with_the_same_relatives_tie_exactly(options):
    model = fitted([name for name in SEEN if name != "a2"], **options)
    assert any({"a2", "a3"} <= set(tie) for tie in model.ties)
    assert np.array_equal(*model.probabilities(TEST).T[model.taxonomy.indices(["a2", "a3"])])


@pytest.mark.parametrize("method", BY_HIERARCHY)
@pytest.mark.parametrize(("each", "change"), [(1, np.asarray), (3, np.zeros_like)])
def test_the_smallest_and_blankest_collections_give_probabilities(method, each, change):
    groups = {name: ["a"] for name in CLASSES[:4]}
    for seen in (SEEN[:2], SEEN[:3]):
        model = fitted(seen, each, groups, change, method=method, trees=3)
        np.testing.assert_allclose(model.probabilities(TEST).sum(axis=1), 1)
        assert len(seen) > 2 or model.calibration == Calibration()


def test_the_figures_equal_scikit_learns(monkeypatch):
    rng = np.random.default_rng(0)
    truth = rng.choice(5, 3000, p=[0.4, 0.3, 0.1, 0.1, 0.1])
    scores = rng.random((3000, 5)) + 0.4 * np.eye(5)[truth]
    blocks = [
        (scores[start : start + 701], truth[start : start + 701]) for start in range(0, 3000, 701)
    ]
    recalls = recall_score(truth, scores.argmax(axis=1), average=None)
    seen, unseen, rows = recalls[:3].mean(), recalls[3:].mean(), truth >= 3
    expected = [
        balanced_accuracy_score(truth[rows], 3 + scores[rows, 3:].argmax(axis=1)),
        *(seen, unseen, 2 / (1 / seen + 1 / unseen)),
        np.mean(
            [balanced_accuracy_score(truth == c, s > s.mean()) for c, s in enumerate(scores.T)]
        ),
        np.mean([roc_auc_score(truth == c, s) for c, s in enumerate(scores.T)]),
    ]
    assert astuple(measure(blocks, 3000, 5, 3).figures) == pytest.approx(expected)
    monkeypatch.setattr(zeroshot_metrics, "_MOST_SCORES", 5000)
    assert astuple(measure(blocks, 3000, 5, 3).figures) == pytest.approx(expected, abs=0.01)


def test_ties_score_fractionally_so_knowing_nothing_scores_chance():
    found = measure([(np.full((10, 5), 0.2), np.arange(10) % 5)], 10, 5, 3)
    assert astuple(found.figures) == pytest.approx(astuple(found.chance))
    assert astuple(found.chance) == pytest.approx((0.5, 0.2, 0.2, 0.2, 0.5, 0.5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "no method 'magic'"),
        ({"topics": 10**6}, "--topics is 1000000"),
        ({"method": "topics", "trees": 1000, "leaves": 4000}, "over the limit"),
        ({"method": "paper", "unlabelled": "val"}, "cannot learn from --unlabelled"),
        ({"unlabelled": "vall"}, "did you mean 'val'"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(TypicaError, match=message):
        ZeroShotSettings(Hierarchy(GROUPS), **options).check(SEEN, ["train", "val"])
