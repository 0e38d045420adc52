"""What a finished store gives: files to keep, and its results as xarray or pandas objects."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..analysis import clustering as comparison
from ..analysis.changes import Changes, changes_between
from ..analysis.duplicates import as_rows, find_duplicates
from ..errors import TypicaError
from ..flows.options import Location
from ..storage.export import COLUMNS, as_table, export_split, write_csv
from ..storage.files import replacing, require_not_input, require_suffix
from ..storage.store.commits import TRAIN
from ..storage.store.root import Store
from ..vision.decoding import open_thumbnail

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


@dataclass(frozen=True)
class Export:
    output: str
    split: str
    rows: int
    columns: tuple[str, ...]


@dataclass(frozen=True)
class DuplicateCounts:
    pairs: int
    identical: int
    across_splits: int
    labels_differ: int


@dataclass(frozen=True)
class Report:
    output: str
    images: int
    classes: int
    bytes: int


def export(store: Location, output: Location, *, split: str = TRAIN) -> Export:
    """Write one split as .csv, .parquet, .npz or .zarr, by the end of `output`.

    The last two add `features` and `signature`. The file appears only once it is whole.
    """
    commit, output = Store.open(os.fspath(store)).latest(), os.fspath(output)
    chosen = commit.split(split)
    require_not_input(output, commit)
    return Export(output, split, chosen.rows, export_split(chosen, output))


def report(store: Location, output: Location = "report.html") -> Report:
    """Write the latest commit's report as one HTML file that opens offline."""
    from ..report.page import render

    opened, output = Store.open(os.fspath(store)), os.fspath(output)
    commit = opened.latest()
    require_suffix(output, ".html", ".htm")
    page = render(opened, commit).encode(errors="backslashreplace")
    with replacing(output) as file:
        file.write(page)
    return Report(output, commit.images, len(commit.classes), len(page))


def changes(store: Location) -> Changes:
    """What the latest commit changed: images, labels, prototypes and outliers."""
    opened = Store.open(os.fspath(store))
    history = opened.history()
    current = next(history, None) or opened.latest()
    return changes_between(next(history, None), current)


def duplicates(store: Location, output: Location | None = None) -> DuplicateCounts:
    """Count the pairs of copies and near-copies, and list them all in `output`, a .csv file."""
    commit = Store.open(os.fspath(store)).latest()
    found = find_duplicates(commit)
    if output:
        require_suffix(output := os.fspath(output), ".csv")
        require_not_input(output, commit)
        write_csv(output, as_rows(commit, found))
    kinds = found.identical, found.across_splits, found.labels_differ
    return DuplicateCounts(len(found.pairs), *(int(kind.sum()) for kind in kinds))


def open_dataset(store: Location, split: str = TRAIN) -> "xr.Dataset":
    """A split with its features and signatures. Only the rows that you select are read."""
    from ..storage.store.dataset import lazy_dataset

    return lazy_dataset(Store.open(os.fspath(store)).latest().split(split))


def open_table(store: Location, split: str = TRAIN) -> "pd.DataFrame":
    """A split's paths, labels and scores, one row for each image."""
    chosen = Store.open(os.fspath(store)).latest().split(split)
    return as_table({name: chosen.read(name) for name in COLUMNS}).to_pandas()


@dataclass(frozen=True)
class Comparison:
    images: int
    classes: int
    results: list[comparison.DescriptorResult]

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
