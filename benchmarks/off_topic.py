"""Off-topic images and wrong labels planted together, and how often each is taken for the other.

Every trial gives 5% of a collection another label at random, and adds 3% of strangers under random
labels. typica's settings were chosen on the first 20 classes of caltech40, on the first 5 breeds of
imagewoof, on imagenet20, on cifar100/test and on the first 3,000 rows of cifar10/train, with
other seeds.
"""

import numpy as np
import pandas as pd
from rated_sets import load, parse_options, print_table
from sklearn.metrics import roc_auc_score

from typica.methods.descriptor import PrototypeDescriptor

HEADER = ["Collection", "Strangers", "Strangers: outlier", "review", "AUC"]
HEADER += ["Wrong labels: review", "outlier", "Untouched: review", "outlier"]
SEEDS = range(100, 108)


def trial(members, strangers, rng):
    """The scores of one planted collection, with each row's `kind`."""
    features, truth = members["features"], np.unique(members["labels"], return_inverse=True)[1]
    classes, count = truth.max() + 1, len(truth)
    wrong = rng.permutation(count) < count // 20
    labels = np.where(wrong, (truth + rng.integers(1, classes, count)) % classes, truth)
    added = rng.permutation(strangers["features"])[: count * 3 // 100]
    labels = np.r_[labels, rng.integers(classes, size=len(added))]
    scores = PrototypeDescriptor().fit(np.vstack([features, added]), labels).scores_
    return scores.assign(kind=[*np.where(wrong, "wrong", "untouched"), *["stranger"] * len(added)])


def subset(arrays, rows):
    return {name: arrays[name][rows] for name in ("features", "labels")}


def held_out(arrays, rng):
    """The members of four fifths of the classes, and the others as strangers."""
    names = np.unique(arrays["labels"])
    foreign = np.isin(arrays["labels"], rng.permutation(names)[: len(names) // 5])
    return subset(arrays, ~foreign), subset(arrays, foreign)


def measure(members, strangers):
    trials = []
    for rng in map(np.random.default_rng, SEEDS):
        parts = (members, strangers) if strangers else held_out(members, rng)
        trials.append(trial(*parts, rng))
    scores = pd.concat(trials)
    marks = scores.groupby("kind")[["review", "outlier"]].mean()
    auc = roc_auc_score(scores.kind == "stranger", scores.off_topic)
    return *marks.loc["stranger"][::-1], auc, *marks.loc["wrong"], *marks.loc["untouched"]


def cases(options):
    caltech, dogs = load(options, "caltech40"), load(options, "imagewoof/train")
    later = subset(caltech, caltech["labels"] >= np.unique(caltech["labels"])[20])
    yield "caltech40, last 20 classes", "Held-out classes", later, None
    yield "caltech40, last 20 classes", "Dogs", later, dogs
    yield "caltech40", "Held-out classes", caltech, None
    yield "imagewoof", "caltech40, last 20 classes", dogs, later
    yield "imagewoof", "Held-out breeds", dogs, None
    cifar100, cifar10 = load(options, "cifar100/train"), load(options, "cifar10/train")
    yield "CIFAR-100", "Held-out classes", cifar100, None
    groups = pd.read_csv(options.data / "hierarchies" / "cifar100.csv", index_col="class").group
    things = groups[cifar100["labels"]].str.contains("household|food|fruit|flower|tree").to_numpy()
    clean = subset(cifar10 | {"labels": cifar10["labels_clean"]}, slice(-3000, None))
    yield "CIFAR-10", "CIFAR-100's plants and household things", clean, subset(cifar100, things)


if __name__ == "__main__":
    rows = ((*case[:2], *measure(*case[2:])) for case in cases(parse_options(__doc__)))
    print_table(HEADER, rows)
