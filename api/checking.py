"""A look at a collection before any work is spent on it."""

import os
from dataclasses import dataclass
from statistics import median_low

from ..errors import Failure
from ..phrases import counted, failure_lines, ignored_lines, listed
from ..storage.commits import TRAIN
from ..storage.store import Store
from ..tasks.checking import class_problems, spread_sample, unreadable
from ..tasks.recalling import pending
from ..tasks.remembered import list_as_before
from .types import Location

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


def check(
    source: Location,
    *,
    store: Location | None = None,
    split: str | None = None,
    labels: Location | None = None,
    sample: int = 1000,
) -> Check:
    """Count a collection's classes and find its problems, with no model, server or cluster.

    Opens `sample` of the images that a run into `store` would read, and writes nothing there.
    """
    source, store = os.fspath(source), os.fspath(store) if store else None
    found = Store.find(store) if store else None
    previous = found.newest() if found else None
    listing = list_as_before(
        source,
        previous,
        split=split,
        labels=os.fspath(labels) if labels else None,
        exclude=[store] if store else [],
    )
    items = listing.items
    counts = {
        str(name): {str(c): int(n) for c, n in rows["label"].value_counts(sort=False).items() if n}
        for name, rows in items.groupby("split", observed=True)
    }
    to_read = pending(items, previous)
    opened = spread_sample(to_read, sample)
    failures = listing.failures + unreadable(opened, listing.kind == "images", len(counts) > 1)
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
        problems=class_problems(counts),
        to_read=len(to_read),
        unchanged=len(items) - len(to_read),
    )


def _classes(counts: dict[str, int]) -> str:
    sizes = [count for name, count in counts.items() if name]
    if not sizes:
        return "unlabelled"
    span = f"{min(sizes):,} to {max(sizes):,} (median {median_low(sizes):,})"
    each = f"{sizes[0]:,} each" if min(sizes) == max(sizes) else span
    rest = f"; {counts['']:,} unlabelled" if "" in counts else ""
    return f"{counted(len(sizes), 'class', 'classes')} of {each}{rest}"
