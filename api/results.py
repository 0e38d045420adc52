"""What a finished store gives: files to keep, and its results as xarray or pandas objects."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..report.changes import Changes, changes_between
from ..report.duplicates import as_rows, find_duplicates
from ..storage.commits import TRAIN
from ..storage.exports import COLUMNS, export_split
from ..storage.outputs import replacing, require_not_input, require_suffix
from ..storage.store import Store
from ..storage.table_files import as_table, write_csv
from .types import Location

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
    from ..storage.datasets import lazy_dataset

    return lazy_dataset(Store.open(os.fspath(store)).latest().split(split))


def open_table(store: Location, split: str = TRAIN) -> "pd.DataFrame":
    """A split's paths, labels and scores, one row for each image."""
    chosen = Store.open(os.fspath(store)).latest().split(split)
    return as_table({name: chosen.read(name) for name in COLUMNS}).to_pandas()
