"""A look at a collection before any work is spent on it."""

import os

from ..analysis.check import Check, class_problems, spread_sample, unreadable
from ..analysis.diff import list_as_before, pending
from ..flows.options import Location
from ..storage.store.commits import TRAIN
from ..storage.store.root import Store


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
