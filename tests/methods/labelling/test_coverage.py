"""The greedy choices against their definitions."""

import numpy as np
from blobs import blobs
from hypothesis import given
from hypothesis import strategies as st

from typica.methods.labelling.coverage import SHARPNESS, cover, herd, share_out
from typica.methods.vectors import unit


def greedy(objective, rows, count):
    chosen = []
    for _ in range(count):
        rest = [row for row in range(rows) if row not in chosen]
        chosen.append(max(rest, key=lambda row: objective([*chosen, row])))
    return chosen


def test_cover_is_greedy_facility_location():
    (features, _), (given, _) = blobs(60), blobs(2, seed=1)
    weights = np.random.default_rng(0).uniform(1, 5, 60).astype(np.float32)
    points = unit(unit(np.vstack([features, given])) - unit(features).mean(axis=0))
    similarity = np.maximum(points[:60] @ points.T, 0)
    expected = greedy(lambda rows: weights @ similarity[:, [*rows, 60, 61]].max(axis=1), 60, 8)
    assert cover(features, weights, 8, given).tolist() == expected


def test_herd_greedily_lowers_the_maximum_mean_discrepancy():
    features, _ = blobs(60)
    kernel = np.exp(SHARPNESS * unit(features) @ unit(features).T)
    expected = greedy(lambda at: 2 * kernel[at].mean() - kernel[np.ix_(at, at)].mean(), 60, 8)
    assert herd(features, 8).tolist() == expected


def test_equal_rows_are_each_chosen_once():
    features = np.ones((5, 3), np.float32)
    assert sorted(herd(features, 5)) == [*range(5)]
    assert sorted(cover(features, np.ones(5, np.float32), 5, features[:0])) == [*range(5)]


@given(st.integers(1, 60), st.lists(st.integers(1, 20), min_size=1, max_size=8))
def test_shares_are_equal_as_far_as_sizes_allow(count, sizes):
    shares = share_out(count, sizes := np.array(sizes), np.ones(len(sizes)))
    assert shares.sum() == min(count, sizes.sum())
    assert ((shares == sizes) | (shares < sizes) & (shares >= shares.max() - 1)).all()
