"""Recording what a collection's owner has decided, and bringing the results up to date with it."""

import os
from collections import Counter
from dataclasses import dataclass, replace
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from ..analysis.summary import RunSummary
from ..flows.options import UpdateOptions
from ..flows.parameters import Location, takes
from ..flows.services import local_services
from ..phrases import counted, listed
from ..storage.decisions.collection import DecidedCollection
from ..storage.decisions.table import list_decisions, read_decisions
from ..storage.export import as_frame, write_table
from ..storage.files import require_not_input, require_suffix
from ..storage.store.root import Store, require_writable
from ..storage.store.schema import TEXT

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class DecisionSummary:
    """What `decide` recorded, and what is in force now.

    Attributes
    ----------
    recorded : int
        The number of decisions that this call recorded.
    new_labels : list of str
        The labels that those decisions have brought into the collection.
    images, classes : dict of str to int
        How many decisions of each sort ("keep", "drop" and "relabel") are in force for single
        images, and for whole classes.
    up_to_date : bool
        Whether the stored results have taken in all the decisions. If not, `update` does that.
    output : str or None
        The file that lists the decisions, if one was written.
    """

    recorded: int
    new_labels: list[str]
    images: dict[str, int]
    classes: dict[str, int]
    up_to_date: bool
    output: str | None

    def lines(self) -> list[str]:
        """The summary as the command prints it."""
        lines = [f"Recorded {counted(self.recorded, 'decision')}."] if self.recorded else []
        if self.new_labels:
            lines.append(f"These labels are new to the collection: {listed(self.new_labels, 10)}.")
        for title, counts in {"images": self.images, "classes": self.classes}.items():
            if counts:
                sorts = ", ".join(f"{name} {count:,}" for name, count in counts.items())
                lines.append(f"In force for {title}: {sorts}.")
        if not (self.images or self.classes):
            lines.append("No decisions are in force.")
        if self.output:
            lines.append(f"Wrote the decisions to {self.output}.")
        if not self.up_to_date:
            lines.append("The next `typica run` or `typica update` applies them to the results.")
        return lines


def decide(
    store: Location,
    table: "Location | pd.DataFrame | None" = None,
    output: Location | None = None,
) -> DecisionSummary:
    """Record decisions about images and classes, which every later run applies.

    The table is recorded whole or not at all. The source is never changed.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that a run has finished.
    table : str, path-like or pandas.DataFrame, optional
        A CSV, TSV or Parquet file, or a DataFrame, with the columns `split`, `path`, `decision`
        and `label`. A decision is "keep", "drop", "relabel" or "undo", and `label` is the new
        label. A row with a `class` in place of a path is about that whole class.
    output : str or path-like, optional
        A .csv or .parquet file in which to list all the decisions in force.

    Returns
    -------
    DecisionSummary

    Raises
    ------
    TypicaError
        If a row is wrong or ambiguous, or if the store or `output` cannot be written.

    Examples
    --------
    >>> import pandas as pd
    >>> worst = api.open_table("out").nsmallest(2, "typicality")[["split", "path"]]
    >>> api.decide("out", worst.assign(decision="drop")).images
    {'drop': 2}
    >>> api.decide("out", worst.assign(decision="undo")).images
    {}
    """
    collection, recorded, new = DecidedCollection(Store.open(os.fspath(store)).latest()), 0, []
    table = os.fspath(table) if isinstance(table, os.PathLike) else table
    if output := os.fspath(output) if output else None:
        require_suffix(output, ".csv", ".parquet")
        require_not_input(output, collection.commit, *([table] if isinstance(table, str) else []))
    if table is not None:
        require_writable(collection.commit.store)
        known = {*collection.classes(), *collection.outcome.images.names}
        images, classes = read_decisions(table, collection)
        if recorded := len(images) + len(classes):
            collection.decide(images, classes)
        new = [name for name in collection.classes() if name not in known]
    columns = _in_force(collection)
    if output:
        write_table(output, [columns])
    about_images = columns["class"] == ""
    counts = (
        dict(Counter(columns["decision"][at].tolist())) for at in (about_images, ~about_images)
    )
    return DecisionSummary(
        recorded, new, next(counts), next(counts), not collection.pending, output
    )


def open_decisions(store: Location) -> "pd.DataFrame":
    """Read the decisions that are in force.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that a run has finished.

    Returns
    -------
    pandas.DataFrame
        The columns `split`, `path`, `decision`, `label`, `class`, `kind` and `time`, as `decide`
        reads them. Each image has the split and the path that its source gives it now.

    Raises
    ------
    TypicaError
        If there is no such store, or its record of decisions is damaged.

    Examples
    --------
    >>> list(api.open_decisions("out").columns)
    ['split', 'path', 'decision', 'label', 'class', 'kind', 'time']
    """
    return as_frame(_in_force(DecidedCollection(Store.open(os.fspath(store)).latest())))


def _in_force(collection: DecidedCollection) -> dict[str, np.ndarray]:
    return {name: np.array(cells, TEXT) for name, cells in list_decisions(collection).items()}


@takes(UpdateOptions)
def update(options: UpdateOptions) -> RunSummary:
    """Bring a store's results up to date with its decisions, without reading the source.

    {parameters}

    Returns
    -------
    RunSummary

    Raises
    ------
    TypicaError
        If the store is not whole, or the decisions leave no training image.

    Examples
    --------
    >>> api.update("out").extracted
    0
    """
    start = perf_counter()
    Store.open(options.store).latest()
    require_writable(options.store)
    with local_services(options.scheduler, "cpu", options.workers):
        from ..flows.describe import update as flow
        from ..flows.runtime.launch import launch

        summary = launch(flow, options)
    return replace(summary, seconds=perf_counter() - start)
