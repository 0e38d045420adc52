"""A commit, which is one whole and immutable description of a collection, and its splits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ...errors import TypicaError
from ...methods.keys import digest_keys
from . import upgrade
from .arrays import ALL, CHUNK_BYTES, Group, Rows
from .schema import COLUMNS, COMMIT_FIELDS, FORMAT, SPLIT_FIELDS

TRAIN = "train"

#: What lies beside the splits in a run's folder, so that no split can have these names.
RESERVED = ("model", "zeroshot", "text_model", "known", "zarr.json")

#: The most bytes of features that one task holds.
PART_BYTES = 256 << 20


@dataclass(frozen=True)
class Split:
    """The columns of one split, with a row for each image, sorted by class.

    Attributes
    ----------
    name : str
        Its name, such as "train".
    group : Group
        The Zarr group that holds an array for each of `schema.COLUMNS`.
    rows : int
        The number of images.
    width : int
        The number of features of an image.
    bounds : tuple of int
        Class ``c`` owns the rows ``bounds[c]:bounds[c + 1]``. Rows that have no label, or a label
        that `train` lacks, follow the last class.
    chunk_rows : int
        The number of rows in a chunk, which is the same in every column.
    source : str
        The URL that the images were read from.
    absent : tuple of str
        The columns that were added to typica after this split was written.
    """

    name: str
    group: Group
    rows: int
    width: int
    bounds: tuple[int, ...]
    chunk_rows: int
    source: str = ""
    absent: tuple[str, ...] = ()

    def blocks(self, chunks: int = 1) -> list[slice]:
        """Cut the rows into slices of `chunks` chunks. A task that writes must own whole chunks."""
        edges = [*range(0, self.rows, chunks * self.chunk_rows), self.rows]
        return [slice(start, stop) for start, stop in pairwise(edges)]

    def read(self, column: str, rows: Rows = ALL) -> np.ndarray:
        """Read some rows of a column.

        Parameters
        ----------
        column : str
            The column's name.
        rows : slice or ndarray of int
            The rows to read, in the order wanted.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_values)
            The values. A column that is `absent` gives its fill value.

        Raises
        ------
        DamagedStoreError
            If the column or one of its chunks has been lost or damaged.
        """
        if column not in self.absent:
            return self.group.read(column, rows)
        entry = COLUMNS[column]
        count = len(range(self.rows)[rows] if isinstance(rows, slice) else rows)
        return np.full(entry.shape(count, self.width), entry.fill, entry.dtype)

    def shape(self, column: str) -> tuple[int, ...]:
        """The shape of a whole column, whether it is stored or `absent`."""
        if column in self.absent:
            return COLUMNS[column].shape(self.rows, self.width)
        return self.group.shape(column)

    def keys(self, rows: Rows = ALL) -> np.ndarray:
        """A uint64 for each image's content, from which folds and samples derive."""
        return digest_keys(self.read("digest", rows))

    def declare(self, column: str) -> None:
        """Make the empty array of one of `schema.COLUMNS`, for tasks to fill."""
        entry = COLUMNS[column]
        shape = entry.shape(self.rows, self.width)
        self.group.create(column, shape, entry.dtype, entry.dims, self.chunk_rows)

    def declare_results(self) -> None:
        """Make the empty arrays of all the columns that scoring fills."""
        for column in COLUMNS.values():
            if not column.gathered:
                self.declare(column.name)


