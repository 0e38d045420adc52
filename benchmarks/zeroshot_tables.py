"""The zero-shot paper's tables, beside its printed figures.

python benchmarks/zeroshot_tables.py DATA [--caltech FOLDER] [--seeds 3]

DATA holds {cifar100,pubfig,awa}/{train,test}.npz, pubfig/attribute-ranks.csv and
hierarchies/{cifar100,awa,caltech256}.csv. FOLDER holds Caltech-256's class folders.

The paper says only that its accuracy is "1-vs-all". We read it as a two-way figure, and give
one-vs-rest balanced accuracy and AUC beside it. Fits run in this process, by the flow's steps.
"""

import argparse
import csv
import difflib
import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from typica import api
from typica.analysis.recognition import FIGURE_NAMES, percentages
from typica.flows.services import local_services
from typica.methods.zeroshot import model as zeroshot
from typica.methods.zeroshot.hierarchy import Hierarchy, match
from typica.methods.zeroshot.metrics import mean_and_spread, measure
from typica.methods.zeroshot.settings import ZeroShotSettings
from typica.phrases import markdown_table
from typica.storage.store.root import Store
from typica.storage.tables import read_hierarchy

# The printed accuracies by q and codebook. "fine" is the paper's "without HiC concept".
CIFAR = {(0, "fine"): 58.13, (0, "jcofi"): 57.79, (0, "cofi"): 58.21, (0, "coarse"): None}
CIFAR |= {(1, "cofi"): 56.84, (2, "cofi"): 54.85}
PUBFIG = {(q, "cofi"): a for q, a in enumerate([69.52, 67.09, 64.25, 62.55, 59.52, 57.37])}
CALTECH = {(0, "fine"): 67.72, (0, "jcofi"): 64.60, (0, "cofi"): 65.65}
CALTECH |= {(q, "cofi"): a for q, a in enumerate([52.14, 51.49, 51.86, 52.13, 51.32], 1)}
AWA = {(None, "cofi"): 49.65}


@dataclass
class Data:
    """Each split is (features, class names)."""

    train: tuple[np.ndarray, np.ndarray]
    test: tuple[np.ndarray, np.ndarray]
    hierarchy: Hierarchy
    sample_width: int | None = None
    ranks: dict[str, np.ndarray] | None = None


def trial(data, q, seed, **options):
    classes = sorted(set(data.train[1].tolist()))
    hierarchy = data.hierarchy
    hidden = match(hierarchy, classes)[0].hold_out(q, seed) if q else []
    if data.ranks:  # Each unseen person is like the two seen ones nearest in attribute ranks.
        seen = np.array([name for name in classes if name not in hidden])
        gaps = {u: [np.abs(data.ranks[u] - data.ranks[s]).sum() for s in seen] for u in hidden}
        like = {u: seen[np.argsort(gaps[u], kind="stable")[:2]].tolist() for u in hidden}
        hierarchy = replace(hierarchy, like=like)
    settings = ZeroShotSettings(hierarchy, unseen=hidden, seed=seed, **options)
    taxonomy, _ = settings.check(classes, [])
    labels, truth = taxonomy.indices(data.train[1]), taxonomy.indices(data.test[1])
    rows = np.argsort(labels, kind="stable")[: np.count_nonzero(labels < taxonomy.seen)]
    known = data.train[0][rows], labels[rows]
    model, _ = zeroshot.fit(*known, taxonomy, settings, data.sample_width)
    blocks = [(model.probabilities(data.test[0]), truth)]
    return measure(blocks, len(truth), len(taxonomy.classes), taxonomy.seen)


