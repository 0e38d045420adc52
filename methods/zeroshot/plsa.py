"""Probabilistic latent semantic analysis (pLSA) by expectation-maximisation (EM).

The steps work on any *shard* of a corpus, that is, on any subset of its documents.

`counts` is a (document, word) array, dense or CSR. `topics` is p(w|z), of shape (word, topic).
`mixtures` is p(z|d), of shape (document, topic). Everything is float32.
"""

from collections.abc import Callable
from typing import TypeVar, cast

import numpy as np
from numba import njit
from scipy import sparse

Counts = np.ndarray | sparse.csr_array
State = TypeVar("State")
Pair = tuple[np.ndarray, np.ndarray]  # Topics and mixtures.

# Keeps every word possible, and products of two probabilities clear of slow denormal numbers.
_FLOOR = np.float32(1e-15)
# Above this share of non-zero counts, matrix products beat the sparse loop.
_DENSE_FROM = 0.12
# Dense documents are taken in blocks of this many counts, which stay in the processor's cache.
_BLOCK = 2**16
# The sparse loop is vectorised over this many topics at once, and slow on any left over.
_LANES = 32
_MOMENTUM = 0.9


def size_of(counts: Counts) -> tuple[int, int]:
    """The numbers of documents and words. SciPy's annotations allow a sparse array no shape."""
    return cast(tuple[int, int], counts.shape)


def fastest_form(counts: Counts) -> Counts:
    """`counts` as float32, dense or CSR according to how full it is."""
    compressed = isinstance(counts, sparse.csr_array)
    filled = counts.nnz if compressed else np.count_nonzero(counts)
    if filled < _DENSE_FROM * np.prod(size_of(counts)):
        return sparse.csr_array(counts, dtype=np.float32)
    return np.ascontiguousarray(counts.toarray() if compressed else counts, np.float32)


def random_topics(words: int, topics: int, seed: int | None) -> np.ndarray:
    """A random start for p(w|z)."""
    return normalised(np.random.default_rng(seed).standard_exponential((words, topics), np.float32))


def even_mixtures(documents: int, topics: int) -> np.ndarray:
    """The start for p(z|d). It is not random, so that sharding cannot change the result."""
    return np.full((documents, topics), 1 / topics, np.float32)


def normalised(expected: np.ndarray) -> np.ndarray:
    """The M step: p(w|z) from expected (word, topic) counts."""
    return _distributions(expected + _FLOOR, axis=0)


