import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from typica.methods.layout import Layout, to_unit_square


def test_an_images_neighbour_on_the_map_is_of_its_own_cluster():
    rng = np.random.default_rng(0)
    labels = rng.integers(12, size=900)
    features = rng.standard_normal((12, 48))[labels] + 0.7 * rng.standard_normal((900, 48))
    places = to_unit_square(Layout.fit(features[:500]).place(features))
    distances = np.linalg.norm(places[:, None] - places, axis=2) + np.eye(900)
    assert np.mean(labels[distances.argmin(axis=1)] == labels) > 0.97
    assert distances.min() > 0


@given(st.integers(1, 40), st.integers(1, 5), st.sampled_from([0, 1e-20, 1, 1e30]))
def test_any_features_get_a_place_in_the_square(rows, width, scale):
    features = (scale * np.random.default_rng(rows).standard_normal((rows, width))).astype("f4")
    places = to_unit_square(Layout.fit(features).place(features))
    assert places.shape == (rows, 2)
    assert ((places >= 0) & (places <= 1)).all()
