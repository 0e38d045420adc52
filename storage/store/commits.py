"""A commit: one whole, immutable description of a collection."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...errors import TypicaError
from .arrays import ALL, CHUNK_BYTES, Group, Rows

TRAIN = "train"

#: What lies beside the splits in a run's folder, so that no split can have these names.
RESERVED = ("model", "zeroshot", "known", "zarr.json")


def chunk_rows_for(width: int) -> int:
    """Rows to a chunk: the power of two that keeps a chunk of features within `CHUNK_BYTES`."""
    return int(np.clip(2 ** int(np.log2(max(CHUNK_BYTES // (4 * width), 1))), 16, 4096))


@dataclass(frozen=True)
class Split:
    """One row an image, sorted by class. Class c owns the rows `bounds[c]:bounds[c + 1]`.

    Rows that have no label, or a label that `train` lacks, follow the last class.
    """

    name: str
    group: Group
    rows: int
    width: int
    bounds: tuple[int, ...]
    chunk_rows: int
    source: str = ""

    def blocks(self, chunks: int = 1) -> list[slice]:
        """The rows, some chunks at a time. A task that writes a column must own whole blocks."""
        edges = [*range(0, self.rows, chunks * self.chunk_rows), self.rows]
        return [slice(start, stop) for start, stop in pairwise(edges)]

    def read(self, column: str, rows: Rows = ALL) -> np.ndarray:
        return self.group.read(column, rows)

    def keys(self, rows: Rows = ALL) -> np.ndarray:
        """A uint64 for each image's content, from which folds and samples derive."""
        return np.ascontiguousarray(self.read("digest", rows)[:, :8]).view("<u8")[:, 0]

    def add(self, column: str, dtype: DTypeLike, **more_dims: int) -> None:
        """Declare a column for tasks to fill, as in `add("signature", "f4", bin=256)`."""
        shape = (self.rows, *more_dims.values())
        self.group.create(column, shape, dtype, ("image", *more_dims), self.chunk_rows)


@dataclass(frozen=True)
class Commit:
    """All that one run produced. Until `Store.commit` gives it a number, no reader sees it."""

    store: str
    classes: tuple[str, ...]
    splits: dict[str, Split]
    model: Group
    zeroshot: Group | None = None
    packs: Sequence[str] = field(default=(), repr=False)
    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    summary: dict[str, Any] = field(default_factory=dict, repr=False)
    #: The number of files in each array, by which a missing one shows without reading any.
    files: dict[str, int] = field(default_factory=dict, repr=False)
    number: int = 0
    id: str = ""
    time: str = ""

    @property
    def name(self) -> str:
        """The stem of its record in `commits/`."""
        return f"{self.number:08}-{self.id}"

    @property
    def images(self) -> int:
        return sum(split.rows for split in self.splits.values())

    def split(self, name: str) -> Split:
        """The split that a user has named."""
        if name not in self.splits:
            raise TypicaError(
                f"{self.store} has no split called {name!r}: choose among {', '.join(self.splits)}."
            )
        return self.splits[name]

    def groups(self) -> list[Group]:
        """Every group under `runs/` that this commit relies on."""
        groups = [split.group for split in self.splits.values()]
        return [*groups, self.model, *([self.zeroshot] if self.zeroshot else [])]

    def relative(self, group: Group) -> str:
        """A group's name within the store, which holds when the store is moved or copied."""
        return group.url.removeprefix(f"{self.store}/")

    def to_record(self) -> dict[str, Any]:
        record = vars(self) | {
            "splits": [vars(s) | {"group": self.relative(s.group)} for s in self.splits.values()],
            "model": self.relative(self.model),
            "zeroshot": self.zeroshot and self.relative(self.zeroshot),
        }
        del record["store"]
        return record

    @classmethod
    def from_record(cls, store: str, record: dict[str, Any]) -> "Commit":
        def group(path: str) -> Group:
            if not path.startswith("runs/") or ".." in path.split("/"):
                raise ValueError(f"{path} lies outside the store")
            return Group(f"{store}/{path}")

        splits = [
            Split(**s | {"group": group(s["group"]), "bounds": tuple(s["bounds"])})
            for s in record["splits"]
        ]
        opened = {
            "classes": tuple(record["classes"]),
            "splits": {split.name: split for split in splits},
            "model": group(record["model"]),
            "zeroshot": record["zeroshot"] and group(record["zeroshot"]),
            "packs": tuple(record["packs"]),
        }
        return cls(store, **record | opened)


PART_BYTES = 256 << 20


@dataclass(frozen=True)
class Part:
    """Whole chunks of rows of one split."""

    split: Split
    rows: slice

    def read(self, column: str) -> np.ndarray:
        return self.split.read(column, self.rows)

    def write(self, **columns: np.ndarray) -> None:
        for name, values in columns.items():
            self.split.group.write(name, self.rows.start, values)


def parts(split: Split, rows: int, max_bytes: int = PART_BYTES) -> list[Part]:
    """Parts of about `rows` rows, or fewer if their features would pass `max_bytes`."""
    rows = min(rows, max_bytes // (4 * split.width))
    return [Part(split, block) for block in split.blocks(max(round(rows / split.chunk_rows), 1))]
