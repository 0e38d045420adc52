"""Public sets with known wrong labels or human ratings, as features."""

import argparse
from pathlib import Path

import numpy as np

from typica import api


def parse_options(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="holds the sets, as docs/prototypes.md lists them")
    parser.add_argument("--model", help="for files of images; by default, typica's")
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"))
    return parser.parse_args()


def load(options, name):
    """The arrays of `<data>/<name>.npz`, or the labels of the class folders in `<data>/<name>`.

    Images go through `typica run` and become `features`.
    """
    source = options.data / f"{name}.npz"
    arrays = dict(np.load(source)) if source.exists() else {}
    if "features" in arrays:
        return arrays
    store = options.work / f"{name.replace('/', '-')}-{options.model or 'default'}"
    api.run(source if arrays else options.data / name, store, model=options.model, split="train")
    stored = api.open_dataset(store)
    if not arrays:
        return {
            "features": stored.features.values,
            "labels": np.array(stored.label.values.tolist()),
        }
    rows = {path: row for row, path in enumerate(stored.path.values.tolist())}
    names = arrays.get("names", np.arange(len(rows))).astype(str)
    return arrays | {"features": stored.features.values[[rows[name] for name in names]]}


def print_table(header, rows):
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float | np.floating) else cell for cell in row)
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
    print()
