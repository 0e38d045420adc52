"""The stages of the topic methods: the forest, histograms, and pLSA over shards on the workers."""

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
from ...methods.zeroshot.embedding import Embedding
from ...methods.zeroshot.forest import Forest, join
from ...methods.zeroshot.settings import Recipe
from ...storage.store.arrays import Group
from ...storage.store.selection import Selection
from ...tasks import topics as tasks
from ...tasks.zeroshot import Fitting
from ..runtime.fanout import Window, cluster, fan_out
from ..runtime.progress import progress_bar, stage

_TREE_TASKS = 10


def fit_topic_model(
    fitting: Fitting,
    parts: Sequence[Selection],
    embedding: Embedding | None,
    sample_width: int | None,
    target: Group,
) -> tuple[topics.TopicModel, list[np.ndarray]]:
    """Returns the model and, for each part, its classes' sums of p(z|d)."""
    points, labels = fitting.read_sample("features")
    points = embedding(points) if embedding else points
    width = topics.local_width(points, sample_width, fitting.settings)
    fitting.write_sample("points", points, labels)
    forest = grow_forest(fitting, width)
    shards = count_words(parts, embedding, forest, width, target.child("histograms").make())
    counts = topics.count_words(forest, points, width)
    start = topics.first_topics(counts, labels, fitting.taxonomy, fitting.settings)
    learnt, sums = learn_topics(fitting, shards, start, [part.labels for part in parts])
    return topics.TopicModel(forest, width, topics.last_topics(learnt, fitting.settings)), sums


@stage("Forest")
def grow_forest(fitting: Fitting, width: int) -> Forest:
    trees = range(fitting.settings.recipe(fitting.taxonomy.seen).trees)
    size = -(-len(trees) // _TREE_TASKS)
    batches = [trees[start : start + size] for start in trees[::size]]
    return join(list(fan_out("Forest", tasks.grow_trees, batches, fitting, width)))


@stage("Histograms")
def count_words(
    parts: Sequence[Selection], embedding: Embedding | None, forest: Forest, width: int, to: Group
) -> list[Group]:
    jobs = [(part, to.child(str(number))) for number, part in enumerate(parts)]
    return list(fan_out("Histograms", tasks.write_shard, jobs, embedding, forest, width))


@stage("pLSA")
def learn_topics(
    fitting: Fitting, shards: Sequence[Group], start: np.ndarray, labels: Sequence[np.ndarray]
) -> tuple[np.ndarray, list[np.ndarray]]:
    recipe = fitting.settings.recipe(fitting.taxonomy.seen)
    end, _ = run_em(shards, start, recipe, fitting.scratch)
    return end.topics, sum_mixtures(end, labels)


class Point(NamedTuple):
    topics: np.ndarray
    #: For each shard, its p(z|d) on a worker; None before the first step.
    mixtures: Sequence[Future | None]


def run_em(
    shards: Sequence[Group], start: np.ndarray, recipe: Recipe, scratch: Group
) -> tuple[Point, list[float]]:
    """Do as `plsa.fit` does on the whole corpus. Returns the end point and the log-likelihoods.

    Every iteration's topics are written to `scratch`. So when a worker dies, Dask can replay
    the steps of the shards that it held, and no others.
    """
    client, numbers = cluster(), count()
    corpus = client.map(tasks.load_shard, shards, pure=False)

    def iterate(current: Point, previous: Point, momentum: float) -> tuple[Point, float]:
        topics = plsa.leap(current.topics, previous.topics, momentum, axis=0)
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
        return Point(plsa.normalised(expected.astype(np.float32)), mixtures), math.fsum(likelihoods)

    with progress_bar("pLSA", recipe.iterations, "iterations") as advance:
        first = Point(start, [None] * len(shards))
        return plsa.climb(iterate, first, recipe.tolerance, recipe.iterations)


def sum_mixtures(point: Point, labels: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each shard, its classes' sums of p(z|d)."""

    def submit(shard: int) -> Future:
        return _submit(tasks.sum_mixtures, point.mixtures[shard], labels[shard])

    sums = dict(_each_shard(submit, len(labels)))
    return [sums[shard] for shard in range(len(labels))]


def _submit(function: Callable[..., Any], *arguments: Any) -> Future:
    # Dask fails whatever was running on a worker that died, even a replay.
    if failed := [a for a in arguments if isinstance(a, Future) and a.status == "error"]:
        # The scheduler obeys, and then the client trips over earlier steps that it has let go of.
        with suppress(KeyError):
            cluster().retry(failed)
    return cluster().submit(function, *arguments, pure=False)


def _each_shard(submit: Callable[[int], Future], shards: int) -> Iterator[tuple[int, Any]]:
    def crashed(shard: int) -> Sequence[int]:
        raise TypicaError("pLSA keeps killing its worker: give it more memory, or lower --topics.")

    return Window(submit, crashed).run(range(shards))
