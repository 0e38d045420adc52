"""pLSA over shards that stay on the workers. Only topic-word counts travel."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from distributed import Future

from ..errors import TypicaError
from ..methods import plsa
from ..methods.zeroshot_settings import Recipe
from ..storage.arrays import Group
from ..tasks import topics as tasks
from .fanout import cluster
from .progress import progress_bar
from .window import Window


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
