"""What a finished store gives: files to keep, and its results as xarray or pandas objects."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..analysis.changes import Changes, changes_between
from ..analysis.duplicates import as_rows, find_duplicates
from ..errors import DamagedStoreError, TypicaError
from ..flows.parameters import Location
from ..storage.decisions.record import Record
from ..storage.export import Exported, export_split, read_table, write_csv
from ..storage.files import replacing, require_not_input, require_suffix
from ..storage.store.commits import TRAIN
from ..storage.store.health import require_whole
from ..storage.store.root import Store

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from ..analysis.clustering import DescriptorResult
    from ..methods.typicality.prototypes import Prototypes


@dataclass(frozen=True)
class Export:
    """The file that `export` wrote.

    Attributes
    ----------
    output : str
        Its path or URL.
    split : str
        The split that it holds, or "all".
    rows : int
        Its images.
    columns : tuple of str
        Its columns, in order.
    up_to_date : bool
        Whether the results have taken in all the decisions. If not, `update` does that.
    """

    output: str
    split: str
    rows: int
    columns: tuple[str, ...]
    up_to_date: bool


@dataclass(frozen=True)
class DuplicateCounts:
    """How many pairs of copies and near-copies a store has.

    Attributes
    ----------
    pairs : int
        All the pairs.
    identical : int
        The pairs whose bytes are the same.
    across_splits : int
        The pairs whose two images are in different splits.
    labels_differ : int
        The pairs whose two images have different labels.
    """

    pairs: int
    identical: int
    across_splits: int
    labels_differ: int


@dataclass(frozen=True)
class Report:
    """The file that `report` wrote.

    Attributes
    ----------
    output : str
        Its path or URL.
    images, classes : int
        The images in all splits, and the classes of `train`.
    bytes : int
        Its size.
    """

    output: str
    images: int
    classes: int
    bytes: int


def export(store: Location, output: Location, *, split: str = TRAIN) -> Export:
    """Write the labels and scores of one split or all to a file, which appears once it is whole.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that a run has finished.
    output : str or path-like
        Its ending chooses the format: .csv, .parquet, .npz or .zarr. The last two add the
        features and signatures, and `run` takes a .npz file as a source.
    split : str, default="train"
        The split to read, or "all".

    Returns
    -------
    Export

    Raises
    ------
    TypicaError
        If there is no such split, or `output` cannot be written or is one of the store's inputs.

    Examples
    --------
    >>> api.export("out", "val.parquet", split="val").rows
    12
    """
    commit, output = Store.open(os.fspath(store)).latest(), os.fspath(output)
    chosen = Exported.of(commit, split)
    require_not_input(output, commit)
    up_to_date = len(Record(commit.store).read_new()) <= commit.batches
    return Export(output, split, chosen.rows, export_split(chosen, output), up_to_date)


def report(store: Location, output: Location = "report.html") -> Report:
    """Write the report on a store, as one HTML file that opens offline.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that a run has finished.
    output : str or path-like, default="report.html"
        The .html file to write.

    Returns
    -------
    Report

    Raises
    ------
    TypicaError
        If `output` cannot be written.

    Examples
    --------
    >>> api.report("out").output
    'report.html'
    """
    from ..report.page import render

    opened, output = Store.open(os.fspath(store)), os.fspath(output)
    commit = opened.latest()
    require_suffix(output, ".html", ".htm")
    page = render(opened, commit).encode(errors="backslashreplace")
    with replacing(output) as file:
        file.write(page)
    return Report(output, commit.images, len(commit.classes), len(page))


def changes(store: Location) -> Changes:
    """Tell what the latest commit changed: images, labels, prototypes and outliers.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that a run has finished.

    Returns
    -------
    Changes

    Examples
    --------
    >>> api.changes("out").removed.count
    0
    """
    opened = Store.open(os.fspath(store))
    history = opened.history()
    current = next(history, None) or opened.latest()
    try:
        return changes_between(next(history, None), current)
    except DamagedStoreError as error:
        require_whole(opened, current)
        raise DamagedStoreError(
            f"The last two commits of {opened.url} cannot be compared, as one is damaged: if "
            "`typica status --verify` finds the store whole, only the earlier one is."
        ) from error


def duplicates(store: Location, output: Location | None = None) -> DuplicateCounts:
    """Find the pairs of copies and near-copies, also across splits.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that a run has finished.
    output : str or path-like, optional
        A .csv file in which to list every pair.

    Returns
    -------
    DuplicateCounts

    Examples
    --------
    >>> api.duplicates("out", "pairs.csv").identical
    0
    """
    commit = Store.open(os.fspath(store)).latest()
    found = find_duplicates(commit)
    if output:
        require_suffix(output := os.fspath(output), ".csv")
        require_not_input(output, commit)
        write_csv(output, as_rows(commit, found))
    kinds = found.identical, found.across_splits, found.labels_differ
    return DuplicateCounts(len(found.pairs), *(int(kind.sum()) for kind in kinds))


def open_dataset(store: Location, split: str = TRAIN) -> "xr.Dataset":
    """Open a split with its features and signatures. Only the rows that you select are read.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that a run has finished.
    split : str, default="train"
        The split to read, or "all".

    Returns
    -------
    xarray.Dataset
        The columns of an export, along the dimension `image`. Reading a missing or damaged chunk
        raises DamagedStoreError.

    Examples
    --------
    >>> api.open_dataset("out", "val").features.dims
    ('image', 'feature')
    """
    from ..storage.store.dataset import lazy_dataset

    return lazy_dataset(Exported.of(Store.open(os.fspath(store)).latest(), split))


def open_table(store: Location, split: str = TRAIN) -> "pd.DataFrame":
    """Read a split's paths, labels and scores.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that a run has finished.
    split : str, default="train"
        The split to read, or "all".

    Returns
    -------
    pandas.DataFrame
        One row for each image, with the columns of a CSV export.

    Raises
    ------
    DamagedStoreError
        If a chunk is missing or damaged.

    Examples
    --------
    >>> len(api.open_table("out", "val"))
    12
    """
    return read_table(Exported.of(Store.open(os.fspath(store)).latest(), split))


@dataclass(frozen=True)
class StoredPrototypes:
    """The prototype of each class of a store.

    Attributes
    ----------
    classes : tuple of str
        The classes of `train`, in sorted order. A collection without labels has the one class "".
    prototypes : Prototypes
        Its arrays have a row for each of `classes`.
    """

    classes: tuple[str, ...]
    prototypes: "Prototypes"


def open_prototypes(store: Location) -> StoredPrototypes:
    """Read the prototypes that a store's last run made, without fitting anything.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that a run has finished.

    Returns
    -------
    StoredPrototypes

    Raises
    ------
    DamagedStoreError
        If a chunk is missing or damaged.

    Examples
    --------
    >>> stored = api.open_prototypes("out")
    >>> stored.classes, len(stored.prototypes.mean)
    (('circle', 'cross', 'square'), 3)
    """
    from ..storage.store.models import class_names, read_prototypes

    commit = Store.open(os.fspath(store)).latest()
    return StoredPrototypes(tuple(class_names(commit).tolist()), read_prototypes(commit.model))


@dataclass(frozen=True)
class Comparison:
    """How well K-means finds the classes from each descriptor.

    Attributes
    ----------
    images, classes : int
        The size of the sample that was clustered.
    results : list of DescriptorResult
        One for each descriptor and number of classes.
    """

    images: int
    classes: int
    results: "list[DescriptorResult]"

    def lines(self) -> list[str]:
        """The comparison as the command prints it."""
        from ..analysis.clustering import table

        heading = f"K-means on {self.images:,} images of {self.classes:,} classes; 1 is perfect."
        return [heading, "", *table(self.results)]


def compare(
    store: Location,
    *,
    split: str = TRAIN,
    classes: int = 20,
    per_class: int = 50,
    picture: Location | None = None,
) -> Comparison:
    """Score each descriptor by how well K-means on it finds the classes of a sample.

    The hand-made descriptors come from the stored thumbnails. Images whose thumbnail was erased are
    left out if two classes remain.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that a run has finished.
    split : str, default="train"
        The split to read.
    classes : int, default=20
        How many classes to take, from the first.
    per_class : int, default=50
        The most images to take from each.
    picture : str or path-like, optional
        A .png file. The comparison is then repeated for a growing number of classes, and drawn.

    Returns
    -------
    Comparison

    Raises
    ------
    TypicaError
        If the sample has fewer than two classes, or over 10,000 images.

    Examples
    --------
    >>> api.compare("out", per_class=4).images
    12
    """
    from ..analysis import clustering as comparison  # scikit-learn is slow to import
    from ..vision.decoding import open_thumbnail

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
