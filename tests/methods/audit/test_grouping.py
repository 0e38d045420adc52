import numpy as np
import pytest
from blobs import blobs
from hypothesis import given, settings
from hypothesis import strategies as st

from typica.methods import neighbours as nearest
from typica.methods.audit import copies
from typica.methods.audit.grouping import components, spanning_links
from typica.methods.keys import feature_keys
from typica.methods.scaling import Scaling

examples = settings(max_examples=25, deadline=None, derandomize=True)


def neighbours_of(features, trained):
    """Each row's neighbours among the first `trained` rows."""
    index = nearest.build_index(features[:1], np.zeros(trained, int))
    vectors, own = nearest.index_vectors(features[:trained]), np.arange(len(features))
    return nearest.search(features, index, vectors.__getitem__, own_rows=own)


def grouped(features, are_copies, trained=None):
    """Group the rows with `are_copies` in place of pixels. Also return the pairs it was asked."""
    trained, asked = trained or len(features), []
    lists, run = neighbours_of(features, trained), copies.run_here(features.__getitem__)
    keys, width = feature_keys(features), features.shape[1]
    collection = copies.Collection(keys, slice(trained), width, lambda: [lists], run)

    def confirm(pairs):
        asked.extend(map(frozenset, keys[pairs].tolist()))
        return are_copies(*pairs.T)

    return collection.group(copies.pixel_gate(np.zeros(len(keys), bool)), confirm)[0], asked


def by_features(features, labels):
    lists, keys = neighbours_of(features, len(features)), feature_keys(features)
    return copies.group_by_features(features, keys, labels, lists, Scaling())


def bursts(sizes, seed=0, noise=0.1):
    rng, source = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    features = rng.normal(size=(len(sizes), 64))[source] + noise * rng.normal(
        size=(len(source), 64)
    )
    return features.astype(np.float32), source


def assert_same_groups(found, truth):
    assert len(set(found)) == len(set(truth)) == len(set(zip(found, truth, strict=True)))


@examples
@given(st.lists(st.integers(1, 60), min_size=1, max_size=8), st.floats(0, 1), st.integers(0, 99))
def test_bursts_of_any_size_are_connected_across_splits_by_few_comparisons(sizes, share, seed):
    features, source = bursts([*sizes, *[1] * 25], seed)
    order = np.random.default_rng(seed).permutation(len(source))
    features, source = features[order], source[order]
    trained = max(int(share * len(source)), 1)
    found, asked = grouped(features, lambda a, b: source[a] == source[b], trained)
    assert_same_groups(found, source)
    assert len(asked) == len(set(asked)) <= 5 * len(source)


@examples
@given(st.integers(0, 99))
def test_neither_order_nor_unrelated_images_change_a_group_or_its_name(seed):
    features, source = bursts([2, 3, 7, 30, *[1] * 200], seed)
    few, _ = grouped(features[:50], lambda a, b: source[a] == source[b])
    order = np.random.default_rng(seed).permutation(len(source))
    many, _ = grouped(features[order], lambda a, b: source[order[a]] == source[order[b]])
    np.testing.assert_array_equal(many[np.argsort(order)[:50]], few)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_two_crowds_of_one_photograph_find_each_other(noise):
    features, source = bursts([2, *[1] * 30], noise=0.25)
    rows = np.r_[[0] * 50, [1] * 50, 2:32]
    features = features[rows] + noise * bursts([1] * len(rows), seed=1)[0]
    found, _ = grouped(features, lambda a, b: source[rows[a]] == source[rows[b]])
    assert_same_groups(found, source[rows])


def test_a_slow_pan_is_cut_into_groups_of_frames_that_are_near_each_other():
    steps = np.random.default_rng(0).normal(size=(440, 64)).astype(np.float32)
    features = np.array([steps[frame : frame + 40].sum(axis=0) for frame in range(400)])
    found, asked = grouped(features, lambda a, b: abs(a - b) <= 3)
    assert max(np.ptp(np.flatnonzero(found == key)) for key in found) <= 4 * 3
    assert len(set(found)) < 150
    assert len(asked) < 8 * 400


def test_a_large_split_is_searched_by_cells(monkeypatch):
    monkeypatch.setattr(nearest, "EXACT_ROWS", 200)
    monkeypatch.setattr(nearest, "CELL_ROWS", 50)
    monkeypatch.setattr(copies, "_TASK_ROWS", 300)
    features, source = bursts([*[1] * 300, *[2] * 100, 500], noise=0.05)
    assert_same_groups(grouped(features, lambda a, b: source[a] == source[b], 10)[0], source)


@pytest.mark.parametrize("size", [1, 2, 5, 40])
def test_features_alone_find_copies_even_if_every_image_has_them(size):
    features, source = bursts([size] * 30, noise=0.1)
    assert_same_groups(by_features(features, source % 3), source)


@pytest.mark.parametrize("size", [6, 100])
def test_features_alone_do_not_take_a_tight_class_for_copies(size):
    features, labels = bursts([size] * 5, noise=0.1)
    assert len(set(by_features(features, labels))) == len(labels)


def test_a_few_features_show_only_exact_copies():
    features, labels = blobs(300)
    features = np.ascontiguousarray(features[[*range(300), 0], :3])
    assert len(set(by_features(features, labels[[*range(300), 0]]))) == 300


@examples
@given(st.sets(st.tuples(st.integers(0, 11), st.integers(0, 11)).filter(lambda p: p[0] < p[1])))
def test_spanning_links_are_those_that_join_something_new(pairs):
    links = np.array(list(pairs), int).reshape(-1, 2)
    joins = [n for n, pair in enumerate(links) if len(set(components(12, links[:n])[pair])) == 2]
    assert spanning_links(links).tolist() == joins


@examples
@given(st.lists(st.tuples(*[st.integers(0, 2)] * 3), min_size=1, max_size=12))
def test_a_group_keeps_its_best_row_or_else_all_rows_outside_train(rows):
    groups, splits, merit = np.array(rows).T
    keep = copies.choose_keepers(groups, splits, splits == 0, [merit])
    for group in set(groups):
        members = np.flatnonzero(groups == group)
        leak = len(set(splits[members])) > 1
        stay = members[splits[members] != 0] if leak else [members[merit[members].argmax()]]
        np.testing.assert_array_equal(members[keep[members]], stay)


def test_a_labelled_training_image_does_not_give_way_to_an_unlabelled_copy():
    groups, splits = np.array([0, 0, 0, 1, 1, 2, 2]), np.array([0, 0, 1, 0, 1, 0, 1])
    labelled, merit = np.array([1, 1, 0, 1, 1, 0, 0], bool), np.array([1, 2, 3, 2, 1, 2, 1])
    keep = copies.choose_keepers(groups, splits, splits == 0, [merit], labelled)
    assert np.flatnonzero(keep).tolist() == [1, 2, 4, 6]
