"""Lays a table of images out as splits, and gathers their features from the packs."""

import numpy as np
import pandas as pd

from ..storage.arrays import Group
from ..storage.commits import Split, chunk_rows_for
from ..storage.store import Store
from .parts import Part
from .recalling import digest_bytes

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


def gather(part: Part, store: Store) -> None:
    """Copy a part's features out of the packs, so that later stages read a class in one go."""
    part.write(features=store.packs.features(part.read("pack"), part.read("row"), part.split.width))
