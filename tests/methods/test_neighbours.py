import numpy as np
from blobs import blobs

from typica.methods import neighbours as nearest


def searched(train, queries, cells, **options):
    centroids = nearest.fit_centroids(train, cells)
    index = nearest.build_index(centroids, nearest.nearest_cells(train, centroids)[:, 0])
    vectors = nearest.index_vectors(train[index.order])
    return nearest.search(queries, index, vectors.__getitem__, **options)


def cosines(train):
    found = nearest.unit(train) @ nearest.unit(train).T
    np.fill_diagonal(found, -1)
    return found


def test_searching_every_cell_is_exact():
    train, _ = blobs(400)
    found = searched(train, train, cells=8, probes=8, own_rows=np.arange(400), count=5)
    exact = cosines(train)
    np.testing.assert_allclose(found.similarity, -np.sort(-exact)[:, :5], atol=1e-3)
    np.testing.assert_allclose(
        found.similarity, np.take_along_axis(exact, found.rows, 1), atol=1e-3
    )


def test_a_few_cells_find_most_neighbours_and_every_copy():
    train, _ = blobs(2000, classes=40)
    train[1000:1100] = train[:100] * 2
    found = searched(train, train, cells=40, own_rows=np.arange(2000))
    assert np.mean(found.rows[:, 0] == cosines(train).argmax(axis=1)) > 0.97
    np.testing.assert_array_equal(found.rows[:100, 0], np.arange(1000, 1100))


def test_missing_neighbours_are_marked():
    train, _ = blobs(2)
    found = searched(train, train, cells=1, own_rows=np.arange(2), count=3)
    assert found.rows.tolist() == [[1, -1, -1], [0, -1, -1]]
    assert (found.similarity[:, 1:] == 0).all()
