"""The three tests of whole classes, on features with a known truth."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from typica.methods.audit.classes import (
    incoherent_classes,
    overlapping_classes,
    profile_class,
    smaller_part,
    survey,
)
from typica.methods.vectors import unit

WIDTH = 256


class World:
    """Makes images of things. `shared` is a part of every vector, as most models have one."""

    def __init__(self, seed=0, shared=0.0, spread=1.0):
        self.rng, self.spread = np.random.default_rng(seed), spread
        self.common = shared * self.rng.normal(size=WIDTH)

    def thing(self, count):
        centre = self.common + self.rng.normal(size=WIDTH)
        return unit(centre + self.spread * self.rng.normal(size=(count, WIDTH)))

    def strays(self, count):
        return np.vstack([self.thing(1) for _ in range(count)])


def judge(classes, doubted=False, off_topic=()):
    """Even rows are taken for the class of the nearest mean of odd rows, and the reverse."""
    profiles = []
    for label, units in enumerate(classes):
        predicted = np.zeros(len(units), int)
        for half in (0, 1):
            means = unit(np.array([each[1 - half :: 2].sum(axis=0) for each in classes]))
            predicted[half::2] = (units[half::2] @ means.T).argmax(axis=1)
        profiles.append(
            profile_class(label, units, predicted, np.full(len(units), label in off_topic))
        )
    backdrop = survey(profiles)
    parts = [smaller_part(units, np.full(len(units), doubted), backdrop) for units in classes]
    mixed = {label: part for label, part in enumerate(parts) if part}
    return incoherent_classes(profiles, backdrop), overlapping_classes(profiles, backdrop), mixed


seeds, shared_parts = st.integers(0, 2**32 - 1), st.sampled_from([0, 1, 4])


@settings(max_examples=30)
@given(seeds, shared_parts, st.lists(st.integers(0, 60), min_size=1, max_size=8))
def test_sound_classes_of_any_number_and_size_get_no_finding(seed, shared, sizes):
    world = World(seed, shared)
    assert judge([world.thing(size) for size in sizes]) == ({}, {}, {})


@settings(max_examples=30)
@given(seeds, shared_parts, st.integers(1, 6), st.integers(8, 18))
def test_a_mixed_class_gives_exactly_its_smaller_part(seed, shared, others, guests):
    world = World(seed, shared)
    mixed = np.vstack([world.thing(40 - guests), world.thing(guests)])
    incoherent, overlapping, parts = judge([mixed, *(world.thing(30) for _ in range(others))])
    assert (incoherent, overlapping, list(parts)) == ({}, {}, [0])
    assert parts[0].holds(mixed).tolist() == [False] * (40 - guests) + [True] * guests
    assert 0.7 <= parts[0].score <= 1


@settings(max_examples=30)
@given(seeds, shared_parts, st.integers(2, 6))
def test_junk_and_twins_are_found_together(seed, shared, others):
    world = World(seed, shared)
    twins = np.split(world.thing(100), [60])
    found = judge([*twins, world.strays(40), *(world.thing(40) for _ in range(others))])
    assert [list(each) for each in found] == [[2], [(0, 1)], []]


def test_a_lone_class_can_be_two_things():
    world = World()
    mixed = np.vstack([world.thing(30), world.thing(12)])
    assert judge([mixed])[2][0].holds(mixed).sum() == 12


def test_strays_are_neither_a_part_nor_members_of_one():
    world = World()
    others = [world.thing(30) for _ in range(5)]
    assert judge([np.vstack([world.thing(28), world.strays(12)]), *others]) == ({}, {}, {})
    mixed = np.vstack([world.thing(28), world.thing(12)])
    assert judge([mixed, *others])[2][0].holds(world.strays(100)).mean() < 0.05


def test_a_part_whose_labels_are_doubted_is_left_to_be_wrong_labels():
    world = World()
    classes = [np.vstack([world.thing(28), world.thing(12)]), world.thing(30)]
    assert [len(judge(classes, doubted)[2]) for doubted in (False, True)] == [1, 0]


def test_a_class_that_is_only_stretched_is_one_thing():
    world = World(shared=8, spread=0.3)
    along = world.rng.normal(size=(120, 1)) * world.rng.normal(size=WIDTH) / 40
    assert judge([unit(world.thing(120) + along), world.thing(30), world.thing(30)])[2] == {}


def test_a_class_whose_images_are_off_topic_is_junk():
    world = World()
    assert judge([world.thing(20) for _ in range(3)], off_topic=[1])[0] == {1: 1}


def test_a_class_of_a_few_styles_is_not_junk():
    world = World(spread=0.7)
    styles = np.vstack([world.thing(15) for _ in range(7)])
    assert judge([styles, world.strays(40), *(world.thing(40) for _ in range(4))])[0].keys() == {1}


def test_a_varied_class_is_not_junk_where_all_classes_barely_hold_together():
    world = World(shared=8, spread=3)
    classes = [world.thing(60) for _ in range(6)]
    world.spread = 3.4
    assert judge([*classes, world.thing(60)]) == ({}, {}, {})


@pytest.mark.parametrize("features", [np.zeros, np.ones, np.random.default_rng(0).random])
def test_features_that_tell_nothing_raise_no_finding(features):
    assert judge([unit(features((40, WIDTH))) for _ in range(6)]) == ({}, {}, {})


@settings(max_examples=20)
@given(seeds, st.integers(2, 20))
def test_a_profiles_cosine_is_the_mean_over_all_pairs(seed, count):
    units = World(seed).thing(count)
    pairs = [units[i] @ units[j] for i in range(count) for j in range(i)]
    profile = profile_class(0, units, np.zeros(count, int), np.zeros(count, bool))
    assert profile.cosine == pytest.approx(np.mean(pairs), abs=1e-5)
