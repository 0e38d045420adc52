import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from typica.methods.typicality.prototypes import Prototypes
from typica.methods.typicality.signature import (
    angle_bins,
    layout,
    normalise_halves,
    signature_length,
)

cases = given(width=st.integers(1, 2100), seed=st.integers(0, 2**32 - 1))


def random_case(width, seed):
    rng = np.random.default_rng(seed)
    mean, std, weights, features = rng.normal(size=(4, 3, width))
    return Prototypes(mean, abs(std), weights, rng.normal(size=3)), features, rng.integers(0, 3, 3)


def literal_reduce(vector):
    """Algorithm 3, a cell at a time."""
    p, q, r = layout(len(vector))
    result = []
    for top in range(0, p, r):
        for left in range(0, q, r):
            bins = [0.0] * 8
            for i in range(r):
                for j in range(r):
                    x, y = 2 * j - (r - 1), (r - 1) - 2 * i
                    angle = math.degrees(math.atan2(y, x)) % 360
                    if abs(x) == abs(y):  # Tilt a diagonal cell toward the axis that it joins.
                        inner = (abs(x) - 1) / 2 < r / 4
                        tilted = math.atan2(y, 2 * x) if inner else math.atan2(2 * y, x)
                        angle = math.degrees(tilted) % 360
                    position = (top + i) * q + left + j
                    if position < len(vector):
                        bins[math.ceil(angle / 45) - 1] += vector[position]
            result += bins
    return result


@pytest.mark.parametrize("width", [1, 7, 128, 384, 542, 1700, 2048, 4096, 8252])
def test_fast_signature_equals_the_literal_loops(width):
    prototypes, features, classes = random_case(width, seed=0)
    f, c = features[0], classes[0]
    w, b, mean = prototypes.weights[c], prototypes.bias[c], prototypes.mean[c]
    meaning = [w[j] * f[j] + b / width for j in range(width)]
    difference = [abs(w[j]) * abs(f[j] - mean[j]) for j in range(width)]
    expected = literal_reduce(meaning) + literal_reduce(difference)
    np.testing.assert_allclose(prototypes.signatures(features, classes)[0], expected, atol=1e-9)


def test_bins_and_sizes_are_the_papers():
    assert ["".join(map(str, row)) for row in angle_bins(4)] == ["2211", "3300", "4477", "5566"]
    sizes = {4096: (64, 64, 16), 2048: (32, 64, 16), 512: (16, 32, 8), 128: (8, 16, 8)}
    assert {width: layout(width) for width in sizes} == sizes
    assert [signature_length(width) for width in sizes] == [256, 128, 128, 32]


@pytest.mark.slow
@cases
def test_halves_sum_to_the_semantic_value_and_the_distance(width, seed):
    """Properties 1 and 2."""
    prototypes, features, classes = random_case(width, seed)
    meaning, difference = np.hsplit(prototypes.signatures(features, classes), 2)
    weights = prototypes.weights[classes]
    value = np.diag(features @ weights.T) + prototypes.bias[classes]
    distance = np.diag(abs(features - prototypes.mean[classes]) @ abs(weights).T)
    for found in meaning.sum(axis=1), prototypes.semantic_value(features, classes):
        np.testing.assert_allclose(found, value, atol=1e-8)
    for found in difference.sum(axis=1), prototypes.distance(features, classes):
        np.testing.assert_allclose(found, distance)


@cases
def test_one_form_describes_object_prototype_and_category(width, seed):
    """Property 3."""
    prototypes, _, _ = random_case(width, seed)
    every = np.arange(3)
    abstract, category = prototypes.abstract_signatures(), prototypes.category_signatures()
    half = signature_length(width) // 2
    np.testing.assert_allclose(abstract, prototypes.signatures(prototypes.mean, every))
    np.testing.assert_array_equal(abstract[:, half:], 0)
    np.testing.assert_allclose(category[:, :half], abstract[:, :half])
    one_deviation_away = prototypes.signatures(prototypes.mean + prototypes.std, every)
    np.testing.assert_allclose(category[:, half:], one_deviation_away[:, half:], atol=1e-9)


@cases
def test_object_distance_is_a_metric_that_bounds_the_plane(width, seed):
    prototypes, a, classes = random_case(width, seed)
    b, c = np.roll(a, 1, axis=0), np.roll(a, 2, axis=0)

    def between(first, second):
        return prototypes.object_distance(first, second, classes)

    assert (between(a, a) == 0).all()
    np.testing.assert_allclose(between(a, b), between(b, a))
    assert (between(a, c) <= between(a, b) + between(b, c) + 1e-9).all()
    axes = prototypes.semantic_value, prototypes.distance
    in_plane = sum(abs(axis(a, classes) - axis(b, classes)) for axis in axes)
    assert (in_plane <= 2 * between(a, b) + 1e-9).all()


def test_halves_are_normalised_apart_and_zeros_stay():
    found = normalise_halves(np.array([[3.0, 4, 0, 2], [1, 0, 0, 0]]))
    np.testing.assert_allclose(found, [[0.6, 0.8, 0, 1], [1, 0, 0, 0]])
