"""A source against its store: which images are known already, and whether too many are lost."""

import posixpath
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from ..errors import RefusedError, TypicaError
from ..phrases import counted
from ..storage.decisions.applied import Applied
from ..storage.sources.listing import Listing, list_collection
from ..storage.sources.parallel import Mapper, map_locally
from ..storage.sources.reading import is_refusal
from ..storage.sources.trust import is_near
from ..storage.store.arrays import ALL
from ..storage.store.commits import TRAIN, Commit
from ..storage.store.root import Store
from ..storage.urls import absolute, resolve

#: The 128-bit content digest, as two columns that pandas can join on.
DIGEST = ["high", "low"]
_PLACE = ["split", "path"]


def digest_columns(digests: np.ndarray) -> dict[str, np.ndarray]:
    """The `DIGEST` columns for digests of shape (rows, 16)."""
    return dict(zip(DIGEST, np.ascontiguousarray(digests).view("<u8").T, strict=True))


def digest_bytes(table: pd.DataFrame) -> np.ndarray:
    """The digests of a table's rows, of shape (rows, 16)."""
    return np.ascontiguousarray(table[DIGEST].to_numpy("<u8")).view(np.uint8)


def stored_table(commit: Commit, name: str) -> pd.DataFrame:
    """Read what a commit remembers of the images of a split, as their source has them.

    Parameters
    ----------
    commit : Commit
    name : str
        One of `commit.sources`.

    Returns
    -------
    DataFrame
        Each image's split, path, label, stamp, `DIGEST` and place in a pack. The owner's decisions
        are taken back, so it includes the dropped images.
    """
    applied, parts = Applied.of(commit), []
    if split := commit.splits.get(name):
        positions = commit.starts[name] + np.arange(split.rows)
        parts.append(_table(split.read, split.rows)[~np.isin(positions, applied.positions)])
    if len(applied.positions):
        parts.append(_table(applied.read, len(applied.positions))[applied.read("split") == name])
    return pd.concat(parts, ignore_index=True).assign(split=name)


def _table(read: Callable[[str, slice], np.ndarray], rows: int) -> pd.DataFrame:
    blocks = [slice(start, start + (1 << 17)) for start in range(0, rows, 1 << 17)]
    text = {
        column: pd.concat(pd.Series(read(column, b).tolist(), dtype="str") for b in blocks).array
        for column in ("path", "label", "pack")
    }
    numbers = {column: read(column, ALL) for column in ("stamp", "row")}
    return pd.DataFrame(text | numbers | digest_columns(read("digest", ALL)))


