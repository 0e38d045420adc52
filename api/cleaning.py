"""Writing a collection as its owner has decided, with or without the safe automatic changes."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from time import monotonic
from typing import Literal

import numpy as np
import pandas as pd

from ..analysis.cleaning import AutomaticCleaning
from ..errors import TypicaError
from ..flows.parameters import Location, optional_location
from ..phrases import counted
from ..storage.cleaned.folders import write_folders
from ..storage.cleaned.output import decided_images, is_table, require_free, write_label_table
from ..storage.decisions.collection import DecidedCollection
from ..storage.originals import Originals
from ..storage.store.root import Store
from ..wordnet import titled

#: The confidence from which `auto` corrects a wrong label.
CONFIDENCE = 0.9

_QUIET_SECONDS = 2


@dataclass(frozen=True, slots=True)
class Change:
    """One way in which a cleaned collection differs from its source.

    Attributes
    ----------
    split, path, label : str
        The image and its label, as the source has them.
    change : {"drop", "relabel"}
    new_label : str
        For "relabel", the image's label in the cleaned collection.
    reason : str
        "decision" if it was yours, and otherwise the kind of finding: "duplicate", "leak", "blank"
        or "wrong_label".
    copy_of : str
        For a copy that is dropped, the split and the path of the one that stays.
    """

    split: str
    path: str
    label: str
    change: Literal["drop", "relabel"]
    new_label: str
    reason: str
    copy_of: str

    def line(self) -> str:
        """The change as the command prints it."""
        why = f"{self.reason} of {self.copy_of}" if self.copy_of else self.reason
        labels = f": {titled(self.label) or 'no label'} -> {titled(self.new_label)}"
        return f"{self.change:<7}  {self.split}/{self.path}{labels * bool(self.new_label)}  ({why})"


@dataclass(frozen=True)
class Cleaning:
    """What `clean` wrote, or would write.

    Attributes
    ----------
    output : str or None
        The folder or table that was written. It is None after a dry run.
    images : int
        The number of images in the cleaned collection.
    splits : dict of str to int
        The same for each split.
    dropped, relabelled : int
        The number of images that it leaves out, and that it gives another label.
    confidence : float or None
        The confidence from which wrong labels were corrected, or None without `auto`.
    changes : list of Change
        Every image that is dropped or relabelled.
    notes : list of str
        What else you should know, such as classes that needed other names as folders.
    """

    output: str | None
    images: int
    splits: dict[str, int]
    dropped: int
    relabelled: int
    confidence: float | None
    changes: list[Change]
    notes: list[str]

    def lines(self) -> list[str]:
        """The changes and their summary, as the command prints them."""
        lines = [change.line() for change in self.changes]
        for change, title in {"drop": "Dropped", "relabel": "Relabelled"}.items():
            reasons = Counter(each.reason for each in self.changes if each.change == change)
            detail = ", ".join(f"{reason} {count:,}" for reason, count in reasons.most_common())
            lines.append(f"{title}: {reasons.total():,}" + (f" ({detail})." if detail else "."))
        if self.confidence is not None:
            lines.append(f"Wrong labels are corrected from a confidence of {self.confidence:g}.")
        sizes = ", ".join(f"{name} {count:,}" for name, count in self.splits.items())
        images = f"{counted(self.images, 'image')} ({sizes})"
        ending = f"Wrote {images} to {self.output}."
        return [*lines, *self.notes, ending if self.output else f"Would write {images}."]


def clean(
    store: Location,
    output: Location | None = None,
    *,
    auto: bool = False,
    confidence: float | None = None,
    link: bool = False,
    dry_run: bool = False,
    source: Location | None = None,
) -> Cleaning:
    """Write the collection as decided, as class folders or as a label table.

    All recorded decisions count, whether a run has applied them or not. Neither the store nor the
    source is changed, and no file is ever replaced.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that a run has finished.
    output : str or path-like, optional
        A new or empty folder, which gets the images as `split/class/file`. Or a new .csv or
        .parquet file, which gets a table that the option `labels` of `run` reads back. Only a dry
        run does without it.
    auto : bool, default=False
        Also drop confirmed copies, leaks and blank images, and correct clearly wrong labels.
    confidence : float, optional
        With `auto`, how sure the likelier class must be for a label to be corrected. The default
        is 0.9.
    link : bool, default=False
        Fill the folder with symbolic links to the source's files, and not with copies.
    dry_run : bool, default=False
        Only list the changes.
    source : str or path-like, optional
        Where the images are now, if not where the last run found them.

    Returns
    -------
    Cleaning

    Raises
    ------
    TypicaError
        If `output` is taken or cannot be written, or an image that is needed has gone or changed.

    Examples
    --------
    >>> api.clean("out", auto=True, dry_run=True).splits["val"]
    12
    """
    output = os.fspath(output) if output else ""
    _check_options(output, auto, confidence, link, dry_run)
    collection = DecidedCollection(Store.open(os.fspath(store)).latest())
    commit, originals = collection.commit, Originals(collection, optional_location(source))
    if output:
        require_free(output, commit, originals.urls.values())
    images, notes = decided_images(collection), []
    if auto:
        confidence = CONFIDENCE if confidence is None else confidence
        cleaning = AutomaticCleaning(collection, images, originals, _progress)
        cleaning.drop_blanks()
        cleaning.relabel(confidence)
        cleaning.drop_copies()
        images, notes = cleaning.images, cleaning.notes + cleaning.left_for_review()
    kept, changes = images[~images["dropped"]], _changes(images)
    if kept.empty:
        raise TypicaError(f"The decisions in {store} drop every image: undo some first.")
    if is_table(output) and not dry_run:
        notes += write_label_table(kept, commit, output)
    elif not dry_run:
        stamps = collection.read("stamp", np.arange(collection.size))
        with _progress("Writing", len(kept)) as advance:
            notes += write_folders(kept, stamps, originals, output, link, advance)
        if unknown := originals.count_unknown(images):
            notes.append(
                f"Left out, as the last run could not read them or they are new: {unknown:,}."
            )
    splits = {str(name): int(n) for name, n in kept["split"].value_counts(sort=False).items()}
    dropped = len(images) - len(kept)
    written = None if dry_run else output
    return Cleaning(
        written, len(kept), splits, dropped, len(changes) - dropped, confidence, changes, notes
    )


def _check_options(
    output: str, auto: bool, confidence: float | None, link: bool, dry_run: bool
) -> None:
    if not (output or dry_run):
        raise TypicaError("Name a folder or a .csv file to write with -o, or add --dry-run.")
    if link and is_table(output):
        raise TypicaError(f"--link is for a folder, and {output} is a table: leave one out.")
    if confidence is not None and not auto:
        raise TypicaError("--confidence is for automatic changes: add --auto.")
    if confidence is not None and not 0.5 <= confidence <= 1:
        raise TypicaError(f"The confidence is {confidence}: give a number from 0.5 to 1.")


def _changes(images: pd.DataFrame) -> list[Change]:
    differs = images["dropped"] | (images["label"] != images["source_label"])
    rows = images[differs].sort_values(["dropped", "reason", "source_split", "path"])
    keepers = images.reindex(rows["keeper"])
    columns = (
        *(rows[name] for name in ("source_split", "path", "source_label")),
        rows["dropped"].map({True: "drop", False: "relabel"}),
        rows["label"].mask(rows["dropped"], ""),
        rows["reason"].replace("", "decision"),
        (keepers["source_split"] + "/" + keepers["path"]).fillna(""),
    )
    return list(map(Change, *(column.tolist() for column in columns)))


@contextmanager
def _progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar, which appears only once the work has taken a while."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    bars = Progress(*columns, console=Console(stderr=True), redirect_stdout=False)
    bar, due = bars.add_task(title, total=total), monotonic() + _QUIET_SECONDS
    with ExitStack() as stack:

        def advance(count: int) -> None:
            bars.advance(bar, count)
            if not bars.live.is_started and monotonic() > due:
                stack.enter_context(bars)

        yield advance
