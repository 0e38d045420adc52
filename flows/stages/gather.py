"""From packs in any order to splits in order of class."""

import numpy as np
import pandas as pd

from ...analysis.diff import digest_bytes
from ...storage.store.arrays import Group
from ...storage.store.commits import TRAIN, Commit, Part, Split, chunk_rows_for
from ...storage.store.root import Store
from ...tasks.extraction import gather
from ..runtime.fanout import fan_out
from ..runtime.progress import stage
from .diff import Diff


@stage("Gather")
def gather_splits(store: Store, run: Group, state: Diff) -> Commit:
    """Return the draft of a commit, whose splits have their images and features."""
    described = state.described()
    classes, width = state.classes(described), store.identity.width
    tables = {str(name): rows for name, rows in described.groupby("split", observed=True)}
    tables |= state.carried
    splits: dict[str, Split] = {}
    for name in sorted(tables, key=lambda name: (name != TRAIN, name)):
        carried = state.previous and name in state.carried and state.previous.splits[name]
        source = carried.source if carried else state.source
        splits[name] = write_split(run, name, tables[name], classes, width, source)
    parts = [Part(split, rows) for split in splits.values() for rows in split.blocks(8)]
    list(fan_out("Gather", gather, parts, store))
    packs = sorted({pack for table in tables.values() for pack in table["pack"].unique()})
    return Commit(store.url, tuple(classes), splits, run.child("model").make(), packs=packs)


_TEXT_ROWS = 1 << 16


def write_split(
    run: Group, name: str, table: pd.DataFrame, classes: list[str], width: int, source: str
) -> Split:
    """Write who each image is, sorted by class, and declare `features` for `gather` to fill."""
    index = pd.Index(classes, dtype="str").get_indexer(pd.Index(table["label"])).astype(np.int32)
    places = np.where(index < 0, len(classes), index)
    order = np.argsort(places, kind="stable")
    bounds = np.searchsorted(places[order], np.arange(len(classes) + 1)).tolist()
    group, chunk_rows = run.child(name).make(), chunk_rows_for(width)
    split = Split(name, group, len(table), width, tuple(bounds), chunk_rows, source)
    for column in ("path", "label", "pack"):
        split.add(column, str)
        for start in range(0, len(table), _TEXT_ROWS):
            texts = table[column].take(order[start : start + _TEXT_ROWS])
            group.write(column, start, texts.to_numpy(object))
    numbers = {"class_index": index, "stamp": table["stamp"], "row": table["row"].astype(np.int32)}
    for column, values in numbers.items():
        group.put(column, np.asarray(values)[order], ["image"], chunk_rows)
    group.put("digest", digest_bytes(table)[order], ["image", "byte"], chunk_rows)
    split.add("features", np.float32, feature=width)
    return split
