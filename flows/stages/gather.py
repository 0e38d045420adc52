"""The stage that gathers images from packs, in any order, into splits that are sorted by class."""

import numpy as np
import pandas as pd

from ...analysis.diff import digest_bytes
from ...storage.store.arrays import Group
from ...storage.store.commits import TRAIN, Commit, Part, Split, chunk_rows_for
from ...storage.store.root import Store
from ...storage.store.schema import COLUMNS
from ...tasks.extraction import gather
from ..runtime.fanout import fan_out
from ..runtime.progress import stage
from .diff import Diff

# Text is written in blocks of this many rows, because Python's strings take much memory.
_TEXT_ROWS = 1 << 16


@stage("Gather")
def gather_splits(store: Store, run: Group, state: Diff) -> Commit:
    """Write every split's images, with their features, sizes and measures of quality.

    Parameters
    ----------
    store : Store
        The store, whose packs hold the features.
    run : Group
        The run's folder, which gets a group for each split.
    state : Diff
        The collection after extraction, with the splits that are kept from the last commit.

    Returns
    -------
    Commit
        A draft, whose splits have the schema's gathered columns and whose model is still empty.
    """
    described = state.described()
    classes, width = state.classes(described), store.identity.width
    tables = {str(name): rows for name, rows in described.groupby("split", observed=True)}
    tables |= state.carried
    splits: dict[str, Split] = {}
    for name in sorted(tables, key=lambda name: (name != TRAIN, name)):
        source = state.source
        if state.previous and name in state.carried:
            source = state.previous.splits[name].source
        splits[name] = write_split(run, name, tables[name], classes, width, source)
    parts = [Part(split, rows) for split in splits.values() for rows in split.blocks(8)]
    list(fan_out("Gather", gather, parts, store, state.unmeasured))
    packs = sorted({pack for table in tables.values() for pack in table["pack"].unique()})
    return Commit(store.url, tuple(classes), splits, run.child("model").make(), packs=packs)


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
    index = pd.Index(classes, dtype="str").get_indexer(pd.Index(table["label"]))
    places = np.where(index < 0, len(classes), index)
    order = np.argsort(places, kind="stable")
    bounds = np.searchsorted(places[order], np.arange(len(classes) + 1)).tolist()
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
