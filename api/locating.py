"""What IMAGE means to a query: a file, or else the path of an image that the store holds."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import Failure, TypicaError
from ..storage.commits import TRAIN, Commit, Split
from ..storage.records import read_bytes
from ..storage.store import Store
from ..storage.urls import resolve
from ..tasks.models import Seat, extractor_of
from ..vision.extractor import Extracted
from ..vision.identity import PRECOMPUTED
from .types import Location

#: A location, a file's bytes, or pixels.
Image = Location | bytes | np.ndarray


@dataclass(frozen=True)
class Stored:
    """One row of a split."""

    split: Split
    row: int

    def read(self, column: str) -> np.ndarray:
        """The row's value, as an array of one row."""
        return self.split.read(column, slice(self.row, self.row + 1))


@dataclass(frozen=True)
class Located:
    name: str
    #: Of shape (1, feature).
    features: np.ndarray
    #: The image's row if the store holds it, and otherwise its thumbnail.
    stored: Stored | None = None
    thumbnail: bytes = b""


def locate(store: Store, commit: Commit, image: Image) -> Located:
    return locate_all(store, commit, [image])[0][0]


def locate_all(
    store: Store, commit: Commit, images: Image | Sequence[Image]
) -> tuple[list[Located], list[Failure]]:
    """The usable images and the others, each in the order given. Raises if none is usable."""
    if isinstance(images, str | os.PathLike | bytes | np.ndarray):
        images = [images]
    rows = [_find_stored(commit, image) for image in images]
    new = _extract(store, [image for image, row in zip(images, rows, strict=True) if not row])
    problems, usable = iter(new.problems), zip(new.features, new.thumbnails, strict=True)
    found, failures = [], []
    for place, (image, row) in enumerate(zip(images, rows, strict=True)):
        name = f"image {place}" if isinstance(image, bytes | np.ndarray) else os.fspath(image)
        if row:
            found.append(Located(name, row.read("features"), row))
        elif problem := next(problems):
            failures.append(Failure(name, problem))
        else:
            features, thumbnail = next(usable)
            found.append(Located(name, features[None], thumbnail=thumbnail))
    if failures and not found:
        first = failures[0]
        raise TypicaError(f"{first.path} cannot be used ({first.reason}): give a whole image file.")
    return found, failures


def _extract(store: Store, images: Sequence[Image]) -> Extracted:
    if not images:
        return Extracted.nothing(store.identity.width)
    if store.identity.library == PRECOMPUTED:
        raise TypicaError(
            f"{store.url} was made from precomputed features, so it has no model for new images: "
            "add their features with `typica run FILE.npz --split NAME`."
        )
    return extractor_of(store, Seat(single=True))(
        image if isinstance(image, bytes | np.ndarray) else read_bytes(os.fspath(image))
        for image in images
    )


def _find_stored(commit: Commit, image: Image) -> Stored | None:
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
        for rows in split.blocks(16):
            yield split, rows, path
