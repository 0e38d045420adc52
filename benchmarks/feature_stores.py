"""Stores made from arrays of features, and the collections that two benchmarks draw them from."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from typica import api


@contextmanager
def store_of(**splits):
    """Run typica on splits given as (features, labels or None). An image's path is its row."""
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder) / "source").mkdir()
        for name, (features, labels) in splits.items():
            arrays = {} if labels is None else {"labels": labels}
            np.savez(source / f"{name}.npz", features=features, **arrays)
        api.run(source, store := Path(folder) / "store")
        yield store


def thinned(labels, ratio, least, rng):
    """Rows that leave each class between all and 1/`ratio` of its images, evenly on a log scale."""
    kept = []
    for name in np.unique(labels):
        rows = rng.permutation(np.flatnonzero(labels == name))
        kept += rows[: max(round(len(rows) * ratio ** -rng.random()), least)].tolist()
    return np.array(kept)
