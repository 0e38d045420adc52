"""A look at a collection before any work is spent on it: its classes, counts and problems."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import median_low

import numpy as np
import pandas as pd

from ..errors import Failure
from ..phrases import counted, failure_lines, ignored_lines, listed
from ..storage.sources.reading import read_items
from ..storage.store.commits import TRAIN
from ..storage.store.root import Store
from ..vision.decoding import UnreadableImageError, decode
from .diff import list_as_before, pending

_SHOWN = 10
_FEW_IMAGES = 5


@dataclass(frozen=True)
class Check:
    """How typica understands a source, and what is wrong with it.

    Attributes
    ----------
    source : str
        The source, as it was given.
    kind : {"images", "features"}
        What its rows hold.
    images, classes : int
        The images in all splits, and the classes of `train`.
    splits : dict of str to int
        The images in each split.
    counts : dict of str to dict
        The images in each class of each split. Those without a label are under "".
    groups : dict of str to list, or None
        The groups of each class, if the folders are a group/class tree.
    ignored : dict of str to int
        The number of other files, by the reason why they were passed over.
    sampled : int
        The images that were opened to see whether they can be read.
    failed : int
        The length of `failures`.
    failures : list of Failure
        The files that were found to be unusable, each with the reason.
    notes : list of str
        Sentences on how the source was read.
    problems : list of str
        Sentences on classes that are tiny, spelt alike or missing from `train`.
    to_read, unchanged : int
        The images that a run would read, and those that it would not. An image that has only moved,
        or that an older version did not measure, is read but does not go through the model again.
    """

    source: str
    kind: str
    images: int
    classes: int
    splits: dict[str, int]
    counts: dict[str, dict[str, int]]
    groups: dict[str, list[str]] | None
    ignored: dict[str, int]
    sampled: int
    failed: int
    failures: list[Failure]
    notes: list[str]
    problems: list[str]
    to_read: int
    unchanged: int

    def lines(self) -> list[str]:
        """The findings as the command prints them."""
        what = "images" if self.kind == "images" else "rows of features"
        lines = [f"{self.images:,} {what} in {self.source}"]
        width = max(map(len, self.splits))
        lines += [
            f"  {split:<{width}} {count:>9,}  {_classes(self.counts[split])}"
            for split, count in self.splits.items()
        ]
        if sizes := [f"{name} ({n:,})" for name, n in self.counts.get(TRAIN, {}).items() if name]:
            lines.append(f"Classes: {listed(sizes, _SHOWN, str)}")
        return [
            *lines,
            *ignored_lines(self.ignored),
            *self.notes,
            *self.problems,
            f"Opened {self.sampled:,} of {self.images:,}. Unreadable: {self.failed:,}.",
            *failure_lines(self.failures, _SHOWN),
            f"A run would read {self.to_read:,} and reuse {self.unchanged:,} unread.",
        ]


def check_source(
    source: str, store: str | None, split: str | None, labels: str | None, sample: int
) -> Check:
    """List a source as a run into `store` would, and open a `sample` of what that would read."""
    found = Store.find(store) if store else None
    previous = found.newest() if found else None
    exclude = [store] if store else []
    listing = list_as_before(source, previous, split=split, labels=labels, exclude=exclude)
    items = listing.items
    counts = {
        str(name): {str(c): int(n) for c, n in rows["label"].value_counts(sort=False).items() if n}
        for name, rows in items.groupby("split", observed=True)
    }
    to_read = pending(items, found, previous)
    opened = _spread_sample(to_read, sample)
    failures = listing.failures + _unreadable(opened, listing.kind == "images", len(counts) > 1)
    return Check(
        source=source,
        kind=listing.kind,
        images=len(items),
        classes=len(counts.get(TRAIN, {}).keys() - {""}),
        splits={name: sum(classes.values()) for name, classes in counts.items()},
        counts=counts,
        groups=listing.groups,
        ignored=listing.ignored,
        sampled=len(opened),
        failed=len(failures),
        failures=sorted(failures, key=lambda failure: failure.path),
        notes=listing.notes,
        problems=_class_problems(counts),
        to_read=len(to_read),
        unchanged=len(items) - len(to_read),
    )


def _spread_sample(items: pd.DataFrame, count: int) -> pd.DataFrame:
    """Evenly spaced rows; or the first ones, where skipping ahead would mean decompressing."""
    if len(items) <= count or (items["sequence"] >= 0).any():
        return items[:count]
    return items.take(np.linspace(0, len(items), count, endpoint=False).astype(int))


def _unreadable(items: pd.DataFrame, images: bool, with_split: bool) -> list[Failure]:
    """Read the items, decode them if they are images, and return those that fail."""
    failures = []
    for split, path, content in zip(items["split"], items["path"], read_items(items), strict=True):
        reason = content.reason if isinstance(content, Failure) else ""
        if images and not isinstance(content, Failure):
            try:
                decode(content, at_least=1)
            except UnreadableImageError as error:
                reason = str(error)
        if reason:
            failures.append(Failure(f"{split}/{path}" if with_split else path, reason))
    return failures


def _class_problems(counts: dict[str, dict[str, int]]) -> list[str]:
    """`counts` holds the images of each class in each split, the unlabelled under ""."""
    names = sorted({name for split in counts.values() for name in split} - {""})
    spellings = defaultdict(list)
    for name in names:
        spellings["".join(name.casefold().replace("_", " ").split())].append(name)
    problems = [
        f"These may be one class, but count as several: {listed(same)}."
        for same in spellings.values()
        if len(same) > 1
    ][:5]
    if TRAIN not in counts:
        return [*problems, "There is no `train` split, so the store must have one already."]
    train = {name: count for name, count in counts[TRAIN].items() if name}
    if not train:
        return [*problems, "`train` has no labels: give --labels, or sort it into class folders."]
    if len(train) == 1:
        problems.append("`train` has one class, so no label can look wrong.")
    if few := [name for name, count in train.items() if count < _FEW_IMAGES]:
        problems.append(
            f"Classes with under {_FEW_IMAGES} training images, whose prototypes say little: "
            f"{len(few):,} ({listed(few)})."
        )
    if new := [name for name in names if name not in train]:
        problems.append(
            f"Classes that `train` lacks, to be described by their predicted class: "
            f"{len(new):,} ({listed(new)})."
        )
    return problems


def _classes(counts: dict[str, int]) -> str:
    sizes = [count for name, count in counts.items() if name]
    if not sizes:
        return "unlabelled"
    span = f"{min(sizes):,} to {max(sizes):,} (median {median_low(sizes):,})"
    each = f"{sizes[0]:,} each" if min(sizes) == max(sizes) else span
    rest = f"; {counts['']:,} unlabelled" if "" in counts else ""
    return f"{counted(len(sizes), 'class', 'classes')} of {each}{rest}"
