"""pLSA in one process and on a cluster."""

import os
import signal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from typica.flows.runtime.cluster import connect
from typica.flows.runtime.fanout import cluster
from typica.flows.services import local_services
from typica.flows.stages import topics as em
from typica.methods.zeroshot import plsa
from typica.methods.zeroshot.methods import Recipe
from typica.methods.zeroshot_estimators import PLSA
from typica.storage.store.arrays import Group
from typica.storage.store.zeroshot.model import write_histograms
from typica.tasks import topics as tasks

RECIPE = Recipe(trees=1, leaves=1, topics=4, iterations=8)


def corpus(seed=0, documents=60, words=40, length=30):
    rng = np.random.default_rng(seed)
    topics = rng.dirichlet(np.full(words, 0.1), 4)
    chances = rng.dirichlet(np.full(4, 0.2), documents) @ topics
    return rng.multinomial(length, chances).astype("f4"), topics


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_step_equals_hofmanns_equations(form):
    counts, _ = corpus()
    mixtures, topics = plsa.random_topics(4, 60, 1).T.copy(), plsa.random_topics(40, 4, 2)
    joint = mixtures[:, None, :].astype("f8") * topics
    shared = counts[:, :, None] * joint / joint.sum(axis=2, keepdims=True)
    reached, expected, likelihood = plsa.em_step(form(counts), mixtures, topics)
    np.testing.assert_allclose(reached, shared.sum(axis=1) / 30, rtol=1e-4)
    np.testing.assert_allclose(expected, shared.sum(axis=0), rtol=1e-4)
    assert likelihood == pytest.approx((counts * np.log(joint.sum(axis=2))).sum(), rel=1e-6)


@settings(max_examples=20)
@given(st.integers(0, 1000), st.integers(1, 40), st.sampled_from([2, 200]))
def test_em_never_lowers_the_likelihood(seed, count, length):
    counts, _ = corpus(seed, length=length)
    counts[0] = counts[:, 0] = 0  # an empty document and an unused word
    topics, mixtures, history = plsa.fit(counts, plsa.random_topics(40, count, seed), 0, 60)
    last = (counts * np.log(mixtures.astype("f8") @ topics.T)).sum()
    assert np.diff([*history, last]).min() >= 2e-6 * history[0]  # float32's rounding
    np.testing.assert_allclose([*mixtures.sum(axis=1), *topics.sum(axis=0)], 1, rtol=1e-5)


def test_the_estimator_converges_to_the_true_topics_and_folds_documents_in():
    counts, truth = corpus(documents=400, length=200)
    model = PLSA(4, random_state=0).fit(counts)
    assert model.n_iter_ < model.max_iter
    gaps = np.abs(truth[:, None] - model.components_).sum(axis=2)
    assert gaps.min(axis=1).max() < 0.15
    assert model.score(counts) == pytest.approx(model.log_likelihoods_[-1], rel=1e-3)
    assert (model.transform(truth * 100).argmax(axis=1) == gaps.argmin(axis=1)).all()
    assert np.array_equal(model.components_, PLSA(4, random_state=0).fit(counts).components_)
    assert not np.array_equal(model.components_, PLSA(4, random_state=1).fit(counts).components_)


def distributed_em(folder, counts):
    edges = [0, 7, 30, 31, 50, 60]
    shards = [Group(str(folder / f"shard{n}")) for n in range(5)]
    for shard, start, stop in zip(shards, edges, edges[1:], strict=False):
        write_histograms(shard, sparse.csr_array(counts[start:stop]), np.arange(start, stop))
    labels, start = [np.arange(size) for size in np.diff(edges)], plsa.random_topics(40, 4, 0)
    learn_topics = em.learn_topics.__wrapped__  # As a stage, it would need a Prefect server.
    topics, sums, history = learn_topics(shards, labels, start, RECIPE, Group(str(folder)))
    return topics, np.vstack(sums), history


def test_distributed_em_equals_serial_em(services, tmp_path):
    counts, _ = corpus()
    counts[7:30, 4:] = 0  # Some shards are sparse, and some dense.
    serial = plsa.fit(counts, plsa.random_topics(40, 4, 0), RECIPE.tolerance, RECIPE.iterations)
    with connect(None):
        for found, expected in zip(distributed_em(tmp_path, counts), serial, strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5)


@pytest.mark.slow
def test_workers_killed_during_em_cost_only_time(tmp_path, monkeypatch):
    counts, marks = corpus()[0], tmp_path / "marks"
    marks.mkdir()

    def fatal_step(shard, current, previous, checkpoint, momentum):
        # The first death is in a fresh step, and the second in the replay that it causes.
        name, deaths = checkpoint.url.rpartition("/")[2], len(list(marks.iterdir()))
        if (name, deaths) in [("em-4", 0), ("em-1", 1)]:
            (marks / name).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        from typica.tasks.topics import em_step

        return em_step(shard, current, previous, checkpoint, momentum)

    with local_services(workers=2), connect(None):
        undisturbed = distributed_em(tmp_path / "calm", counts)
        before = set(cluster().run(os.getpid).values())
        monkeypatch.setattr(tasks, "em_step", fatal_step)
        disturbed = distributed_em(tmp_path / "rough", counts)
        assert set(cluster().run(os.getpid).values()) != before
    assert sorted(mark.name for mark in marks.iterdir()) == ["em-1", "em-4"]
    for found, expected in zip(disturbed, undisturbed, strict=True):
        np.testing.assert_array_equal(found, expected)
