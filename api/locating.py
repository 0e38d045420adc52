"""What IMAGE means to a query: a file, or else the path of an image that the store holds."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..errors import TypicaError
from ..storage.commits import TRAIN, Commit, Split
from ..storage.store import Store
from ..storage.urls import resolve
from .models import Image, features_of


@dataclass(frozen=True)
class Stored:
    """One row of a split."""

    split: Split
    row: int

    def read(self, column: str) -> np.ndarray:
        """The row's value, as an array of one row."""
        return self.split.read(column, slice(self.row, self.row + 1))


def name_of(image: Image, place: int = 0) -> str:
    return f"image {place}" if isinstance(image, bytes | np.ndarray) else os.fspath(image)


def find_stored(commit: Commit, image: Image) -> Stored | None:
    """The row that `image` names, or None if it is a file or pixels. Raises if it is neither.

    A path is looked for in `train` first. Put a split's name in front to choose: `val/cat/1.jpg`.
    """
    if isinstance(image, bytes | np.ndarray):
        return None
    name = os.fspath(image)
    fs, path = resolve(name)
    if fs.isfile(path):
        return None
    for split, rows, wanted in _places(commit, name):
        if len(found := np.flatnonzero(split.read("path", rows) == wanted)):
            return Stored(split, rows.start + int(found[0]))
    if fs.isdir(path):
        raise TypicaError(
            f"{name} is a folder: name image files, or describe it with `typica run`."
        )
    raise TypicaError(
        f"{name} is neither a file nor a path in {commit.store}: "
        "give an image file, or a path as `typica export` lists it."
    )


def locate(store: Store, commit: Commit, image: Image) -> tuple[np.ndarray, Stored | None]:
    """The features of one image, (1, feature), and its row if it was named by a stored path."""
    stored = find_stored(commit, image)
    return stored.read("features") if stored else features_of(store, [image]), stored


def _places(commit: Commit, name: str) -> Iterator[tuple[Split, slice, str]]:
    """Rows to look through for a path. A class folder's rows come first, to spare the rest."""
    readings = [(commit.splits[s], name) for s in sorted(commit.splits, key=lambda s: s != TRAIN)]
    first, _, rest = name.partition("/")
    if first in commit.splits:
        readings.append((commit.splits[first], rest))
    for split, path in readings:
        if (folder := path.partition("/")[0]) in commit.classes:
            index = commit.classes.index(folder)
            yield split, slice(*split.bounds[index : index + 2]), path
    for split, path in readings:
        for start in range(0, split.rows, step := 16 * split.chunk_rows):
            yield split, slice(start, start + step), path