def table(title, data, printed, seeds, **sizes):
    """The paper's method for each printed figure, and the other two for each q."""
    rows = []
    for q in dict.fromkeys(q for q, _ in printed):
        runs = [
            (f"`paper`, {codebook}", figure, {"method": "paper", "codebook": codebook, **sizes})
            for (its_q, codebook), figure in printed.items()
            if its_q == q
        ]
        runs += [(f"`{method}`", None, {"method": method}) for method in ("topics", "prototypes")]
        for name, figure, options in runs:
            found = [trial(data, q, seed, **options) for seed in range(seeds)]
            cells = percentages(mean_and_spread([each.figures for each in found])[0])
            printed_figure = f"{figure:.2f}" if figure else ""
            rows.append(["fixed" if q is None else q, name, printed_figure, *cells])
    header = ["q", "Method", "Printed", *FIGURE_NAMES]
    print(f"\n{title}\n\n{markdown_table(header, rows)}", flush=True)


def from_arrays(folder, hierarchy, **more):
    splits = [np.load(folder / f"{name}.npz") for name in ("train", "test")]
    return Data(*((s["features"].astype("f4"), s["labels"]) for s in splits), hierarchy, **more)


def extracted(source, model):
    """The features and labels of each split, and the length of a local sample."""
    with tempfile.TemporaryDirectory() as folder, local_services():
        api.run(source, f"{folder}/store", model=model)
        store = Store.open(f"{folder}/store")
        splits = {
            name: (split.read("features"), np.array(split.read("label").tolist()))
            for name, split in store.latest().splits.items()
        }
        return splits, store.identity.sample_width


def cifar(folder):
    splits, width = extracted(folder / "cifar100", "phog:levels=2")
    hierarchy = read_hierarchy(str(folder / "hierarchies" / "cifar100.csv"))
    return Data(splits["train"], splits["test"], hierarchy, width)


def pubfig(folder):
    with (folder / "pubfig" / "attribute-ranks.csv").open() as file:
        ranks = {name: np.array(row, int) for name, *row in list(csv.reader(file))[1:]}
    return from_arrays(folder / "pubfig", Hierarchy({n: ["person"] for n in ranks}), ranks=ranks)


def caltech(folder, images):
    """The classes of Table VI, whose spelling is often not the folders'. 30 of each to train."""
    splits, width = extracted(images, "phog")
    features, labels = splits["train"]
    folders = {re.sub(r"^\d+\.|-101$", "", name): name for name in sorted(set(labels.tolist()))}
    printed, groups = read_hierarchy(str(folder / "hierarchies" / "caltech256.csv")).groups, {}
    for name, its_groups in printed.items():
        for close in difflib.get_close_matches(name.lower().replace(" ", "-"), folders, 1, 0.8):
            groups[folders[close]] = its_groups
    print(f"\nFound {len(groups)} of Table VI's {len(printed)} classes.")
    rng = np.random.default_rng(0)
    members = [rng.permutation(np.flatnonzero(labels == name)) for name in groups]
    parts = (np.concatenate([rows[part] for rows in members]) for part in np.s_[:30, 30:])
    return Data(*((features[rows], labels[rows]) for rows in parts), Hierarchy(groups), width)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--caltech", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", choices=["cifar100", "pubfig", "awa", "caltech256"])
    options = parser.parse_args()
    folder, seeds, only = options.data, options.seeds, options.only
    if only in (None, "cifar100"):
        table("Table IV: CIFAR-100, PHOG", cifar(folder), CIFAR, seeds, leaves=50, topics=10)
    if only in (None, "pubfig"):
        table("Table III: PubFig, GIST and colour", pubfig(folder), PUBFIG, seeds, topics=11)
    if only in (None, "awa"):  # The paper gives no K here or below, and advises a large one.
        data = from_arrays(folder / "awa", read_hierarchy(str(folder / "hierarchies" / "awa.csv")))
        table("Animals with Attributes: printed is unseen top-1", data, AWA, seeds, topics=40)
    if options.caltech:
        data = caltech(folder, options.caltech)
        table("Table V: Caltech-256, PHOG", data, CALTECH, seeds, topics=40)


if __name__ == "__main__":
    main()
