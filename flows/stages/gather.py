"""The stage that gathers images from packs, in any order, into splits that are sorted by class."""

import numpy as np
import pandas as pd

from ...analysis.diff import digest_bytes
from ...storage.decisions.applied import SOURCE_COLUMNS, write_applied
from ...storage.store.arrays import Group
from ...storage.store.commits import Commit, Part, Split, chunk_rows_for
from ...storage.store.root import Store
from ...storage.store.schema import COLUMNS
from ...tasks.extraction import gather
from ..runtime.fanout import fan_out
from ..runtime.progress import stage
from .decisions import Decided

# Text is written in blocks of this many rows, because Python's strings take much memory.
_TEXT_ROWS = 1 << 16


@stage("Gather")
def gather_splits(store: Store, run: Group, decided: Decided, unmeasured: frozenset[str]) -> Commit:
    """Write every split's images, with their features, sizes and measures of quality.

    Parameters
    ----------
    store : Store
        The store, whose packs hold the features.
    run : Group
        The run's folder, which gets a group for each split.
    decided : Decided
        The collection after extraction, as its owner has decided.
    unmeasured : frozenset of str
        The packs that lack their images' sizes and quality.

    Returns
    -------
    Commit
        A draft, whose splits have the schema's gathered columns and whose model has no results yet.
    """
    classes, width, sources = decided.classes, store.identity.width, decided.sources
    splits = {
        name: write_split(run, name, table, classes, width, sources[name])
        for name, table in decided.tables.items()
    }
    parts = [Part(split, rows) for split in splits.values() for rows in split.blocks(8)]
    list(fan_out("Gather", gather, parts, store, unmeasured))
    tables = [*decided.tables.values(), decided.changed]
    draft = Commit(
        store.url,
        tuple(classes),
        splits,
        run.child("model").make(),
        packs=sorted({pack for table in tables for pack in table["pack"].unique()}),
        batches=decided.batches,
        emptied={name: source for name, source in sources.items() if name not in splits},
    )
    if decided.batches:
        _remember(draft, decided)
    return draft


def _remember(draft: Commit, decided: Decided) -> None:
    """Store what the source says of the images that decisions changed, and what was dismissed."""
    tables = decided.tables.values()
    rows = pd.concat(t[["dismissed"]].take(_by_class(t, decided.classes)[1]) for t in tables)
    positions = rows.index.get_indexer(decided.changed.index)
    dropped = positions < 0
    positions[dropped] = draft.images + np.arange(dropped.sum())
    changed = decided.changed.take(np.argsort(positions))
    columns = {"position": np.sort(positions).astype(np.int64), "digest": digest_bytes(changed)}
    for name in SOURCE_COLUMNS:
        if name not in columns:
            columns[name] = np.array(changed[name].tolist(), COLUMNS[name].dtype)
    write_applied(draft, columns, rows["dismissed"].to_numpy(), decided.kept_classes)


def _by_class(table: pd.DataFrame, classes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's class or -1, and the order that sorts the rows by class with the -1s last."""
    index = pd.Index(classes, dtype="str").get_indexer(pd.Index(table["label"]))
    return index, np.argsort(np.where(index < 0, len(classes), index), kind="stable")


def write_split(
    run: Group, name: str, table: pd.DataFrame, classes: list[str], width: int, source: str
) -> Split:
    """Write the columns that identify each image, and declare `features` for `gather` to fill.

    Parameters
    ----------
    run : Group
        The run's folder.
    name : str
        The split's name.
    table : DataFrame
        A row for each image, with its path, label, stamp, digest, pack and row in the pack.
    classes : list of str
        The commit's classes, by which the rows are sorted.
    width : int
        The number of features of an image.
    source : str
        The URL that the images were read from.
    """
    table = table.assign(split=name)
    index, order = _by_class(table, classes)
    bounds = [0, *np.bincount(index[index >= 0], minlength=len(classes)).cumsum().tolist()]
    group = run.child(name).make()
    split = Split(name, group, len(table), width, tuple(bounds), chunk_rows_for(width), source)
    for column in COLUMNS.values():
        if column.gathered:
            split.declare(column.name)
    for column in ("path", "label", "pack", "split"):
        for start in range(0, len(table), _TEXT_ROWS):
            texts = table[column].take(order[start : start + _TEXT_ROWS])
            group.write(column, start, texts.to_numpy(object))
    Part(split, slice(0, split.rows)).write(
        class_index=index[order],
        stamp=table["stamp"].to_numpy()[order],
        row=table["row"].to_numpy()[order],
        digest=digest_bytes(table)[order],
    )
    return split
