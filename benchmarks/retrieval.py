"""Signatures against features for retrieval, and the recall of the neighbour search."""

import numpy as np
import pandas as pd
from rated_sets import load, parse_options, print_table

from typica.methods import neighbours as nearest
from typica.methods.descriptor import PrototypeDescriptor
from typica.methods.typicality.signature import normalise_halves


def retrieval(train, test, groups=None):
    """Test images query the training images by cosine. A hit has the query's class.

    With `groups`, typica is told only each class's group: a hit is a likeness that no label states.
    """
    labels = train.get("labels_clean", train["labels"])
    told = labels if groups is None else groups[labels].to_numpy()
    fitted = PrototypeDescriptor().fit(train["features"], told)
    predicted = np.searchsorted(fitted.classes_, fitted.scores_.predicted)
    signatures = [
        fitted.prototypes_.signatures(train["features"], predicted),
        fitted.transform(test["features"]),
        fitted.transform(train["features"]),
    ]
    spaces = {
        "Features": [train["features"], test["features"], train["features"]],
        "Signatures": signatures,
        "Signatures, each half unit length": [normalise_halves(s) for s in signatures],
    }
    for name, (gallery, queries, copies) in spaces.items():
        order = np.argsort(-nearest.unit(queries[::4]) @ nearest.unit(gallery).T)
        hits = labels[order] == test["labels"][::4, None]
        precision = hits.cumsum(axis=1) / np.arange(1, hits.shape[1] + 1)
        average = (precision * hits).sum(axis=1) / hits.sum(axis=1)
        originals = (nearest.unit(copies[::4]) @ nearest.unit(gallery).T).argmax(axis=1)
        found = np.mean(originals == np.arange(len(gallery))[::4])
        yield name, precision[:, 0].mean(), precision[:, 9].mean(), average.mean(), found


def recall(features):
    """Against exact search. Smaller cells stand in for a collection with that many full ones."""
    rng = np.random.default_rng(0)
    features = rng.permutation(features)
    queries, own = features[-1000:], np.arange(len(features))[-1000:]
    cosines = nearest.unit(queries) @ nearest.unit(features).T
    cosines[range(1000), own] = -1
    exact = np.argsort(-cosines)[:, : nearest.NEIGHBOURS]
    noise = nearest.unit(rng.normal(size=queries.shape))
    copies = nearest.unit(queries) + 0.25 * noise  # at a cosine of 0.97
    for cells in nearest.cell_count(len(features)), 200:
        centroids = nearest.fit_centroids(features[: nearest.CELL_SAMPLE * cells], cells)
        index = nearest.build_index(centroids, nearest.nearest_cells(features, centroids)[:, 0])
        read = nearest.index_vectors(features[index.order]).__getitem__
        found = nearest.search(queries, index, read, own_rows=own).rows
        yield [
            f"{len(features):,} rows in {cells} cells",
            np.mean(found[:, 0] == exact[:, 0]),
            np.mean([np.isin(wanted, got) for wanted, got in zip(exact, found, strict=True)]),
            np.mean(nearest.search(copies, index, read).rows[:, 0] == own),
        ]


if __name__ == "__main__":
    options, everything = parse_options(__doc__), []
    for name in "cifar100", "cifar10":
        train, test = load(options, f"{name}/train"), load(options, f"{name}/test")
        everything += [train["features"], test["features"]]
        header = [
            "Precision at 1",
            "Precision at 10",
            "Mean average precision",
            "Copy finds its original",
        ]
        print_table([name, *header], retrieval(train, test))
        if name == "cifar100":
            table = pd.read_csv(options.data / "hierarchies" / "cifar100.csv", index_col="class")
            print_table(
                [f"{name}, labelled by group", *header], retrieval(train, test, table.group)
            )
    header = ["Index", "Nearest found", "Of the 20 nearest", "Near-copies found"]
    print_table(header, recall(np.vstack(everything)))
