"""The test accuracy of a linear probe that is trained on what `typica select` chooses.

typica's method was chosen on images from cifar100/test, and here it chooses from cifar100/train.
"""

import numpy as np
import pandas as pd
from feature_stores import store_of, thinned
from rated_sets import load, parse_options, print_table
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances_argmin

from typica import api
from typica.flows.services import local_services
from typica.methods.vectors import unit

HEADER = ["Class sizes", "Choice", "typica", "k-means", "Random"]
SEEDS = range(1000, 1003)


def at_random(features, count, rng):
    return rng.permutation(len(features))[:count]


def by_k_means(features, count, rng):
    """The image nearest to each centre."""
    points = unit(features)
    centres = KMeans(count, random_state=rng.integers(1000)).fit(points).cluster_centers_
    return pairwise_distances_argmin(centres, points)


def within_classes(choose, features, labels, counts, rng):
    members = {name: np.flatnonzero(labels == name) for name in counts.index}
    return np.concatenate([at[choose(features[at], counts[c], rng)] for c, at in members.items()])


def trial(features, labels, test, rng):
    """Yield each choice's accuracies. By class, the baselines take as many of each as typica."""

    def accuracy(rows):
        probe = LogisticRegression(C=100).fit(unit(features[rows]), labels[rows])
        return 100 * probe.score(unit(test["features"]), test["labels"].astype(str))

    def selected(store, count):
        return api.select(store, count=count).table.path.astype(int).to_numpy()

    baselines = by_k_means, at_random
    with store_of(train=(features, None)) as store:
        others = (choose(features, 200, rng) for choose in baselines)
        yield "200, blind", *map(accuracy, [selected(store, 200), *others])
    with store_of(train=(features, labels)) as store:
        for title, count in {"3 a class": 300, "A fifth, by class": len(labels) // 5}.items():
            counts = pd.Series(labels[rows := selected(store, count)]).value_counts()
            others = (within_classes(each, features, labels, counts, rng) for each in baselines)
            yield title, *map(accuracy, [rows, *others])


def rows(options):
    train, test = (load(options, f"cifar100/{split}") for split in ("train", "test"))
    features, labels = train["features"], train["labels"].astype(str)
    for title, ratio in {"even": 1, "uneven": 8}.items():
        found = []
        for rng in map(np.random.default_rng, SEEDS):
            pool = thinned(labels, ratio, 3, rng)
            found += trial(features[pool], labels[pool], test, rng)
        for choice, figures in pd.DataFrame(found).groupby(0, sort=False).mean().iterrows():
            yield title, choice, *(f"{figure:.1f}" for figure in figures)


if __name__ == "__main__":
    with local_services():
        print_table(HEADER, rows(parse_options(__doc__)))
