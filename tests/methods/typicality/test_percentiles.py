import numpy as np

from typica.methods.typicality.scores import Reference


def percentiles(values):
    values, labels = np.asarray(values, np.float32), np.zeros(len(values), int)
    return Reference.of(values, labels, 1).percentiles(values, labels)


def test_values_that_differ_by_rounding_share_a_percentile():
    found = percentiles([-1, 0.5, 0.500001, 0.50001, 2])
    np.testing.assert_allclose(found, [0.2, 0.8, 0.8, 0.8, 1])


def test_a_large_class_keeps_its_ranks():
    values = np.sort(np.random.default_rng(0).normal(size=200_000))
    np.testing.assert_allclose(percentiles(values), np.linspace(0, 1, len(values)), atol=2e-4)
