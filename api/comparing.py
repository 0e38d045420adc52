"""The prototype paper's clustering comparison, on any store."""

import os
from dataclasses import dataclass

from ..errors import TypicaError
from ..report import comparison
from ..report.thumbnails import open_thumbnail
from ..storage.commits import TRAIN
from ..storage.outputs import replacing, require_not_input, require_suffix
from ..storage.store import Store
from .types import Location


@dataclass(frozen=True)
class Comparison:
    images: int
    classes: int
    results: list[comparison.Result]

    def lines(self) -> list[str]:
        heading = f"K-means on {self.images:,} images of {self.classes:,} classes; 1 is perfect."
        return [heading, "", *comparison.table(self.results)]


def compare(
    store: Location,
    *,
    split: str = TRAIN,
    classes: int = 20,
    per_class: int = 50,
    picture: Location | None = None,
) -> Comparison:
    """Score each descriptor by how well K-means on it finds the first `classes` classes.

    The hand-made descriptors come from the stored thumbnails, and images whose thumbnail was
    erased are left out if two classes remain. With `picture`, a .png file, the
    comparison is also made and drawn for a growing number of classes.
    """
    if classes < 2 or per_class < 1:
        raise TypicaError("A comparison needs at least 2 classes and 1 image of each.")
    opened = Store.open(os.fspath(store))
    commit = opened.latest()
    if picture:
        require_suffix(picture := os.fspath(picture), ".png")
        require_not_input(picture, commit)
    chosen = commit.split(split)
    rows = comparison.sample_rows(chosen, classes, per_class)
    labels, jpegs = chosen.read("class_index", rows), opened.thumbnails(chosen, rows)
    pictured, classical = [bool(jpeg) for jpeg in jpegs], {}
    if len(set(labels[pictured])) > 1:
        rows, labels = rows[pictured], labels[pictured]
        classical = comparison.classical_descriptors(map(open_thumbnail, filter(None, jpegs)))
    descriptors = comparison.stored_descriptors(commit, chosen, rows) | classical
    results = comparison.cluster_all(descriptors, labels, steps=7 if picture else 1)
    if picture:
        from ..report.figures import draw_comparison

        with replacing(os.fspath(picture)) as file:
            draw_comparison(file, results)
    return Comparison(len(rows), results[-1].classes, results)
