"""Labelling new images, and choosing the images that are worth labelling or training on."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import monotonic
from typing import TYPE_CHECKING

import numpy as np
from rich.console import Console
from rich.progress import Progress

from ..analysis.labelling import Placement, label_split
from ..analysis.search import suggest_names
from ..analysis.selection import select_images
from ..errors import TypicaError
from ..flows.parameters import Location
from ..methods.labelling.placement import ACCURACY, LABELLED, STATUSES
from ..phrases import counted
from ..storage.decisions.collection import DecidedCollection
from ..storage.decisions.record import RELABEL
from ..storage.export import as_frame, write_table
from ..storage.files import require_not_input, require_suffix
from ..storage.store.commits import TRAIN, Commit
from ..storage.store.root import Store
from ..storage.store.schema import TEXT
from ..wordnet import readable

if TYPE_CHECKING:
    import pandas as pd

#: The proposed classes, or the chosen images, that a command prints.
_SHOWN = 20
#: The seconds after which a progress bar appears.
_PATIENCE = 2


@dataclass(frozen=True)
class Proposal:
    """A group of new images that may be a class.

    Attributes
    ----------
    group : str
        Its name in the table's column `group`.
    images : int
        The number of its members.
    nearest : str
        The known class that most of them would otherwise be given.
    example : str
        The path of the member that is most surely new.
    suggested_name : str
        What it seems to show. It is empty unless the store has been prepared for `search`.
    """

    group: str
    images: int
    nearest: str
    example: str
    suggested_name: str


@dataclass(frozen=True)
class Labelling:
    """What `label` made of a split.

    Attributes
    ----------
    split : str
    labelled, unsure, new : int
        The number of images with each status.
    expected_accuracy : float
        The share of the labelled images that should be right. It is NaN if there are none.
    groups : list of Proposal
        The proposed classes, the largest first.
    up_to_date : bool
        Whether the results have taken in all the decisions. If not, `update` does that.
    output : str or None
        The file that holds the table, if one was written.
    table : pandas.DataFrame
        A row for each image, with the columns that `label` describes.
    """

    split: str
    labelled: int
    unsure: int
    new: int
    expected_accuracy: float
    groups: list[Proposal]
    up_to_date: bool
    output: str | None
    table: "pd.DataFrame" = field(repr=False, compare=False)

    def lines(self) -> list[str]:
        """The summary as the command prints it."""
        images = counted(self.labelled + self.unsure + self.new, "image")
        right = f" (about {self.expected_accuracy:.1%} right)" if self.labelled else ""
        lines = [
            f"{images} of {self.split}: {self.labelled:,} labelled{right}, "
            f"{self.unsure:,} unsure, {self.new:,} new."
        ]
        if self.unsure and not self.labelled:
            lines.append("No label is sure enough: lower --accuracy, or add training images.")
        if self.groups:
            lines.append(f"{counted(len(self.groups), 'class is', 'classes are')} proposed:")
        for each in self.groups[:_SHOWN]:
            name = f", perhaps {each.suggested_name}" if each.suggested_name else ""
            lines.append(
                f"  {each.group}: {counted(each.images, 'image')}{name}, nearest to "
                f"{readable(each.nearest)}, such as {each.example}"
            )
        if len(self.groups) > _SHOWN:
            lines.append(f"  and {len(self.groups) - _SHOWN:,} more, which --json lists")
        if not self.up_to_date:
            lines.append("Some decisions are not applied yet: `typica update` learns from them.")
        if not self.output:
            return [*lines, "-o lists the images."]
        decides = (self.table["decision"] == RELABEL).any()
        accept = " `typica decide --from` accepts its labels." if decides else ""
        return [*lines, f"Wrote the table to {self.output}.{accept}"]


def label(
    store: Location, output: Location | None = None, *, split: str, accuracy: float = ACCURACY
) -> Labelling:
    """Label a split's images where that is safe, and group those that are of no known class.

    The split's own labels play no part, and the store is not changed. In the table, `status` is
    "labelled", "unsure" or "new", `confidence` is the chance that `predicted` is right, `runner_up`
    is the next likeliest class, and `group` names a proposed class, which may have a
    `suggested_name`. `novelty` is the chance of a new class. With `split`, `decision` and
    `new_label`, `decide` reads the table as it is, and accepts the labelled rows.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that a run has finished.
    output : str or path-like, optional
        A .csv or .parquet file for the table.
    split : str
        The split to label. Of "train", only the images without a label are taken.
    accuracy : float, default=0.97
        The share of the labelled images that should be right. An image of a new class that gets a
        label counts as wrong.

    Returns
    -------
    Labelling

    Raises
    ------
    TypicaError
        If there is no such split, the store has no classes, or `output` cannot be written.

    Examples
    --------
    >>> table = api.label("out", split="val").table
    >>> list(table.columns[:6])
    ['path', 'status', 'predicted', 'confidence', 'runner_up', 'group']
    """
    commit = Store.open(os.fspath(store)).latest()
    output, collection = _checked(output, commit), DecidedCollection(commit)
    found = label_split(commit, split, accuracy, collection.outcome.dropped)
    suggested = suggest_names(commit, [group.positions for group in found.groups], count=1)
    names = ["".join(best) for best in suggested]
    columns = _label_columns(collection, split, found, names)
    if output:
        write_table(output, [columns])
    groups = []
    for group, name in zip(found.groups, names, strict=True):
        example = str(columns["path"][found.positions.searchsorted(group.positions[0])])
        groups.append(Proposal(group.name, len(group.positions), group.nearest, example, name))
    labelled, unsure, new = np.bincount(found.status, minlength=len(STATUSES)).tolist()
    counts = labelled, unsure, new, found.expected_accuracy
    return Labelling(split, *counts, groups, not collection.pending, output, as_frame(columns))


def _label_columns(
    collection: DecidedCollection, split: str, found: Placement, suggested: list[str]
) -> dict[str, np.ndarray]:
    def named(names: Sequence[str], places: np.ndarray) -> np.ndarray:
        return np.array([*names, ""], TEXT)[places]

    classes = collection.commit.classes
    present = ["" if dropped else name for name, dropped in map(collection.present, classes)]
    # Accepting the table must replace no label, whether the source or the owner gave it.
    accepted = (found.status == LABELLED) & (collection.labels(found.positions) == "")
    accepted &= named(present, found.predicted) != ""
    return {
        "path": collection.read("path", found.positions),
        "status": named(STATUSES, found.status),
        "predicted": named(classes, found.predicted),
        "confidence": found.confidence,
        "runner_up": named(classes, found.runner_up),
        "group": named([group.name for group in found.groups], found.group),
        "suggested_name": named(suggested, found.group),
        "novelty": found.novelty,
        "split": np.full(len(accepted), split, TEXT),
        "decision": named([RELABEL], np.where(accepted, 0, -1)),
        "new_label": named(present, np.where(accepted, found.predicted, -1)),
    }


@dataclass(frozen=True)
class Selection:
    """The images that `select` chose.

    Attributes
    ----------
    split : str
    selected : int
        How many it chose. It is less than was asked for only if there are no more candidates.
    candidates : int
        The number of images that it chose among.
    by_class : bool
        Whether the count was shared among the classes.
    skipped : dict of str to int
        The number of the split's other images, by reason.
    output : str or None
        The file that holds the table, if one was written.
    table : pandas.DataFrame
        The `path`, `label` and `split` of each image, in order of choice.
    """

    split: str
    selected: int
    candidates: int
    by_class: bool
    skipped: dict[str, int]
    output: str | None
    table: "pd.DataFrame" = field(repr=False, compare=False)

    def lines(self) -> list[str]:
        """The summary as the command prints it."""
        how = ", by class" if self.by_class else ""
        among = counted(self.candidates, "candidate")
        lines = [f"Chose {self.selected:,} of {among} in {self.split}{how}."]
        if self.skipped:
            reasons = ", ".join(f"{reason} {count:,}" for reason, count in self.skipped.items())
            lines.append(f"Skipped: {reasons}.")
        return [*lines, f"Wrote the table to {self.output}." if self.output else "-o lists them."]


def select(
    store: Location, output: Location | None = None, *, count: int, split: str = TRAIN
) -> Selection:
    """Choose the images that best cover a split, to label them or to train on them.

    If at least half of the split is labelled, each class gets an equal share of `count`, as far as
    its size allows. Otherwise the choice is among the unlabelled images, and favours those of new
    classes. Dropped images, copies, images with a defect and doubted labels are skipped.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that a run has finished.
    output : str or path-like, optional
        A .csv or .parquet file for the table.
    count : int
        How many images to choose. If there are fewer candidates, all are chosen.
    split : str, default="train"
        The split to choose from.

    Returns
    -------
    Selection

    Raises
    ------
    TypicaError
        If there is no such split or no candidate, `count` is under 1, or `output` cannot be
        written.

    Examples
    --------
    >>> len(api.select("out", count=6).table)
    6
    """
    if count < 1:
        raise TypicaError(f"Cannot choose {count} images: ask for one or more.")
    commit = Store.open(os.fspath(store)).latest()
    count = min(count, commit.split(split).rows)
    output, collection = _checked(output, commit), DecidedCollection(commit)
    with _progress(count) as advance:
        chosen = select_images(collection, split, count, advance)
    positions = chosen.positions
    columns = {
        "path": collection.read("path", positions),
        "label": collection.labels(positions),
        "split": np.full(len(positions), split, TEXT),
    }
    if output:
        write_table(output, [columns])
    figures = len(positions), chosen.candidates, chosen.by_class, chosen.skipped
    return Selection(split, *figures, output, as_frame(columns))


def _checked(output: Location | None, commit: Commit) -> str | None:
    if output := os.fspath(output) if output else None:
        require_suffix(output, ".csv", ".parquet")
        require_not_input(output, commit)
    return output


@contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar, which appears only once the work has taken a while."""
    bars, due = Progress(console=Console(stderr=True), redirect_stdout=False), monotonic()
    bar = bars.add_task("Choosing", total=total)

    def advance(count: int) -> None:
        bars.advance(bar, count)
        if monotonic() > due + _PATIENCE and not bars.finished:
            bars.start()

    try:
        yield advance
    finally:
        if bars.live.is_started:
            bars.stop()
