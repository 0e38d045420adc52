"""The whole loop of findings, decisions and cleaning, with the true labels as the reviewer.

    python benchmarks/cleaning.py DATA [loop] [untouched]

`loop` counts the errors that are left, and a linear probe's test accuracy, after `clean --auto` and
after reviewing 5% and 10% of the images, in the order of the findings or of suspicion. cleanlab
gets the same features, reviewer and rounds, and in each round the best of its eight rankings,
picked with the answers in hand.
`untouched` counts what `--auto` changes in collections in which nothing was planted.
"""

import argparse
import shutil
import tempfile
from collections import Counter
from copy import copy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from findings import load, strangers_to
from planting import spoil_images, write
from rated_sets import print_table
from sklearn.linear_model import LogisticRegression
from wrong_labels import cleanlab_rankings

from typica import api
from typica.flows.services import local_services
from typica.methods.vectors import unit

BUDGETS = (0.05, 0.10)
SEED = 13
#: The kinds in the order of the table of findings. A leak is listed as a duplicate too.
QUEUES = [
    "wrong_label",
    "off_topic",
    "blank",
    "dark",
    "overexposed",
    "blurred",
    "tiny",
    "duplicate",
]


@dataclass
class Case:
    """A store, and the truth about its images, each of which is known as `split/path`.

    `truth` has each image's right `label`, which is empty if it should go, the `origin` that it
    shares with its planted copies, whether it is `good` as it is, whether it is `reviewed` or
    belongs to a split that is taken as right, and whether the probe is to `test` on it.
    """

    store: Path
    truth: pd.DataFrame

    def __post_init__(self):
        dataset = api.open_dataset(self.store, "all").load()
        keys = [f"{s}/{p}" for s, p in zip(dataset.split.values, dataset.path.values, strict=True)]
        self.features = pd.DataFrame(dataset.features.values, keys)
        self.given = pd.Series(dataset.label.values, keys, "str")

    def errors(self, labels):
        """The number of wrong labels, images that should go, and spare copies in a collection."""
        truth = self.truth.loc[labels.index]
        return int((labels != truth.label).sum() + truth.origin.dropna().duplicated().sum())

    def accuracy(self, labels):
        train, test = labels[labels.index.str.startswith("train/")], self.truth.query("test").label
        model = LogisticRegression(C=10, max_iter=1000)
        model.fit(unit(self.features.loc[train.index].to_numpy()), train)
        return 100 * model.score(unit(self.features.loc[test.index].to_numpy()), test)

    def review(self, labels, keys):
        """Look at some images, and mend `labels`. Return the table of decisions."""
        rows = []
        for key in keys:
            label, origin = self.truth.loc[key, ["label", "origin"]]
            spare = pd.notna(origin) and (self.truth.origin[labels.index] == origin).sum() > 1
            if not label or spare:
                rows.append((key, "drop", ""))
                del labels[key]
            else:
                rows.append((key, "keep", "") if label == labels[key] else (key, "relabel", label))
                labels[key] = label
        return pd.DataFrame(rows, columns=["path", "decision", "label"])


def keys_of(table):
    return pd.Index(table.split + "/" + table.path)


def cleaned(store, **options):
    """The labels in the table that `clean` writes, and its changes."""
    with tempfile.TemporaryDirectory() as folder:
        result = api.clean(store, f"{folder}/clean.parquet", **options)
        table = pd.read_parquet(result.output)
    return table.label.set_axis(keys_of(table)), result.changes


def by_suspicion(case, labels):
    return [keys_of(api.open_table(case.store, "all").sort_values("suspicion", ascending=False))]


def by_findings(case, labels):
    """The open findings, less the copies to keep, and then the other images by their suspicion."""
    found = api.findings(case.store).query("kind in @QUEUES and not (kind == 'duplicate' and keep)")
    return [keys_of(found).append(by_suspicion(case, labels)[0]).unique()]


def cleanlab_orders(case, labels):
    labels = labels[case.truth.reviewed[labels.index]]
    features, numbers = case.features.loc[labels.index].to_numpy(), pd.factorize(labels)[0]
    return [labels.index[np.argsort(-scores)] for scores in cleanlab_rankings(features, numbers)]


def review_in_rounds(case, orders):
    """Yield the labels and the decisions of each round."""
    labels, unseen = case.given.copy(), case.truth.index[case.truth.reviewed]
    for count in np.diff([0, *(round(share * len(unseen)) for share in BUDGETS)]):
        queues = [order[order.isin(unseen)][:count] for order in orders(case, labels)]
        trials = [(mended := labels.copy(), case.review(mended, keys), keys) for keys in queues]
        labels, decisions, keys = min(trials, key=lambda trial: case.errors(trial[0]))
        unseen = unseen.difference(keys)
        yield labels, decisions


