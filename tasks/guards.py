"""Reasons to stop a run before it replaces a good commit with a bad one."""

import numpy as np
import pandas as pd

from ..errors import TypicaError
from ..storage.commits import TRAIN, Commit
from ..storage.store import Store
from .recalling import DIGEST
from .training import sample

#: Images of each split on which a pretrained head judges the labels.
PILOT_IMAGES = 128


def carried_splits(previous: Commit | None, listed: set[str], source: str, one: bool) -> list[str]:
    """The stored splits that this run keeps as they are.

    A run replaces the splits that it lists. Unless it is for `one` split, it also drops those that
    its source has had and has no longer.
    """
    stored = previous.splits.values() if previous else ()
    carried = [s.name for s in stored if s.name not in listed and (one or s.source != source)]
    if TRAIN not in {*listed, *carried}:
        raise TypicaError(
            f"There is no `train` split to take prototypes from, only {', '.join(sorted(listed))}: "
            "run typica on the training images first."
        )
    return carried


def refuse_mass_removal(stored: pd.DataFrame, table: pd.DataFrame) -> None:
    """An image is lost when neither its path nor its content is in `table`."""
    if 2 * table["same"].sum() >= len(stored):
        return
    gone = _absent(stored, table, ["split", "path"])
    refuse_loss(len(_absent(gone, table, DIGEST)), len(stored))


def refuse_loss(lost: int, stored: int) -> None:
    if 2 * lost > stored:
        raise TypicaError(
            f"{lost:,} of the store's {stored:,} images are missing or unreadable: check that the "
            "source is mounted, then add --allow-removals, or --split NAME for further images."
        )


def _absent(rows: pd.DataFrame, table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    present = rows[keys].assign(place=rows.index).merge(table[keys].drop_duplicates())
    return rows.drop(index=pd.Index(present["place"]))


def pilot_rows(table: pd.DataFrame, classes: list[str]) -> pd.Index:
    splits = table[table["label"].isin(classes)].groupby("split", observed=True)
    return pd.concat([table[:0], *(sample(rows, PILOT_IMAGES) for _, rows in splits)]).index


def refuse_shuffled_labels(
    store: Store, pilot: pd.DataFrame, classes: list[str], head: tuple[np.ndarray, np.ndarray]
) -> None:
    chance = 1 / len(classes)
    for split, rows in pilot[pilot["row"] >= 0].groupby("split", observed=True):
        if len(rows) < 20 or len(classes) < 2:
            continue
        places = rows["pack"].to_numpy(str), rows["row"].to_numpy()
        features = store.packs.features(*places, store.identity.width)
        predicted = np.array(classes)[(features @ head[0].T + head[1]).argmax(axis=1)]
        accuracy = np.mean(predicted == rows["label"].to_numpy(str))
        if accuracy < chance + 0.15 * (1 - chance):
            raise TypicaError(
                f"The pretrained head agrees with {accuracy:.0%} of the labels of {split}, where "
                f"chance is {chance:.1%}, so they are probably in another order: "
                "correct them, or add --head fitted if they are right."
            )
