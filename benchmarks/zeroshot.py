"""Zero-shot accuracy on CIFAR-100, with ESZSL as a baseline on the same features and calibration.

python benchmarks/zeroshot.py DATA [--store URL] [--seeds 10]

DATA holds cifar100/{train,test}.npz, of images or features, and hierarchies/cifar100.csv.
All constants, ESZSL's too, were chosen on other random splits and on training images alone.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from typica import api
from typica.analysis.recognition import FIGURE_NAMES, percentages
from typica.flows.services import local_services
from typica.methods.vectors import unit
from typica.methods.zeroshot import calibration
from typica.methods.zeroshot.embedding import class_sums
from typica.methods.zeroshot.hierarchy import match
from typica.methods.zeroshot.metrics import mean_and_spread, measure
from typica.phrases import markdown_table
from typica.storage.store.root import Store
from typica.storage.store.zeroshot.selection import select
from typica.storage.tables import read_hierarchy

RUNS = {
    "`prototypes`": {"method": "prototypes"},
    "`topics`": {"method": "topics"},
    "`paper`": {"method": "paper"},
    "`prototypes --unlabelled test` (transductive)": {"method": "prototypes", "unlabelled": "test"},
}


def eszsl(features, labels, taxonomy, gamma=10.0, lam=10.0):
    """Romera-Paredes and Torr 2015, on group and class indicators. Returns a scoring function."""
    centre = unit(features).mean(axis=0)
    points = unit(features) - centre
    attributes = np.hstack([taxonomy.membership, np.eye(len(taxonomy.classes))])
    seen = attributes[: taxonomy.seen]
    targets = class_sums(points, labels, taxonomy.seen).T @ seen
    mapping = np.linalg.solve(points.T @ points + gamma * np.eye(points.shape[1]), targets)
    weights = mapping @ np.linalg.solve(seen.T @ seen + lam * np.eye(seen.shape[1]), attributes.T)
    return lambda new: ((unit(new) - centre) @ weights)[:, taxonomy.first_tied]


def calibrated_eszsl(features, labels, taxonomy, seed, **options):
    folds = []
    for number in range(calibration.FOLDS):
        fold = calibration.validation_fold(taxonomy, labels, number, seed)
        known = ~fold.tested
        scores = eszsl(features[known], fold.labels[known], fold.taxonomy, **options)
        folds.append(calibration.top_scores(fold, scores(features[fold.tested])))
    fitted = calibration.fit_calibration(folds, taxonomy)
    scores = eszsl(features, labels, taxonomy, **options)
    return lambda new: fitted.probabilities(scores(new), taxonomy.seen)


def eszsl_figures(commit, hierarchy, trial):
    taxonomy, _ = match(hierarchy, commit.classes, trial.unseen_classes)
    train, test = (select(commit.splits[name], taxonomy)[0] for name in ("train", "test"))
    train = train[train.labels < taxonomy.seen]
    train = train[train.sample()]
    model = calibrated_eszsl(train.features(), train.labels, taxonomy, trial.seed)
    blocks = [(model(test.features()), test.labels)]
    return measure(blocks, len(test), len(taxonomy.classes), taxonomy.seen).figures


def cells_of(q, name, mean, spread=None):
    cells = percentages(mean)
    if spread:
        cells = [f"{m} ± {s}" for m, s in zip(cells, percentages(spread), strict=True)]
    return [q, name, *cells]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--hierarchy", type=Path, help="default: DATA/hierarchies/cifar100.csv")
    parser.add_argument("--store", help="keeps the features for another time")
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    table = str(options.hierarchy or options.data / "hierarchies" / "cifar100.csv")
    with tempfile.TemporaryDirectory() as folder, local_services():
        store = options.store or f"{folder}/store"
        api.run(options.data / "cifar100", store)
        commit, hierarchy = Store.open(store).latest(), read_hierarchy(table)
        rows = []
        for q in (1, 2):
            for name, settings in RUNS.items():
                (result,) = api.zeroshot_evaluate(
                    store, hierarchy=table, held_out=[q], seeds=options.seeds, **settings
                ).results
                rows.append(cells_of(q, name, result.mean, result.standard_deviation))
            baseline = [eszsl_figures(commit, hierarchy, trial) for trial in result.trials]
            rows.append(cells_of(q, "ESZSL", *mean_and_spread(baseline)))
            rows.append(cells_of(q, "Chance", result.chance))
    print(markdown_table(["Unseen a group", "Method", *FIGURE_NAMES], rows))


if __name__ == "__main__":
    main()