@dataclass(frozen=True)
class Commit:
    """All that one run produced. It is a draft, which no reader sees, until `Store.commit`.

    A *position* numbers an image among those of all the splits, laid end to end in their order.

    Attributes
    ----------
    store : str
        The store's URL.
    classes : tuple of str
        The sorted labels of `train`.
    splits : dict of str to Split
        The splits by name, with `train` first.
    model : Group
        The arrays of the head, the prototypes and the neighbour index.
    zeroshot : Group or None
        The arrays of the zero-shot model, if there is one.
    text : Group or None
        The arrays that relate the images to text, if the store has been prepared for search.
    packs : sequence of str
        The names of the packs that its images lie in.
    settings : dict
        The options that it was made with, which `Settings.of` reads.
    summary : dict
        The number of images that `failed`, and the list of those `failures`.
    batches : int
        The number of batches of the owner's decisions that it has applied.
    emptied : dict of str to str
        The source of each split that those decisions have left without images.
    files : dict of str to int
        The number of files in each array, by which a missing one shows without reading any.
    number : int
        Its place among the store's commits, from 1. A draft has 0.
    id : str
        The rest of its `name`.
    time : str
        When it was published, in ISO 8601.
    format : int
        The format in which its splits were written, which says what columns they must have.
    """

    store: str
    classes: tuple[str, ...]
    splits: dict[str, Split]
    model: Group
    zeroshot: Group | None = None
    text: Group | None = None
    packs: Sequence[str] = field(default=(), repr=False)
    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    summary: dict[str, Any] = field(default_factory=dict, repr=False)
    batches: int = 0
    emptied: dict[str, str] = field(default_factory=dict, repr=False)
    files: dict[str, int] = field(default_factory=dict, repr=False)
    number: int = 0
    id: str = ""
    time: str = ""
    format: int = FORMAT

    @property
    def name(self) -> str:
        """The stem of its record in `commits/`."""
        return f"{self.number:08}-{self.id}"

    @property
    def images(self) -> int:
        """The number of images in all the splits."""
        return sum(split.rows for split in self.splits.values())

    @property
    def sources(self) -> dict[str, str]:
        """The URL that each split was read from, including the `emptied` ones."""
        return {name: split.source for name, split in self.splits.items()} | self.emptied

    @property
    def lacks_columns(self) -> bool:
        """Whether it is older than one of the current columns, which a run must then compute."""
        return any(split.absent for split in self.splits.values())

    @property
    def starts(self) -> dict[str, int]:
        """The position of each split's first image."""
        sizes = (split.rows for split in self.splits.values())
        return dict(zip(self.splits, accumulate(sizes, initial=0), strict=False))

    def split(self, name: str) -> Split:
        """Return the split that a user has named, or raise a TypicaError that lists the splits."""
        if name not in self.splits:
            raise TypicaError(
                f"{self.store} has no split called {name!r}: choose among {', '.join(self.splits)}."
            )
        return self.splits[name]

    def read(self, column: str) -> np.ndarray:
        """Read a whole column of every split, so that it has a value for each position."""
        return np.concatenate([split.read(column) for split in self.splits.values()])

    def write(self, **columns: np.ndarray) -> None:
        """Fill some declared columns of every split, each from a value for each position."""
        for name, start in self.starts.items():
            split = self.splits[name]
            for column, values in columns.items():
                split.group.write(column, 0, values[start : start + split.rows])

    def keys(self) -> np.ndarray:
        """Return the key of the content at each position, as `Split.keys` defines it."""
        return np.concatenate([split.keys() for split in self.splits.values()])

    def split_indices(self, positions: np.ndarray) -> np.ndarray:
        """Return the index in `splits` of the split that holds each of some positions."""
        return np.searchsorted(list(self.starts.values()), positions, side="right") - 1

    def locate(self, positions: np.ndarray) -> Iterator[tuple[Split, np.ndarray, np.ndarray]]:
        """Find some positions in the splits.

        Parameters
        ----------
        positions : ndarray of shape (n_images,)
            In any order. A position may be repeated.

        Yields
        ------
        split : Split
            Each split in turn.
        found : ndarray of shape (n_found,)
            The distinct positions that lie in it, sorted.
        rows : ndarray of shape (n_found,)
            Their rows in the split.
        """
        for name, start in self.starts.items():
            split = self.splits[name]
            found = np.unique(positions[(start <= positions) & (positions < start + split.rows)])
            yield split, found, found - start

    def groups(self) -> list[Group]:
        """Every group under `runs/` that this commit relies on."""
        groups = [*(split.group for split in self.splits.values()), self.model]
        return [*groups, *filter(None, [self.zeroshot, self.text])]

    def relative(self, group: Group) -> str:
        """A group's name within the store, which holds when the store is moved or copied."""
        return group.url.removeprefix(f"{self.store}/")

    def to_record(self) -> dict[str, Any]:
        """Return the record to store, which has the fields of `schema.COMMIT_FIELDS`."""
        record = {name: getattr(self, name) for name in COMMIT_FIELDS}
        record["splits"] = [
            {name: getattr(split, name) for name in SPLIT_FIELDS}
            | {"group": self.relative(split.group)}
            for split in self.splits.values()
        ]
        record["model"] = self.relative(self.model)
        record["zeroshot"] = self.relative(self.zeroshot) if self.zeroshot else None
        record["text"] = self.relative(self.text) if self.text else None
        return record

    @classmethod
    def from_record(cls, store: str, record: dict[str, Any]) -> "Commit":
        """Open a stored record of any format.

        Parameters
        ----------
        store : str
            The URL of the store that holds the record.
        record : dict
            The record. Fields that the schema does not list are ignored.

        Raises
        ------
        KeyError, TypeError or ValueError
            If the record is malformed.
        """
        record = upgrade.commit_record(record)
        fields = {name: record[name] for name in COMMIT_FIELDS}
        fields.update(
            classes=tuple(record["classes"]),
            splits={entry["name"]: _open_split(store, entry) for entry in record["splits"]},
            model=_open_group(store, record["model"]),
            zeroshot=_open_group(store, record["zeroshot"]) if record["zeroshot"] else None,
            text=_open_group(store, record["text"]) if record["text"] else None,
            packs=tuple(record["packs"]),
        )
        return cls(store, **fields)


