"""Average precision at finding wrong labels, beside cleanlab on the same features.

typica's settings were chosen on the first 4,000 rows of cifar10/train and on cifar100/test, so
the figures are for the other rows and for cifar100/train. cleanlab gets the best of its two
rankings and of four logistic regressions, picked with the answers in hand.
"""

import numpy as np
import pandas as pd
from cleanlab.rank import get_label_quality_scores
from rated_sets import load, parse_options, print_table
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict

from typica.methods.descriptor import PrototypeDescriptor
from typica.methods.vectors import unit

HEADER = ["Labels", "Wrong", "typica", "cleanlab", "Shortfall ratio", "Paper's distance"]
HEADER += ["To review", "Precision", "Recall", "Suggestion right"]


def cleanlab_rankings(features, labels):
    for inputs, strength in (unit(features), 1), (unit(features), 10), (unit(features), 100):
        yield from _rankings(inputs, labels, strength)
    yield from _rankings(features, labels, 0.001)


def _rankings(inputs, labels, strength):
    model = LogisticRegression(C=strength, max_iter=1000)
    probabilities = cross_val_predict(model, inputs, labels, cv=5, method="predict_proba")
    for method in "self_confidence", "normalized_margin":
        yield -get_label_quality_scores(labels, probabilities, method=method)


def compare(features, labels, truth, parts):
    """Fit to all rows, and yield a line of the table for each named part of them."""
    scores = PrototypeDescriptor().fit(features, labels).scores_
    theirs = list(cleanlab_rankings(features, labels))
    for title, rows in parts.items():
        wrong, ours = (labels != truth)[rows], scores.iloc[rows]
        precision = average_precision_score(wrong, ours.suspicion)
        best = max(average_precision_score(wrong, ranking[rows]) for ranking in theirs)
        review = ours.review.to_numpy()
        yield [
            *(title, wrong.sum(), precision, best, (1 - precision) / (1 - best)),
            average_precision_score(wrong, ours.distance),
            *(review.sum(), wrong[review].mean(), review[wrong].mean()),
            np.mean((ours.suggested_label == truth[rows])[review & wrong]),
        ]


def plant_errors(truth, groups, seed=0):
    """Give a tenth of the rows another class of the same group."""
    rng, labels = np.random.default_rng(seed), truth.copy()
    for row in rng.choice(len(truth), len(truth) // 10, replace=False):
        others = np.flatnonzero(groups == groups[truth[row]])
        labels[row] = rng.choice(others[others != truth[row]])
    return labels


def human_errors(options):
    arrays = load(options, "cifar10/train")
    names, truth = np.unique(arrays["labels_clean"], return_inverse=True)
    for title, key in {"three annotators": "labels", "one": "labels_one_annotator"}.items():
        parts = {f"CIFAR-10N, {title}": slice(4000, None), "  with the tuning rows": slice(None)}
        yield from compare(arrays["features"], np.searchsorted(names, arrays[key]), truth, parts)


def planted_errors(options):
    arrays = load(options, "cifar100/train")
    names, truth = np.unique(arrays["labels"], return_inverse=True)
    table = pd.read_csv(options.data / "hierarchies" / "cifar100.csv", index_col="class")
    choices = {"any class": np.zeros(len(names)), "a sibling": table.group[names].to_numpy()}
    for title, groups in choices.items():
        parts = {f"CIFAR-100, planted as {title}": slice(None)}
        yield from compare(arrays["features"], plant_errors(truth, groups), truth, parts)


if __name__ == "__main__":
    options = parse_options(__doc__)
    print_table(HEADER, human_errors(options))
    if (options.data / "cifar100").exists():
        print_table(HEADER, planted_errors(options))
