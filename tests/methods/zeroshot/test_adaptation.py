"""Unseen classes cost the seen ones little, and a split shows which of them it has."""

from functools import cache

import numpy as np
import pytest
from families import CLASSES, GROUPS, SEEN, UNSEEN, families
from hypothesis import given, settings
from hypothesis import strategies as st

from typica.methods.text import fit_text_map
from typica.methods.vectors import unit
from typica.methods.zeroshot.hierarchy import Hierarchy
from typica.methods.zeroshot.model import fit, learn_split
from typica.methods.zeroshot.names import Names
from typica.methods.zeroshot.protection import Reference, accuracies, fit_margins
from typica.methods.zeroshot.settings import ZeroShotSettings

TEST, TRUTH = families(CLASSES, 40, seed=2)
PLAIN = np.isin(TRUTH, SEEN)


@cache
def text_model():
    """A map to a space in which an image's cosine to its rough name is about 0.28, as in CLIP's."""
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(50, 50))).Q
    features, labels = families(CLASSES, 20, seed=5)
    means = np.array([features[labels == name].mean(axis=0) for name in CLASSES])
    names = unit(unit(means) + 0.12 * rng.normal(size=means.shape))
    vectors = np.column_stack([0.3 * names, np.full((16, 2), [0.25, 0.92])]) @ turn
    images = np.column_stack([0.45 * unit(features), np.full((320, 2), [0.89, 0])]) @ turn
    return fit_text_map(features, unit(images)), dict(zip(CLASSES, unit(vectors), strict=True))


def fitted(method="prototypes", seen=SEEN, groups=GROUPS, unlabelled=None, renamed=None, each=30):
    by_name = method == "names"
    unseen = [name for name in groups if name not in seen]
    options = ZeroShotSettings(
        None if by_name else Hierarchy(groups), method, None, unseen, trees=20
    )
    taxonomy, _ = options.check(seen, [])
    features, labels = families(seen, each, seed=1) if seen else (TEST[:0], [])
    text_map, vectors = text_model()
    vectors = np.array([(vectors | (renamed or {}))[name] for name in taxonomy.classes])
    names = Names.of(text_map, vectors) if by_name else None
    return fit(features, taxonomy.indices(labels), taxonomy, options, None, unlabelled, names)


def predicted(model, features=TEST):
    return np.array(model.taxonomy.classes)[model.probabilities(features).argmax(axis=1)]


def as_split(model, training, features):
    return predicted(model.for_split(learn_split(model, training, features)), features)


def recalls(found, truth, names):
    return np.array([np.mean(found[truth == name] == name) for name in names])


@pytest.mark.parametrize("method", ["prototypes", "names", "topics"])
def test_a_split_gets_the_unseen_classes_that_it_has_and_no_others(method):
    model, training = fitted(method)
    assert np.isin(as_split(model, training, TEST[PLAIN]), UNSEEN).mean() < 0.01

    sizes = dict.fromkeys(SEEN, 20) | {"a3": 300, "b3": 12, "c0": 200}
    parts = [families([name], size, seed) for seed, (name, size) in enumerate(sizes.items(), 10)]
    features, truth = map(np.concatenate, zip(*parts, strict=True))
    found = as_split(model, training, features)
    assert recalls(found, truth, sizes).min() > 0.7
    assert np.isin(found, ["c3", "d3"]).mean() < 0.02


@pytest.mark.parametrize("method", ["prototypes", "names", "topics"])
@pytest.mark.parametrize("seen", [["a0", "b0"], ["a0", "b0", "c0"], ["a0", "a1", "b0", "b1"]])
def test_an_unseen_class_cannot_swallow_its_few_relatives(method, seen):
    groups = {name: GROUPS[name] for name in [*seen, "a3"]}
    model, training = fitted(method, seen, groups)
    right = recalls(predicted(model), TRUTH, seen)
    assert right.min() > 2 / 3
    np.testing.assert_allclose(model.costs[:, 1], right, atol=0.2)
    rows = np.isin(TRUTH, list(groups))
    assert recalls(as_split(model, training, TEST[rows]), TRUTH[rows], groups).min() > 0.8


@pytest.mark.parametrize("method", ["prototypes", "names"])
def test_unlabelled_images_without_an_unseen_class_change_next_to_nothing(method):
    plain, _ = fitted(method)
    misled, _ = fitted(method, unlabelled=families(SEEN, 30, seed=3)[0])
    assert not misled.adaptation.found.any()
    assert np.mean(predicted(misled) == predicted(plain)) > 0.97


def test_a_split_without_a_seen_class_does_not_make_single_images_lose_it():
    model, _ = fitted(unlabelled=families(CLASSES[1:], 30, seed=3)[0])
    assert recalls(predicted(model), TRUTH, CLASSES).min() > 0.7


def test_names_find_unseen_classes_even_if_the_seen_ones_have_meaningless_names():
    meaningless = 0.9 * unit(np.mean(list(text_model()[1].values()), axis=0, keepdims=True))[0]
    for renamed in ({}, dict.fromkeys(SEEN, meaningless)):
        found = predicted(fitted("names", renamed=renamed)[0])
        assert recalls(found, TRUTH, SEEN).mean() > 0.85
        assert recalls(found, TRUTH, UNSEEN).mean() > 0.6


@pytest.mark.parametrize("seen", [[], ["a0"]])
def test_names_need_no_seen_class_and_no_even_sizes(seen):
    sizes = dict(zip(CLASSES[:12], [300, 100, *[15] * 10], strict=True))
    parts = [families([name], size, seed) for seed, (name, size) in enumerate(sizes.items(), 10)]
    features, truth = map(np.concatenate, zip(*parts, strict=True))
    model, training = fitted("names", seen)
    found = as_split(model, training, features)
    assert recalls(found, truth, ["a0", "a1"]).min() > 0.9
    assert recalls(found, truth, sizes).mean() > 0.85


@pytest.mark.parametrize("method", ["prototypes", "names"])
@pytest.mark.parametrize("each", [1, 2])
def test_the_smallest_collections_and_splits_give_probabilities(method, each):
    model, training = fitted(method, each=each)
    for features in (TEST[:1], np.zeros_like(TEST[:3])):
        adapted = model.for_split(learn_split(model, training, features))
        np.testing.assert_allclose(adapted.probabilities(features).sum(axis=1), 1)


@settings(max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 2), st.floats(-30, 30, width=32)), max_size=60))
def test_margins_never_give_away_more_than_a_fifth_of_a_class(images):
    labels, odds = map(np.array, zip(*[(0, 0.0), (1, 5.0), (2, -5.0), *images], strict=True))
    reference = Reference(labels, np.ones(len(labels), bool), odds[:, None], np.zeros(len(labels)))
    before, after = accuracies(reference, fit_margins(reference, 3)).T
    assert (after >= 0.8 * before - 1e-6).all()


@pytest.mark.slow
@pytest.mark.parametrize("width", [200, 600])
def test_few_images_of_many_features_do_not_make_a_split_look_new(width):
    options = ZeroShotSettings(Hierarchy({"a": ["a"], "b": ["b"], "new": ["a"]}))
    taxonomy, labels, found = options.check(["a", "b"], [])[0], np.arange(60) // 30, []
    for rng in map(np.random.default_rng, range(4)):
        spread = rng.normal(size=(width, width)) / np.arange(1, width + 1)[:, None] ** 0.4
        features = rng.normal(size=(2, width))[labels] * 2 + rng.normal(size=(60, width)) @ spread
        model, training = fit(features[::2], labels[::2], taxonomy, options)
        found.append(learn_split(model, training, features[1::2]).found.any())
    assert not any(found)
