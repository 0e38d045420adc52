"""The stages that fit a topic model: the forest, the histograms, and pLSA on the workers."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from distributed import Future

from ...errors import TypicaError
from ...methods.zeroshot import plsa, topics
from ...methods.zeroshot.embedding import Embedding, embed
from ...methods.zeroshot.forest import Forest, join
from ...methods.zeroshot.methods import Recipe
from ...storage.store.arrays import Group
from ...storage.store.zeroshot.selection import Selection
from ...tasks import topics as tasks
from ...tasks.zeroshot import FitContext
from ..runtime.fanout import Window, cluster, fan_out
from ..runtime.progress import progress_bar, stage

#: The forest is grown in at most this many tasks.
_TREE_TASKS = 10


class State(NamedTuple):
    """Where EM stands after a step.

    Attributes
    ----------
    topics : ndarray of shape (word, topic)
        p(w|z).
    mixtures : sequence of Future or None
        For each shard, its p(z|d), which stays on a worker. None before the first step.
    """

    topics: np.ndarray
    mixtures: Sequence[Future | None]


def learn_topic_model(
    context: FitContext,
    recipe: Recipe,
    parts: list[Selection],
    embedding: Embedding | None,
    sample_width: int | None,
    target: Group,
) -> tuple[topics.TopicModel, list[np.ndarray]]:
    """Fit a topic model on the cluster, by the steps of `methods.zeroshot.topics.fit_topic_model`.

    Parameters
    ----------
    context : FitContext
        The fit, with its sample of training images stored as "features".
    recipe : Recipe
        The sizes and choices.
    parts : list of Selection
        All training images. Each part becomes one shard of histograms.
    embedding : Embedding or None
        The method's embedding, if it has one.
    sample_width : int or None
        The length of one cell's features, if the images have cells.
    target : Group
        The model's group, where the histograms go.

    Returns
    -------
    model : TopicModel
        The forest and the topics.
    sums : list of ndarray of shape (class, topic)
        For each part, the sum of p(z|d) over each of its classes.
    """
    points, labels = context.read_sample("features")
    points = embed(points, embedding)
    width = topics.local_width(points, sample_width, recipe)
    context.write_sample("points", points, labels)
    forest = grow_forest(context, recipe, width)
    shards = count_words(parts, embedding, forest, width, target.make().child("histograms").make())
    counts = forest.histograms(points, width)
    start = topics.initial_topics(counts, labels, context.taxonomy, recipe)
    shard_labels = [part.labels for part in parts]
    learnt, sums, _ = learn_topics(shards, shard_labels, start, recipe, context.scratch)
    return topics.TopicModel(forest, width, topics.smoothed(learnt, recipe)), sums


@stage("Forest")
def grow_forest(context: FitContext, recipe: Recipe, width: int) -> Forest:
    """Grow the trees in batches, on samples of length `width`."""
    trees = range(recipe.trees)
    size = math.ceil(recipe.trees / _TREE_TASKS)
    batches = [trees[start : start + size] for start in trees[::size]]
    return join(list(fan_out("Forest", tasks.grow_trees, batches, context, recipe, width)))


@stage("Histograms")
def count_words(
    parts: Sequence[Selection], embedding: Embedding | None, forest: Forest, width: int, to: Group
) -> list[Group]:
    """Write each part's histograms into the group `to` as one shard, and return the shards."""
    jobs = [(part, to.child(str(number))) for number, part in enumerate(parts)]
    return list(fan_out("Histograms", tasks.write_shard, jobs, embedding, forest, width))


@stage("pLSA")
def learn_topics(
    shards: list[Group], labels: list[np.ndarray], start: np.ndarray, recipe: Recipe, scratch: Group
) -> tuple[np.ndarray, list[np.ndarray], list[float]]:
    """Do as `plsa.fit` does, on a corpus that is spread over the workers.

    Parameters
    ----------
    shards : list of Group
        The stored histograms.
    labels : list of ndarray of shape (image,)
        The sorted classes of each shard's images.
    start : ndarray of shape (word, topic)
        The p(w|z) to start from.
    recipe : Recipe
        Says when to stop.
    scratch : Group
        Every step's topics are written here. So when a worker dies, Dask can replay the steps of
        the shards that it held, and no others.

    Returns
    -------
    topics : ndarray of shape (word, topic)
        p(w|z).
    sums : list of ndarray of shape (class, topic)
        For each shard, the sum of p(z|d) over each of its classes.
    history : list of float
        The log-likelihood at each step that was kept.

    Raises
    ------
    TypicaError
        If a shard keeps killing its worker.
    """
    client, numbers = cluster(), count()
    corpus = client.map(tasks.load_shard, shards, pure=False)

    def iterate(current: State, previous: State, momentum: float) -> tuple[State, float]:
        topics = plsa.extrapolate(current.topics, previous.topics, momentum, axis=0)
        checkpoint = scratch.child(f"em-{next(numbers)}")
        checkpoint.put("topics", topics, ["word", "topic"])
        mixtures = list(current.mixtures)

        def submit(shard: int) -> Future:
            held = corpus[shard], current.mixtures[shard], previous.mixtures[shard]
            step = _submit(tasks.em_step, *held, checkpoint, momentum)
            mixtures[shard] = client.submit(itemgetter(0), step, pure=False)
            return client.submit(itemgetter(1), step, pure=False)

        # In float64 the order in which shards finish does not show in the float32 result.
        expected, likelihoods = np.zeros(topics.shape), []
        for _, (counts, likelihood) in _each_shard(submit, len(shards)):
            expected += counts
            likelihoods.append(likelihood)
        advance(1)
        return State(plsa.normalised(expected.astype(np.float32)), mixtures), math.fsum(likelihoods)

    with progress_bar("pLSA", recipe.iterations, "iterations") as advance:
        first = State(start, [None] * len(shards))
        end, history = plsa.maximise_likelihood(iterate, first, recipe.tolerance, recipe.iterations)

    def submit_sum(shard: int) -> Future:
        return _submit(tasks.sum_mixtures, end.mixtures[shard], labels[shard])

    sums = dict(_each_shard(submit_sum, len(shards)))
    return end.topics, [sums[shard] for shard in range(len(shards))], history


def _submit(function: Callable[..., Any], *arguments: Any) -> Future:
    """Submit a task, after retrying any of its inputs that failed when a worker died."""
    if failed := [a for a in arguments if isinstance(a, Future) and a.status == "error"]:
        # The scheduler does retry, but the client raises KeyError for steps that it has released.
        with suppress(KeyError):
            cluster().retry(failed)
    return cluster().submit(function, *arguments, pure=False)


def _each_shard(submit: Callable[[int], Future], shards: int) -> Iterator[tuple[int, Any]]:
    def crashed(shard: int) -> Sequence[int]:
        raise TypicaError("pLSA keeps killing its worker: give it more memory, or lower --topics.")

    return Window(submit, crashed).run(range(shards))