def recall(items: pd.DataFrame, stored: pd.DataFrame | None, live: Collection[str]) -> pd.DataFrame:
    """Find the listed images whose features the store has already.

    An image is known if its path and its stamp are the stored ones, and its pack still exists.

    Parameters
    ----------
    items : DataFrame
        The items of a listing.
    stored : DataFrame or None
        Stored rows, as `stored_table` gives them.
    live : collection of str
        The packs whose rows can be used as they are.

    Returns
    -------
    DataFrame
        `items` with the `DIGEST` columns, `pack`, `row` and `same`. `row` is -1 where the file must
        be read, and `same` marks the known images whose label is also the stored one.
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


def pending(items: pd.DataFrame, store: Store | None, previous: Commit | None) -> pd.DataFrame:
    """The rows of a listing that a run would read. Not all of those need the model."""
    if store is None or previous is None:
        return items
    stored = pd.concat([stored_table(previous, name) for name in previous.sources])
    live, unmeasured = packs_of(store, previous)
    return items[recall(items, stored, live - unmeasured)["row"] < 0]


def packs_of(store: Store, commit: Commit | None) -> tuple[frozenset[str], frozenset[str]]:
    """The packs of a commit that still exist, and those of them whose images are unmeasured."""
    live = frozenset(commit.packs if commit else ()).intersection(store.packs.names())
    return live, store.unmeasured_packs(sorted(live))


def list_as_before(
    source: str,
    previous: Commit | None,
    *,
    split: str | None,
    labels: str | None,
    clear_labels: bool = False,
    exclude: Sequence[str] = (),
    mapper: Mapper = map_locally,
) -> Listing:
    """List a source with the split name and the label tables that its store remembers.

    Parameters
    ----------
    source : str
    previous : Commit or None
        The store's latest commit.
    split, labels : str or None
        The options of this run. One that is None stays as `previous` has it.
    clear_labels : bool
        Whether to do without the remembered tables.
    exclude, mapper
        As for `list_collection`.

    Returns
    -------
    Listing
    """
    url, names, tables = absolute(source), [], {}
    for name, stored in previous.sources.items() if previous else ():
        if stored == url:
            names.append(name)
        table = previous.settings.get("labels", {}).get(name) if previous else None
        if table and table.startswith(f"{stored}/"):  # It moves with its source.
            table = url + table.removeprefix(stored)
        tables[name] = None if clear_labels else table
    labels = absolute(labels) if labels else None
    return list_collection(
        source,
        split=split,
        labels=labels,
        names=names,
        tables=tables,
        exclude=exclude,
        mapper=mapper,
    )


def carried_splits(
    previous: Commit | None, listed: set[str], source: str, one: bool, dropped: Collection[str]
) -> list[str]:
    """The stored splits that this run keeps as they are.

    A run replaces the splits that it lists. Unless it is for `one` split, it also drops those that
    its source has had and has no longer, under its present name or under a former one.
    """
    stored = previous.sources if previous else {}
    for name in dropped:
        if name in listed:
            raise TypicaError(f"{source} still has the split {name}: remove it there instead.")
    former = set() if one else _former_names(previous, listed, source)
    carried = [
        name
        for name, origin in stored.items()
        if name not in listed and name not in dropped
        if one or origin != source
        if name == TRAIN or origin not in former
    ]
    if TRAIN not in {*listed, *carried}:
        raise TypicaError(
            f"There is no `train` split to take prototypes from, only {', '.join(sorted(listed))}: "
            "run typica on the training images first."
        )
    return carried


def _former_names(previous: Commit | None, listed: set[str], source: str) -> set[str]:
    """Where `source` lay before it was moved or copied, to judge by the splits it takes over."""
    sources = previous.sources if previous else {}
    replaced = {sources[name] for name in listed & sources.keys()} - {source}
    gone = {old for old in replaced if is_gone(old, source)}
    # A source with `train` and more is a whole collection, even if its original is still there.
    if sources and TRAIN in listed and len(listed) > 1:
        return {old for old in replaced if old == sources[TRAIN] or old in gone}
    return gone


def is_gone(old: str, source: str) -> bool:
    """Whether a stored split's source `old` is missing now, or is a folder with nothing to see.

    A remote one is asked only if it is on the server of the present `source`, since a store that
    somebody else made must not cause requests to other hosts.
    """
    if not old or not is_near(old, source):
        return False
    fs, path = resolve(old)
    try:
        if fs.info(path)["type"] != "directory":
            return False
        return all(posixpath.basename(name).startswith(".") for name in fs.ls(path, detail=False))
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def refuse_mass_removal(
    stored: pd.DataFrame, table: pd.DataFrame, relocated: Collection[str]
) -> None:
    """Raise if any split of `stored` has lost over half of its images.

    An image is not lost if its split still has its path or its content, or if its content has
    turned up at a new place in another split. A copy that was there all along does not count.
    The rows of `table` that have yet to be read get the benefit of the doubt.

    In the `relocated` splits, which now come from another source, a path counts for nothing. Two
    unrelated sources often share their paths, as the row numbers of any two .npz files do.
    """
    sizes = stored["split"].value_counts()
    same = table["split"][table["same"]].astype("str").value_counts()
    if (2 * same.reindex(sizes.index, fill_value=0) >= sizes).all():
        return
    table = table.astype({"split": "str"})
    read, unread = table[table["row"] >= 0], table[table["row"] < 0]
    in_place = stored[~stored["split"].isin(list(relocated))]
    gone = stored.drop(index=in_place.index.difference(_absent(in_place, table, _PLACE).index))
    gone = _absent(gone, read, ["split", *DIGEST])
    gone = _absent(gone, _absent(read, stored, [*_PLACE, *DIGEST]), DIGEST)
    doubtful = _absent(unread, in_place, _PLACE)["split"]
    for split, lost in gone["split"].value_counts().items():
        size = sizes[str(split)]
        if 2 * (lost - len(doubtful)) > size:
            missing = lost - (doubtful == split).sum()  # Unread files there probably survived.
            raise RefusedError(
                f"{missing:,} of the {counted(size, 'stored image')} of {split} are missing "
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
