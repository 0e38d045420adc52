"""What a run found wrong with a collection, and how each of its classes fares."""

import os
from typing import TYPE_CHECKING

import numpy as np

from ..analysis.findings import FindingSummary, summarise
from ..flows.parameters import Location
from ..storage.decisions.collection import DecidedCollection
from ..storage.export import as_frame, write_table
from ..storage.files import require_not_input
from ..storage.store.commits import Commit
from ..storage.store.findings import Findings, open_findings
from ..storage.store.root import Store
from ..storage.store.schema import TEXT

if TYPE_CHECKING:
    import pandas as pd


def findings(
    store: Location, output: Location | None = None, *, kind: str | None = None
) -> "pd.DataFrame":
    """Read the table of everything that the last run found wrong, in all splits.

    A finding that a decision has settled is left out, even before the next run.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that a run has finished.
    output : str or path-like, optional
        A .csv or .parquet file to write the table to as well.
    kind : str, optional
        Read only this kind of finding, such as "wrong_label".

    Returns
    -------
    pandas.DataFrame
        The columns `kind`, `split`, `path`, `label`, `score`, `suggested_label`, `group` and
        `keep`, which `Finding` explains. It is sorted by kind, and each kind has its worst first.

    Raises
    ------
    TypicaError
        If there is no such kind, if the store was last run before typica had findings, or if
        `output` cannot be written or is one of the store's inputs.

    Examples
    --------
    >>> table = api.findings("out", kind="wrong_label")
    >>> list(table.columns)
    ['kind', 'split', 'path', 'label', 'score', 'suggested_label', 'group', 'keep']
    """
    _, found = _open(store, output, kind)
    return as_frame(found.read(found.rows(kind)))


def count_findings(
    store: Location, output: Location | None = None, *, kind: str | None = None
) -> FindingSummary:
    """Count the findings by kind and name the worst, as the command `typica findings` does.

    Unlike `findings`, it never holds the whole table in memory.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that a run has finished.
    output : str or path-like, optional
        A .csv or .parquet file in which to list the findings.
    kind : str, optional
        Count and list only this kind of finding.

    Returns
    -------
    FindingSummary

    Raises
    ------
    TypicaError
        As for `findings`.

    Examples
    --------
    >>> api.count_findings("out", "findings.csv").counts["blank"]
    0
    """
    return summarise(*_open(store, output, kind), kind, os.fspath(output) if output else None)


def _open(store: Location, output: Location | None, kind: str | None) -> tuple[Commit, Findings]:
    """Open a store's findings, and write those of `kind` to `output` if there is one."""
    commit = Store.open(os.fspath(store)).latest()
    found = DecidedCollection(commit).findings()
    rows = found.rows(kind)
    if output:
        require_not_input(output := os.fspath(output), commit)
        write_table(output, found.blocks(rows))
    return commit, found


def open_classes(store: Location) -> "pd.DataFrame":
    """Read the figures of each class in each split.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that a run has finished.

    Returns
    -------
    pandas.DataFrame
        A row for each `split` and `label` that has images, among the classes of `train`. It counts
        the `images`, those that were `recognised` as their label, and those with each kind of
        finding.

    Raises
    ------
    TypicaError
        If the store was last run before typica had findings.

    Examples
    --------
    >>> api.open_classes("out").query("label == 'cross'")["images"].tolist()
    [12, 4]
    """
    commit = Store.open(os.fspath(store)).latest()
    return _named(open_findings(commit).class_figures(), commit)


def open_confusions(store: Location) -> "pd.DataFrame":
    """Read how often each class was taken for each other class, in each split.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that a run has finished.

    Returns
    -------
    pandas.DataFrame
        The number of `images` for each `split`, `label` and other `predicted` class that occur
        together, the most first.

    Raises
    ------
    TypicaError
        If the store was last run before typica had findings.

    Examples
    --------
    >>> list(api.open_confusions("out").columns)
    ['split', 'label', 'predicted', 'images']
    """
    commit = Store.open(os.fspath(store)).latest()
    table = _named(open_findings(commit).confusions(), commit)
    return table.sort_values("images", ascending=False, kind="stable", ignore_index=True)


def _named(columns: dict[str, np.ndarray], commit: Commit) -> "pd.DataFrame":
    """A table in which names stand for the numbers of splits and classes."""
    classes = np.array(commit.classes, TEXT)
    names = {"split": np.array(list(commit.splits), TEXT), "label": classes, "predicted": classes}
    return as_frame({k: names[k][v] if k in names else v for k, v in columns.items()})
