"""Typicality against CIFAR-10H's human agreement, and planted outliers from CIFAR-100.

Settings were chosen on the first 3,000 rows of cifar10/test, so the second half is shown apart.
"""

import numpy as np
from rated_sets import load, parse_options, print_table
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from typica.methods.descriptor import PrototypeDescriptor
from typica.methods.vectors import unit

# CIFAR-100's classes that are neither animals nor vehicles, as all of CIFAR-10's are.
FOREIGN = [
    "apple",
    "bed",
    "bottle",
    "castle",
    "clock",
    "keyboard",
    "oak_tree",
    "rose",
    "sea",
    "cup",
]


def measures(fitted, scores, features, labels):
    means = fitted.prototypes_.mean[np.searchsorted(fitted.classes_, labels)]
    return {
        "typicality": scores.typicality.to_numpy(),
        "The paper's 1 / distance": 1 / scores.distance.to_numpy(),
        "The logit (semantic value)": scores.semantic_value.to_numpy(),
        "Cosine to the mean": (unit(features) * unit(means)).sum(axis=1),
    }


def agreement(train, test):
    """Mean within-class Spearman: as a split beside `train`, its second half, and on its own."""
    features, labels, human = test["features"], test["labels"], test["human_agreement"]

    def spearman(values, first=0):
        classes = [(labels == c) & (np.arange(len(labels)) >= first) for c in np.unique(labels)]
        return np.mean([spearmanr(values[rows], human[rows]).statistic for rows in classes])

    fitted = PrototypeDescriptor().fit(train["features"], train["labels"])
    beside = measures(fitted, fitted.describe(features, labels), features, labels)
    fitted = PrototypeDescriptor().fit(features, labels)
    alone = measures(fitted, fitted.scores_, features, labels)
    for name in beside:
        yield name, *(spearman(m[name], first) for m in (beside, alone) for first in (3000, 0))


def outliers(test, other):
    """One image in fifty is foreign, and filed under a class at random."""
    rng, count = np.random.default_rng(0), len(test["labels"]) // 50
    foreign = rng.permutation(other["features"][np.isin(other["labels"], FOREIGN)])[:count]
    features = np.vstack([foreign, test["features"]])
    labels = np.r_[rng.choice(test["labels"], count), test["labels"]]
    fitted, planted = PrototypeDescriptor().fit(features, labels), np.arange(len(labels)) < count
    for name, values in measures(fitted, fitted.scores_, features, labels).items():
        ranks = np.array(
            [np.mean(values[labels == c] <= v) for c, v in zip(labels, values, strict=True)]
        )
        yield name, roc_auc_score(planted, -ranks), np.mean(ranks[planted] <= 0.05)


if __name__ == "__main__":
    options = parse_options(__doc__)
    train, test = load(options, "cifar10/train"), load(options, "cifar10/test")
    header = ["Measure", "Against train, second half", "All", "On its own, second half", "All"]
    print_table(header, agreement(train, test))
    header = ["Measure", "AUC for outliers", "Share in their class's lowest 5%"]
    print_table(header, outliers(test, load(options, "cifar100/train")))