def _open_split(store: str, entry: dict[str, Any]) -> Split:
    fields = {name: entry[name] for name in SPLIT_FIELDS}
    fields.update(group=_open_group(store, entry["group"]), bounds=tuple(entry["bounds"]))
    return Split(**fields, absent=tuple(entry["absent"]))


def _open_group(store: str, path: str) -> Group:
    if not path.startswith("runs/") or ".." in path.split("/"):
        raise ValueError(f"{path} lies outside the store")
    return Group(f"{store}/{path}")


@dataclass(frozen=True)
class Part:
    """The rows of a split that one task works on.

    Attributes
    ----------
    split : Split
        The split that it is a part of.
    rows : slice
        Whole chunks, so that no two tasks write to the same file.
    """

    split: Split
    rows: slice

    def read(self, column: str) -> np.ndarray:
        """Read its rows of a column."""
        return self.split.read(column, self.rows)

    def write(self, **columns: np.ndarray) -> None:
        """Fill its rows of some declared columns, each given by name."""
        for name, values in columns.items():
            self.split.group.write(name, self.rows.start, values)


def parts(split: Split, rows: int, max_bytes: int = PART_BYTES) -> list[Part]:
    """Divide a split among tasks.

    Parameters
    ----------
    split : Split
        The split to divide.
    rows : int
        About how many rows a part should have.
    max_bytes : int
        Parts have fewer rows if their features would otherwise take more than this.

    Returns
    -------
    list of Part
        In order, each of one chunk or more.
    """
    rows = min(rows, max_bytes // (4 * split.width))
    return [Part(split, block) for block in split.blocks(max(round(rows / split.chunk_rows), 1))]


def chunk_rows_for(width: int) -> int:
    """Return the power of two of rows that keeps a chunk of features within `CHUNK_BYTES`."""
    return int(np.clip(2 ** int(np.log2(max(CHUNK_BYTES // (4 * width), 1))), 16, 4096))
