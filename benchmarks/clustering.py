"""The prototype paper's Table 2 and Figure 7: K-means on each descriptor, with controls.

    python benchmarks/clustering.py DATA --work scratch

DATA holds `imagenet20/<wnid>/*`, or any class folders named by --images. A store that is already
in the work folder is reused. The hand-made descriptors come from the original images.
"""

import argparse
from pathlib import Path

from typica import api
from typica.analysis import clustering as comparison
from typica.report.figures import draw_comparison
from typica.storage.store.root import Store
from typica.vision.decoding import decode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--images", default="imagenet20")
    parser.add_argument("--model", default="vgg16")
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()

    source, store = options.data / options.images, options.work / f"clustering-{options.model}"
    api.run(source, store, model=options.model)
    commit = Store.open(str(store)).latest()
    train = commit.splits["train"]
    rows = comparison.sample_rows(train, classes=20, per_class=500)
    images = (decode((source / path).read_bytes()) for path in train.read("path", rows))
    descriptors = comparison.stored_descriptors(commit, train, rows)
    descriptors |= comparison.classical_descriptors(images)
    labels = train.read("class_index", rows)

    print(f"{options.model}, {len(rows):,} images, the mean of {options.seeds} K-means seeds\n")
    results = comparison.cluster_all(descriptors, labels, seeds=options.seeds)
    print(*comparison.table(results), sep="\n", flush=True)
    with (options.work / "clustering.png").open("wb") as file:
        draw_comparison(file, comparison.cluster_all(descriptors, labels, steps=7))
    print(f"\nFigure 7 is in {file.name}")


if __name__ == "__main__":
    main()