def review_with_typica(case, orders):
    """Yield the cleaned labels after each round, and then with `--auto` too, from a copy."""
    with tempfile.TemporaryDirectory() as folder:
        case = copy(case)
        case.store = shutil.copytree(case.store, f"{folder}/store")
        for expected, decisions in review_in_rounds(case, orders):
            api.decide(case.store, decisions)
            api.update(case.store)
            written = cleaned(case.store)[0]
            assert written.to_dict() == expected.to_dict()
            yield written
        yield cleaned(case.store, auto=True)[0]


def measure(title, case):
    """Print the errors and the accuracy at each step. Return what `--auto` did to good images."""
    automatic, changes = cleaned(case.store, auto=True)
    right = case.truth.label[case.truth.label != ""]
    perfect = right.drop(index=(origins := case.truth.origin.dropna()).index[origins.duplicated()])
    steps = {"Before": case.given, "--auto": automatic, "No errors": perfect}
    reviews = {
        "findings": review_with_typica(case, by_findings),
        "suspicion": review_with_typica(case, by_suspicion),
        "cleanlab": (labels for labels, _ in review_in_rounds(case, cleanlab_orders)),
    }
    for order, rounds in reviews.items():
        names = [f"{share:.0%} by {order}" for share in BUDGETS]
        steps |= dict(zip([*names, f"{names[-1]}, then --auto"], rounds, strict=False))
    rows = ([step, case.errors(at), f"{case.accuracy(at):.2f}%"] for step, at in steps.items())
    print_table([title, "Errors left", "Probe's accuracy"], rows)
    good = set(case.truth.index[case.truth.good])
    return harm([c for c in changes if f"{c.split}/{c.path}" in good], len(good))


def harm(changes, good):
    return Counter(good=good) + Counter("copy" if c.copy_of else c.change for c in changes)


def planted_caltech(options):
    sound, strangers = load("caltech40", options), strangers_to("caltech40", options.data)
    labels, classes = {item.origin: item.label for item in sound}, {item.label for item in sound}
    items = spoil_images(sound, strangers, sorted(classes)[1::2], np.random.default_rng(SEED))
    copied = {item.origin for item in items if item.planted in ("duplicate", "leak")}
    rows = {
        item.key: {
            "label": labels[item.origin] if mendable else "",
            "origin": item.origin if item.origin in copied else None,
            "good": not item.planted and item.origin not in copied,
            "test": not item.planted and item.split == "val",
        }
        for item in sorted(items, key=lambda item: item.split != "val")
        for mendable in [item.planted.startswith(("wrong", "dup", "leak")) or not item.planted]
    }
    api.run(write(items, options.work / "planted"), store := options.work / "caltech40")
    return Case(store, pd.DataFrame.from_dict(rows, orient="index").assign(reviewed=True))


def cifar10n(options):
    parts = []
    for split, key in {"train": "labels_clean", "test": "labels"}.items():
        arrays = np.load(options.data / "cifar10" / f"{split}.npz")
        label, rows = arrays[key].astype(str), np.arange(len(arrays[key]))
        # The limits for wrong labels were chosen on the test images and the first 4,000 others.
        good = (arrays[key] == arrays["labels"]) & (rows >= 4000) & (split == "train")
        keys = [f"{split}/{name}" for name in arrays.get("names", rows)]
        parts.append(pd.DataFrame({"label": label, "good": good, "test": split == "test"}, keys))
    api.run(options.data / "cifar10", store := options.work / "cifar10")
    return Case(store, (truth := pd.concat(parts)).assign(origin=None, reviewed=~truth.test))


def print_harm(harms):
    rows = [
        [title, f"{n['good']:,}", n["relabel"], n["drop"], n["copy"]]
        + [
            f"{count / n['good']:.2%}"
            for count in (n["relabel"] + n["drop"], n.total() - n["good"])
        ]
        for title, n in harms.items()
    ]
    header = ["Collection", "Good images", "Relabelled", "Dropped", "Dropped as copies"]
    print_table([*header, "Share", "Share with the copies"], rows)


def loop(options):
    cases = {"CIFAR-10N": cifar10n, "caltech40, planted": planted_caltech}
    print_harm({title: measure(title, make(options)) for title, make in cases.items()})


def untouched(options):
    harms = {}
    for name in ("caltech40", "cifar100", "imagewoof", "imagenet20"):
        split = (
            "train" if name == "cifar100" else None
        )  # The confidence was chosen on its test set.
        store = options.work / f"{name}-untouched"
        images = api.run(options.data / name, store, split=split).images
        harms[name] = harm(api.clean(store, auto=True, dry_run=True).changes, images)
    print_harm(harms)


def main():
    measurements = {function.__name__: function for function in (loop, untouched)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(measurements)}")
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks/cleaning"))
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    with local_services():
        for name in options.names or measurements:
            measurements[name](options)


if __name__ == "__main__":
    main()
