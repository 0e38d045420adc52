"""Listing a source with the split name and the label tables that its store remembers."""

from collections.abc import Sequence

from ..storage.commits import Commit
from ..storage.sources.listing import Listing, list_collection
from ..storage.sources.spreading import Spread, here
from ..storage.urls import absolute


def list_as_before(
    source: str,
    previous: Commit | None,
    *,
    split: str | None,
    labels: str | None,
    clear_labels: bool = False,
    exclude: Sequence[str] = (),
    spread: Spread = here,
) -> Listing:
    """List `source`. A `split` or `labels` that is None stays as `previous` has it."""
    url, names, tables = absolute(source), [], {}
    for name, stored in previous.splits.items() if previous else ():
        if stored.source == url:
            names.append(name)
        table = previous.settings.get("labels", {}).get(name) if previous else None
        if table and table.startswith(f"{stored.source}/"):  # It moves with its source.
            table = url + table.removeprefix(stored.source)
        tables[name] = None if clear_labels else table
    labels = absolute(labels) if labels else None
    return list_collection(
        source,
        split=split,
        labels=labels,
        names=names,
        tables=tables,
        exclude=exclude,
        spread=spread,
    )
