"""The stages of the methods `paper` and `topics`: forest, histograms, pLSA."""

from collections.abc import Sequence

import numpy as np

from ..methods import topics
from ..methods.embedding import Embedding
from ..methods.forest import Forest, join
from ..storage.arrays import Group
from ..storage.selection import Selection
from ..tasks import topics as tasks
from ..tasks.zeroshot import Fitting
from .em import run_em, sum_mixtures
from .fanout import fan_out
from .stages import stage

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
    return list(fan_out("Histograms", tasks.count_words, jobs, embedding, forest, width))


@stage("pLSA")
def learn_topics(
    fitting: Fitting, shards: Sequence[Group], start: np.ndarray, labels: Sequence[np.ndarray]
) -> tuple[np.ndarray, list[np.ndarray]]:
    recipe = fitting.settings.recipe(fitting.taxonomy.seen)
    end, _ = run_em(shards, start, recipe, fitting.scratch)
    return end.topics, sum_mixtures(end, labels)