def em_step(
    counts: Counts, mixtures: np.ndarray, topics: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Take one step of EM on one shard.

    Parameters
    ----------
    counts : ndarray or CSR array of shape (document, word)
        The shard.
    mixtures : ndarray of shape (document, topic)
        Its p(z|d) before the step.
    topics : ndarray of shape (word, topic)
        p(w|z) before the step.

    Returns
    -------
    mixtures : ndarray of shape (document, topic)
        p(z|d) after the step.
    expected : ndarray of shape (word, topic)
        The expected counts. Their sum over all shards, once `normalised`, is the next p(w|z).
    likelihood : float
        The shard's log-likelihood before the step.
    """
    mixtures = mixtures.copy()
    ratios, likelihood = _improve(counts, mixtures, topics, steps=1, learning=True)
    return mixtures, ratios * topics, likelihood


def fold_in(counts: Counts, topics: np.ndarray, steps: int) -> np.ndarray:
    """Find the mixtures of new documents, by EM with the topics held fixed.

    Parameters
    ----------
    counts : ndarray or CSR array of shape (document, word)
        The new documents.
    topics : ndarray of shape (word, topic)
        p(w|z).
    steps : int
        The number of steps.

    Returns
    -------
    ndarray of shape (document, topic)
        p(z|d).
    """
    mixtures = even_mixtures(size_of(counts)[0], topics.shape[1])
    _improve(fastest_form(counts), mixtures, topics, steps, learning=False)
    return mixtures


def extrapolate(
    current: np.ndarray, previous: np.ndarray, momentum: float, axis: int
) -> np.ndarray:
    """Carry distributions further in the direction in which they last moved.

    The movement is taken as a ratio, so that probabilities stay positive.

    Parameters
    ----------
    current, previous : ndarray
        The distributions after the last step and before it.
    momentum : float
        The share of that step to repeat, from 0 to 1.
    axis : {0, 1}
        The axis along which they sum to 1: 0 for topics, and 1 for mixtures.

    Returns
    -------
    ndarray
        Distributions of the same shape.
    """
    if not momentum:
        return current
    growth = current / previous
    np.clip(growth, 0.5, 2, out=growth)
    growth *= momentum
    growth += 1 - momentum
    growth *= current
    return _distributions(growth, axis)


def maximise_likelihood(
    iterate: Callable[[State, State, float], tuple[State, float]],
    start: State,
    tolerance: float,
    limit: int,
) -> tuple[State, list[float]]:
    """Run EM with momentum, whether the corpus is in this process or on a cluster.

    A step whose extrapolation lowers the likelihood is thrown away, so the likelihood never falls.

    Parameters
    ----------
    iterate : callable
        `iterate(current, previous, momentum)` extrapolates and takes a step of EM from there. It
        returns the new state, and the log-likelihood before the step.
    start : object
        The first state: topics and mixtures, in whatever form `iterate` takes them.
    tolerance : float
        EM has converged when a step gains less than this share of all gains but the first, which
        only learns how common each word is.
    limit : int
        The most steps, including those that are thrown away.

    Returns
    -------
    state : object
        The last state.
    history : list of float
        The log-likelihood at each step that was kept.
    """
    current = previous = start
    history: list[float] = []
    streak = 0
    for _ in range(limit):
        momentum = min(streak / (streak + 3), _MOMENTUM)
        reached, likelihood = iterate(current, previous, momentum)
        if momentum and likelihood < history[-1]:
            streak = 0
            continue
        previous, current, streak = current, reached, streak + 1
        history.append(likelihood)
        if len(history) > 2 and likelihood - history[-2] <= tolerance * (likelihood - history[1]):
            break
    return current, history


def fit(
    counts: Counts, topics: np.ndarray, tolerance: float, limit: int
) -> tuple[np.ndarray, np.ndarray, list[float]]:
    """Fit pLSA in one process.

    Parameters
    ----------
    counts : ndarray or CSR array of shape (document, word)
        The corpus.
    topics : ndarray of shape (word, topic)
        The p(w|z) to start from.
    tolerance, limit
        When to stop: see `maximise_likelihood`.

    Returns
    -------
    topics : ndarray of shape (word, topic)
        p(w|z).
    mixtures : ndarray of shape (document, topic)
        p(z|d).
    history : list of float
        The log-likelihood at each step that was kept.
    """
    counts = fastest_form(counts)

    def iterate(current: Pair, previous: Pair, momentum: float) -> tuple[Pair, float]:
        (topics, mixtures), (old_topics, old_mixtures) = current, previous
        topics = extrapolate(topics, old_topics, momentum, axis=0)
        mixtures = extrapolate(mixtures, old_mixtures, momentum, axis=1)
        mixtures, expected, likelihood = em_step(counts, mixtures, topics)
        return (normalised(expected), mixtures), likelihood

    start = topics, even_mixtures(size_of(counts)[0], topics.shape[1])
    (topics, mixtures), history = maximise_likelihood(iterate, start, tolerance, limit)
    return topics, mixtures, history


def _distributions(weights: np.ndarray, axis: int) -> np.ndarray:
    """Scale `weights`, in place, to sum to 1 along `axis`."""
    # A product with ones is several times faster than sum() along a short axis, and more exact
    # along a long one.
    ones = np.ones(weights.shape[axis], np.float32)
    weights /= (weights @ ones)[:, None] if axis else ones @ weights
    return np.maximum(weights, _FLOOR, out=weights)


def _improve(
    counts: Counts, mixtures: np.ndarray, topics: np.ndarray, steps: int, learning: bool
) -> tuple[np.ndarray, float]:
    """Update `mixtures`. If `learning`, return (n / p(w|d))' p(z|d) and the log-likelihood."""
    if isinstance(counts, sparse.csr_array):
        width = topics.shape[1]
        topics = np.pad(topics, [(0, 0), (0, -width % _LANES)])
        ratios = np.zeros(topics.shape if learning else (0, 0), np.float32)
        rows = counts.indptr, counts.indices, counts.data
        probabilities = _improve_sparse(*rows, mixtures, topics, steps, ratios)
        likelihood = (counts.data * np.log(probabilities)).sum(dtype=np.float64)
        return ratios[:, :width], float(likelihood)
    ratios, likelihood = np.zeros_like(topics), 0.0
    size, by_topic = max(128, _BLOCK // counts.shape[1]), np.ascontiguousarray(topics.T)
    for start in range(0, len(counts), size):
        block, mixture = counts[start : start + size], mixtures[start : start + size]
        for _ in range(steps):
            probability = mixture @ by_topic  # Eq. 4
            if learning:
                likelihood += np.vecdot(block, np.log(probability)).sum(dtype=np.float64)
            ratio = np.divide(block, probability, out=probability)
            if learning:
                ratios += ratio.T @ mixture
            mixture *= ratio @ topics
            mixture += _FLOOR
            _distributions(mixture, axis=1)
    return ratios, float(likelihood)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _improve_sparse(
    starts: np.ndarray,
    words: np.ndarray,
    counts: np.ndarray,
    mixtures: np.ndarray,
    topics: np.ndarray,
    steps: int,
    ratios: np.ndarray,
) -> np.ndarray:
    """Update `mixtures`, and `ratios` unless it is empty. Returns p(w|d) for each count."""
    used, width = mixtures.shape[1], topics.shape[1]  # The topics are padded with zeros.
    probabilities = np.empty(len(counts), np.float32)
    mixture, gradient = np.zeros(width, np.float32), np.empty(width, np.float32)
    for document in range(len(mixtures)):
        for topic in range(used):
            mixture[topic] = mixtures[document, topic]
        for _ in range(steps):
            for entry in range(starts[document], starts[document + 1]):
                word, probability = np.uint32(words[entry]), np.float32(0)
                for topic in range(width):
                    probability += mixture[topic] * topics[word, topic]
                probabilities[entry] = probability
            gradient[:] = 0
            for entry in range(starts[document], starts[document + 1]):
                word, ratio = np.uint32(words[entry]), counts[entry] / probabilities[entry]
                for topic in range(width):
                    gradient[topic] += ratio * topics[word, topic]
                if ratios.size:
                    for topic in range(width):
                        ratios[word, topic] += ratio * mixture[topic]
            total = np.float32(0)
            for topic in range(used):
                gradient[topic] = gradient[topic] * mixture[topic] + _FLOOR
                total += gradient[topic]
            for topic in range(used):
                mixture[topic] = mixtures[document, topic] = max(gradient[topic] / total, _FLOOR)
    return probabilities
