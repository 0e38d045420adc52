import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from typica.methods.text import fit_text_map, sampling, sketches
from typica.methods.text.mapping import directions
from typica.methods.text.naming import Vocabulary, best_words
from typica.methods.vectors import unit


def points(count, seed=0, width=8):
    return unit(np.random.default_rng(seed).normal(size=(count, width)))


def world(sizes, seed=0):
    """Features and noisy embeddings of some things, their labels, and each thing's text."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    looks, texts = points(len(sizes), 1, 48), points(len(sizes), 2, 128)
    features = looks[labels] + 0.6 * points(len(labels), seed + 3, 48)
    embeddings = unit(0.3 * texts[labels] + 0.09 * rng.normal(size=(len(labels), 128)))
    return features, embeddings, labels, texts


@settings(max_examples=15)
@given(st.integers(1, 600), st.integers(1, 60), st.integers(0, 99))
def test_the_sample_is_that_of_a_plain_farthest_first_loop(count, size, seed):
    vectors, expected = points(count, seed), [0]
    while len(expected) < min(size, count):
        closeness = (vectors @ vectors[expected].T).max(axis=1)
        closeness[expected] = np.inf
        expected.append(closeness.argmin())
    rows, reach = sampling.choose_sample(vectors, size)
    assert rows.tolist() == expected
    assert reach == pytest.approx((vectors @ vectors[rows].T).max(axis=1).min(), abs=1e-5)


def test_identical_rows_are_each_taken_once():
    rows, _ = sampling.choose_sample(directions(np.ones((5, 4))), 9)
    assert sorted(rows) == [0, 1, 2, 3, 4]


def test_a_sample_grows_only_by_what_it_does_not_cover():
    features, _, labels, _ = world([200, 200, 200, 3])
    vectors, old = directions(features), np.flatnonzero(labels < 3)
    kept, reach = sampling.choose_sample(vectors[old], 60)
    order = np.append(kept, np.setdiff1d(np.arange(len(labels)), kept))
    assert len(sampling.choose_sample(vectors[order[:-3]], 60, 60, reach)[0]) == 60
    rows, _ = sampling.choose_sample(vectors[order], 60, 60, reach)
    assert rows[:60].tolist() == list(range(60))
    assert set(labels[order[rows[60:]]]) == {3}


def test_a_sample_never_outgrows_its_size_by_more_than_half():
    assert len(sampling.choose_sample(points(500), 20, kept=20, reach=1)[0]) == 20


def test_a_pool_has_distinct_images_and_the_isolated_ones_in_any_order():
    rng = np.random.default_rng(0)
    keys, crowding = rng.integers(2**63, size=1000, dtype=np.uint64), rng.random(1000)
    keys[500:600], crowding[500:600], crowding[:3] = keys[0], -1, -1
    pool, order = sampling.choose_pool(keys, crowding, 10, 8), rng.permutation(1000)
    assert (len(set(keys[pool])), {0, 1, 2} <= set(pool)) == (60, True)
    shuffled = sampling.choose_pool(keys[order], crowding[order], 10, 8)
    assert keys[order][shuffled].tolist() == keys[pool].tolist()


@pytest.mark.parametrize("images", [4000, 10**9], ids=["whole sketches", "short sketches"])
def test_a_sample_finds_common_and_rare_things_as_well_as_every_embedding(images):
    features, embeddings, labels, texts = world([200] * 20 + [4] * 10)
    rows, _ = sampling.choose_sample(directions(features), 800)
    text_map = fit_text_map(features[rows], embeddings[rows])
    mapped, landmark = text_map.place(features)
    sketcher = sketches.fit_sketcher(mapped[rows], mapped, landmark, images)
    sketched = sketcher.sketch(mapped, landmark, points(500, 9, 128))
    assert sketched.code.shape[1] == (128 if images == 4000 else 64)
    assert (sketcher.embeddings(sketched) * mapped).sum(axis=1).mean() > (
        0.999 if images == 4000 else 0.95
    )

    def hits(scores):
        found = (labels[np.argsort(-scores, axis=1)[:, :20]] == np.arange(30)[:, None]).sum(axis=1)
        return np.array([found[:20].sum(), found[20:].sum()])

    ours = hits(np.array([sketcher.match(sketched, text) for text in texts]))
    assert (ours >= hits(texts @ embeddings.T)).all()


def test_a_sample_of_one_image_maps_everything_to_its_embedding():
    embedding = points(1)
    text_map = fit_text_map(points(1, 1), embedding)
    np.testing.assert_allclose(text_map(points(3, 2)), embedding.repeat(3, 0), atol=1e-6)


def test_a_common_word_is_preferred_to_a_rare_one_that_fits_a_little_better():
    embeddings = np.float16([[0.3, 0], [0.305, 0], [0, 0.3]])
    vocabulary = Vocabulary(np.array(["fox", "dhole", "car"]), embeddings, np.array([8, 18, 6]))
    named = best_words(np.eye(2), np.zeros(2), vocabulary, 2)
    assert named.tolist() == [["fox", "dhole"], ["car", "fox"]]
