"""Reasons to stop a run before it replaces a good commit with a bad one."""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import RefusedError, TypicaError
from ..phrases import counted
from ..storage.commits import TRAIN, Commit
from ..storage.sources.reading import is_refusal
from ..storage.store import Store
from .recalling import DIGEST
from .training import sample

#: Images of each split on which a pretrained head judges the labels.
PILOT_IMAGES = 128


def carried_splits(
    previous: Commit | None, listed: set[str], source: str, one: bool, dropped: Collection[str]
) -> list[str]:
    """The stored splits that this run keeps as they are.

    A run replaces the splits that it lists. Unless it is for `one` split, it also drops those that
    its source has had and has no longer, under its present name or under a former one.
    """
    stored = previous.splits if previous else {}
    for name in dropped:
        if name in listed:
            raise TypicaError(f"{source} still has the split {name}: remove it there instead.")
    former = set() if one else _former_names(previous, listed, source)
    carried = [
        name
        for name, split in stored.items()
        if name not in listed and name not in dropped
        if one or split.source != source
        if name == TRAIN or split.source not in former
    ]
    if TRAIN not in {*listed, *carried}:
        raise TypicaError(
            f"There is no `train` split to take prototypes from, only {', '.join(sorted(listed))}: "
            "run typica on the training images first."
        )
    return carried


def _former_names(previous: Commit | None, listed: set[str], source: str) -> set[str]:
    """Where `source` lay before it was moved or copied, to judge by the splits it takes over."""
    splits = previous.splits.values() if previous else ()
    replaced = {split.source for split in splits if split.name in listed} - {source}
    # A source with `train` and more is a whole collection, even if its original is still there.
    if previous and TRAIN in listed and len(listed) > 1:
        return {old for old in replaced if old == previous.splits[TRAIN].source or is_gone(old)}
    return set(filter(is_gone, replaced))


def is_gone(source: str) -> bool:
    """Whether a stored split's source was on a disk and is no longer. Remote ones are not asked."""
    return "://" not in source and bool(source) and not Path(source).exists()


def refuse_mass_removal(stored: pd.DataFrame, table: pd.DataFrame) -> None:
    """Raise if any split of `stored` has lost over half of its images.

    An image is not lost if its split still has its path or its content, or if its content has
    turned up at a new place in another split. A copy that was there all along does not count.
    The rows of `table` that have yet to be read get the benefit of the doubt.
    """
    sizes = stored["split"].value_counts()
    same = table["split"][table["same"]].astype("str").value_counts()
    if (2 * same.reindex(sizes.index, fill_value=0) >= sizes).all():
        return
    table = table.astype({"split": "str"})
    read, unread = table[table["row"] >= 0], table[table["row"] < 0]
    gone = _absent(stored, table, ["split", "path"])
    gone = _absent(gone, read, ["split", *DIGEST])
    gone = _absent(gone, _absent(read, stored, ["split", "path", *DIGEST]), DIGEST)
    doubtful = len(_absent(unread, stored, ["split", "path"]))
    for split, lost in gone["split"].value_counts().items():
        size = sizes[str(split)]
        if 2 * (lost - doubtful) > size:
            raise RefusedError(
                f"{lost:,} of the {counted(size, 'stored image')} of {split} are missing "
                "or unreadable: check that the source is mounted, then add --allow-removals, "
                "or --split NAME for further images."
            )


def refuse_withheld(table: pd.DataFrame, problems: Mapping[int, str]) -> None:
    """Raise if the source lists a split, but will not give over half of its files.

    Credentials may allow listing and not reading, and then each file fails as though alone.
    """
    places = [place for place, reason in problems.items() if is_refusal(reason)]
    sizes = table["split"].value_counts()
    for split, rows in table.loc[places].groupby("split", observed=True):
        if 2 * len(rows) > (size := sizes[str(split)]):
            raise RefusedError(
                f"{len(rows):,} of the {counted(size, 'file')} of {split} are withheld "
                f"({rows['path'].iloc[0]}: {problems[rows.index[0]]}): check the permissions, "
                "or add --allow-removals to go on without them."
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
            raise RefusedError(
                f"The pretrained head agrees with {accuracy:.0%} of the labels of {split}, where "
                f"chance is {chance:.1%}, so they are probably in another order: "
                "correct them, or add --head fitted if they are right."
            )
