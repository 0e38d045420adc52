"""What can be said against a listing in seconds, with no model."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import median_low

import numpy as np
import pandas as pd

from ..errors import Failure
from ..phrases import counted, failure_lines, ignored_lines, listed
from ..storage.sources.reading import read_items
from ..storage.store.commits import TRAIN
from ..vision.decoding import UnreadableImageError, decode

_FEW_IMAGES = 5


def spread_sample(items: pd.DataFrame, count: int) -> pd.DataFrame:
    """Evenly spaced rows; or the first ones, where skipping ahead would mean decompressing."""
    if len(items) <= count or (items["sequence"] >= 0).any():
        return items[:count]
    return items.take(np.linspace(0, len(items), count, endpoint=False).astype(int))


def unreadable(items: pd.DataFrame, images: bool, with_split: bool) -> list[Failure]:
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


def class_problems(counts: dict[str, dict[str, int]]) -> list[str]:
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


_SHOWN = 10


@dataclass(frozen=True)
class Check:
    source: str
    #: "images" or "features".
    kind: str
    images: int
    #: The number of classes in `train`.
    classes: int
    #: Images in each split, and in each class of each split. The unlabelled are under "".
    splits: dict[str, int]
    counts: dict[str, dict[str, int]]
    #: The groups of each class, if the folders are a group/class tree.
    groups: dict[str, list[str]] | None
    ignored: dict[str, int]
    #: Images that were opened to see whether they can be read.
    sampled: int
    failed: int
    failures: list[Failure]
    notes: list[str]
    problems: list[str]
    #: Images that a run would read. Those that only moved are read, but not extracted again.
    to_read: int
    unchanged: int

    def lines(self) -> list[str]:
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


def _classes(counts: dict[str, int]) -> str:
    sizes = [count for name, count in counts.items() if name]
    if not sizes:
        return "unlabelled"
    span = f"{min(sizes):,} to {max(sizes):,} (median {median_low(sizes):,})"
    each = f"{sizes[0]:,} each" if min(sizes) == max(sizes) else span
    rest = f"; {counts['']:,} unlabelled" if "" in counts else ""
    return f"{counted(len(sizes), 'class', 'classes')} of {each}{rest}"
