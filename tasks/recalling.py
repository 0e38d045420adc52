"""Which of a listing's images the store knows already, and where their features lie."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from ..storage.commits import Commit, Split

#: The 128-bit content digest, as two columns that pandas can join on.
DIGEST = ["high", "low"]


def digest_columns(digests: np.ndarray) -> dict[str, np.ndarray]:
    """From digests of shape (rows, 16)."""
    return dict(zip(DIGEST, np.ascontiguousarray(digests).view("<u8").T, strict=True))


def digest_bytes(table: pd.DataFrame) -> np.ndarray:
    return np.ascontiguousarray(table[DIGEST].to_numpy("<u8")).view(np.uint8)


def stored_table(split: Split) -> pd.DataFrame:
    """What a split remembers of each image: its name, label, content and place in a pack."""
    text = {
        column: pd.concat(
            pd.Series(split.read(column, slice(start, start + (1 << 17))).tolist(), dtype="str")
            for start in range(0, split.rows, 1 << 17)
        ).array
        for column in ("path", "label", "pack")
    }
    numbers = {column: split.read(column) for column in ("stamp", "row")}
    table = pd.DataFrame(text | numbers | digest_columns(split.read("digest")))
    return table.assign(split=split.name)


def recall(items: pd.DataFrame, stored: pd.DataFrame | None, live: Collection[str]) -> pd.DataFrame:
    """Add `high`, `low`, `pack` and `row` to a listing. `row` is -1 where the file must be read.

    An image is recalled if its path and stamp are those stored, and its pack is among `live`.
    `same` marks those whose label is also the stored one.
    """
    table = items.assign(high=np.uint64(0), low=np.uint64(0), pack="", row=np.int32(-1), same=False)
    if stored is None:
        return table
    stored = stored[stored["pack"].isin(list(live))]
    keys = ["split", "path", "stamp"]
    pairs = items[keys].assign(place=items.index).merge(stored, on=keys)
    places = pairs["place"].to_numpy()
    for column in (*DIGEST, "pack", "row"):
        table.loc[places, column] = pairs[column].array
    table.loc[places, "same"] = items["label"].astype("str")[places].array == pairs["label"].array
    return table


def recall_also(table: pd.DataFrame, earlier: pd.DataFrame, live: Collection[str]) -> None:
    """Fill the gaps of a recalled `table` with what an earlier attempt of the same run has read."""
    waiting = table[table["row"] < 0].drop(columns=[*DIGEST, "pack", "row", "same"])
    found = recall(waiting, earlier.astype({"split": "str", "label": "str"}), live)
    for column in (*DIGEST, "pack", "row"):
        table.loc[found.index, column] = found[column].array


def pending(items: pd.DataFrame, previous: Commit | None) -> pd.DataFrame:
    """The rows of a listing that a run would read. Those that only moved are not extracted."""
    if previous is None:
        return items
    stored = pd.concat(map(stored_table, previous.splits.values()), ignore_index=True)
    return items[recall(items, stored, previous.packs)["row"] < 0]
