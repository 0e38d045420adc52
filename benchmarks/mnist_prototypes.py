"""The prototype paper's pilot: LeNet on MNIST, with its Table 1 and Figures 4 to 6.

    python benchmarks/mnist_prototypes.py DATA --work scratch

DATA holds `mnist/train.npz` and `mnist/test.npz`. A store that is already in the work folder is
reused. As in the paper, images are ranked by distance, among those that the head recognises.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.offsetbox import AnnotationBbox, OffsetImage

from typica import api
from typica.report.figures import ATYPICAL, SOFT, TYPICAL, draw_strip, drawing
from typica.storage.store.models import read_prototypes
from typica.storage.store.root import Store
from typica.vision.decoding import open_thumbnail


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--digit", default="5")
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"))
    options = parser.parse_args()

    url = options.work / "mnist-lenet"
    api.run(options.data / "mnist", url, model="lenet")
    table, test = api.open_table(url), api.open_table(url, "test")
    accuracy = (test.label == test.predicted).mean()
    print(f"LeNet's accuracy on {len(test):,} test images: {accuracy:.2%}")

    members = table[(table.label == options.digit) & (table.predicted == options.digit)]
    closest, farthest = members.nsmallest(5, "distance"), members.nlargest(5, "distance")
    print("\n| Rank | Closest: index | distance | Farthest: index | distance |")
    print("|---|---:|---:|---:|---:|")
    for rank, (near, far) in enumerate(
        zip(closest.itertuples(), farthest.itertuples(), strict=True)
    ):
        print(
            f"| {rank + 1} | {near.path} | {near.distance:.3f} | {far.path} | {far.distance:.3f} |"
        )

    store = Store.open(str(url))
    commit = store.latest()
    train, index = commit.splits["train"], commit.classes.index(options.digit)
    ends = [(rows, store.thumbnails(train, rows.index.to_numpy())) for rows in (closest, farthest)]
    # An image of another digit, held against this digit's prototype.
    other = table[table.label != options.digit].typicality.idxmax()
    features = train.read("features", np.array([closest.index[0], farthest.index[0], other]))
    prototypes = read_prototypes(commit.model)
    held = prototypes.signatures(features, np.full(3, index))
    signatures = {
        "abstract prototype": prototypes.abstract_signatures()[index],
        "category": prototypes.category_signatures()[index],
        "closest member": held[0],
        "farthest member": held[1],
        f"not a member (a {table.label[other]})": held[2],
    }
    halves = train.read("signature", members.index.to_numpy()).reshape(len(members), 2, -1).sum(2)

    with (options.work / "mnist.png").open("wb") as file, drawing(file, 10, 8.6) as figure:
        parts = figure.subfigures(3, 1, height_ratios=[1.6, 4, 2.6])
        figure_4(parts[0], ends)
        figure_5(parts[1], members, halves, ends, signatures["abstract prototype"].sum())
        figure_6(parts[2], signatures)
    print(f"\nFigures 4 to 6 are in {file.name}")


def figure_4(part, ends):
    titles = ("Figure 4a: closest to the prototype", "Figure 4b: farthest from it")
    for side, title, (rows, jpegs) in zip(part.subfigures(1, 2), titles, ends, strict=True):
        draw_strip(side, title, list(zip(jpegs, rows.path, strict=True)), slots=5)


def figure_5(part, members, halves, ends, centre):
    part.suptitle("Figure 5: the class as a plane", fontsize=10)
    left, right = part.subplots(1, 2, sharex=True, sharey=True)
    planes = members[["semantic_value", "distance"]].to_numpy(), halves
    titles = ("from the features", "from the sums of the signature's halves")
    for axes, points, title in zip((left, right), planes, titles, strict=True):
        axes.scatter(*points.T, s=3, color=SOFT, alpha=0.2, linewidths=0)
        axes.scatter(centre, 0, marker="v", color="black", label="abstract prototype")
        for (rows, _), colour, name in zip(
            ends, (TYPICAL, ATYPICAL), ("closest", "farthest"), strict=True
        ):
            axes.scatter(
                *points[members.index.get_indexer(rows.index)].T, s=14, color=colour, label=name
            )
        axes.set(title=title, xlabel="semantic value")
    left.set(ylabel="distance")
    right.legend(loc="lower left")
    for rows, jpegs in ends:
        for row, jpeg in zip(rows.itertuples(), jpegs, strict=True):
            picture = OffsetImage(np.asarray(open_thumbnail(jpeg)), zoom=0.55)
            left.add_artist(
                AnnotationBbox(picture, (row.semantic_value, row.distance), frameon=False)
            )


def figure_6(part, signatures):
    part.suptitle("Figure 6: signatures, meaning in blue and difference in orange", fontsize=10)
    panels = part.subplots(1, len(signatures), sharey=True)
    for axes, (title, values) in zip(panels, signatures.items(), strict=True):
        axes.bar(range(len(values)), values, color=np.repeat([TYPICAL, ATYPICAL], len(values) // 2))
        axes.set(title=title, xticks=[])


if __name__ == "__main__":
    main()
