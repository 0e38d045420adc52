"""How well `typica label` places a batch in which one class in ten is new.

typica's settings were chosen with other seeds, and with the new classes drawn from every second
class in sorted order. Here they are the others, each of which is new in one of five trials.
"""

import numpy as np
import pandas as pd
from feature_stores import store_of, thinned
from rated_sets import load, parse_options, print_table
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict

from typica import api
from typica.flows.services import local_services
from typica.methods.vectors import unit

HEADER = ["Collection", "Case", "Method", "Labelled: right", "worst trial", "Known: labelled"]
HEADER += ["Known: called new", "AUC", "New classes found", "False groups"]
ACCURACY, TRIALS, SEED = 0.97, 5, 1000


def by_typica(store, split):
    table = api.label(store, split=split, accuracy=ACCURACY).table
    return table.set_index(table.path.astype(int)).sort_index()


def baseline(features, labels):
    """Logistic regression with a cut from cross-validation, nearest neighbours, and Ward."""
    train, probe = unit(features), LogisticRegression(C=100, tol=1e-3)
    folds = KFold(3, shuffle=True, random_state=0)
    held_out = cross_val_predict(probe, train, labels, cv=folds, method="predict_proba")
    order = np.argsort(-held_out.max(axis=1))
    right = (np.unique(labels)[held_out.argmax(axis=1)] == labels)[order]
    enough = right.cumsum() >= ACCURACY * np.arange(1, len(right) + 1)
    cut = held_out.max(axis=1)[order][enough].min(initial=np.inf)
    probe.fit(train, labels)

    def place(features):
        count = len(train)
        points = np.vstack([train, batch := unit(features)])
        cosines = (points := unit(points - points.mean(axis=0))) @ points.T
        np.fill_diagonal(cosines, -1)
        known, own = (
            np.partition(part, -8)[:, -8:].mean(axis=1)
            for part in np.split(cosines[count:], [count], axis=1)
        )
        tree = linkage(squareform(np.sqrt(np.maximum(2 - 2 * cosines, 0)), checks=False), "ward")
        clusters = fcluster(tree, round(1.5 * len(probe.classes_)), "maxclust")
        share = pd.Series(np.arange(len(points)) < count).groupby(clusters).transform("mean")
        new = share.to_numpy()[count:] < count / len(points) / 4
        sure = probe.predict_proba(batch).max(axis=1) >= cut
        status = np.select([new, sure], ["new", "labelled"], "unsure")
        group = np.where(new, clusters[count:].astype(str), "")
        columns = {"status": status, "predicted": probe.predict(batch), "group": group}
        return pd.DataFrame(columns | {"novelty": 0.7 * own - known})

    return place


def measure(table, truth, held):
    """A group finds a new class if it has 3 images or more, of which 70% are of that class."""
    table = table.assign(truth=truth, new=(new := np.isin(truth, held)))
    labelled, found, false = table[table.status == "labelled"], set(), 0
    for _, group in table[table.group != ""].groupby("group"):
        shares = group.truth.value_counts(normalize=True)
        found |= set(shares.index[(shares >= 0.7) & (len(group) >= 3)]) & set(held)
        false += group.new.mean() < 0.5
    return {
        "right": (labelled.predicted == labelled.truth).mean(),
        "labelled": (table.status[~new] == "labelled").mean(),
        "called": (table.status[~new] == "new").mean(),
        "auc": roc_auc_score(new, table.novelty) if new.any() else np.nan,
        "found": len(found) / len(held) if new.any() else np.nan,
        "false": false,
    }


def trial(train, batch, held, case, rng):
    """Yield each method's figures with the `held` classes new, and for some cases without them."""
    (features, labels), (queries, truth) = train, batch
    rows, asked = np.flatnonzero(~np.isin(labels, held)), np.arange(len(truth))
    if case == "uneven":
        rows, asked = rows[thinned(labels[rows], 8, 3, rng)], thinned(truth, 8, 3, rng)
    features, labels = features[rows], labels[rows]
    if case == "20% random labels":
        labels = np.where(rng.random(len(rows)) < 0.2, rng.permutation(labels), labels)
    batches = {"mixed": (case, asked)}
    if case in ("even", "uneven"):
        batches["familiar"] = f"{case}, none new", asked[~np.isin(truth[asked], held)]
    splits = {name: (queries[at], None) for name, (_, at) in batches.items()}
    place = baseline(features, labels)
    with store_of(train=(features, labels), **splits) as store:
        for name, (title, at) in batches.items():
            tables = {"typica": by_typica(store, name), "baseline": place(queries[at])}
            for method, table in tables.items():
                yield {"case": title, "method": method} | measure(table, truth[at], held)


def trials(labels, batch_of, rng):
    names = np.unique(labels)
    for held in np.array_split(rng.permutation(names[1::2]), TRIALS):
        for case in "even", "uneven":
            yield from trial(*batch_of(rng), held, case, rng)
    yield from trial(*batch_of(rng), held, "20% random labels", rng)
    most = rng.permutation(names)[: len(names) * 7 // 10]
    yield from trial(*batch_of(rng), most, "70% new", rng)


def collections(options):
    """Yield each collection's name, its labels, and a function that gives its two splits."""
    caltech = load(options, "caltech40")
    features, labels = caltech["features"], caltech["labels"].astype(str)

    def fifteen_a_class(rng):
        train = pd.Series(rng.random(len(labels))).groupby(labels).rank().to_numpy() <= 15
        return (features[train], labels[train]), (features[~train], labels[~train])

    yield "caltech40", labels, fifteen_a_class
    cifar = [load(options, f"cifar100/{split}") for split in ("train", "test")]
    cifar = [(arrays["features"], arrays["labels"].astype(str)) for arrays in cifar]
    yield "CIFAR-100", cifar[0][1], lambda _: cifar


def rows(options):
    for name, labels, batch_of in collections(options):
        table = pd.DataFrame(trials(labels, batch_of, np.random.default_rng(SEED)))
        for key, part in table.groupby(["case", "method"], sort=False):
            right, *others = part.mean(numeric_only=True)
            yield name, *key, right, part.right.min(), *others


if __name__ == "__main__":
    with local_services():
        print_table(HEADER, rows(parse_options(__doc__)))
