"""What the default model's view and size do to its accuracy, through `typica run`.

    python benchmarks/views.py DATA [--sets NAME ...]

Accuracy is that of the predicted class over all splits, and so out of fold in `train`. Average
precision is for finding a tenth of wrong labels, planted at random, over ten seeds.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score
from timing import row

from typica import api
from typica.flows.services import local_services
from typica.methods.descriptor import PrototypeDescriptor

VIEWS = [("crop", 224), ("whole", 224), ("whole", 112)]


def measure(source, view, size):
    with tempfile.TemporaryDirectory() as store:
        done = api.run(source, store, view=view, size=size)
        splits = [api.open_dataset(store, split) for split in done.splits]
        features, labels, predicted = (
            np.concatenate([split[name].values for split in splits])
            for name in ("features", "label", "predicted")
        )
    names, truth = np.unique(labels, return_inverse=True)
    precisions = []
    for rng in map(np.random.default_rng, range(10)):
        wrong = rng.random(len(truth)) < 0.1
        planted = (truth + wrong * rng.integers(1, len(names), len(truth))) % len(names)
        suspicion = PrototypeDescriptor().fit(features, planted).scores_.suspicion
        precisions.append(average_precision_score(wrong, suspicion))
    return f"{np.mean(predicted == labels):.3f}", f"{np.mean(precisions):.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["caltech40", "imagewoof"])
    options = parser.parse_args()
    row("Collection", "View", "Size", "Accuracy", "Average precision")
    with local_services():
        for name in options.sets:
            for view, size in VIEWS:
                row(name, view, size, *measure(options.data / name, view, size))


if __name__ == "__main__":
    main()
