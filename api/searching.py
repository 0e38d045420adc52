"""The training images most like a given one, with no server or cluster."""

import os
from dataclasses import dataclass

import numpy as np

from ..errors import TypicaError
from ..methods.neighbours import search
from ..storage.commits import TRAIN, Commit
from ..storage.prototypes import read_index
from ..storage.store import Store
from .locating import Stored, locate, name_of
from .models import Image

#: One query can afford to search far more cells than each image of a run does.
PROBES = 32


@dataclass(frozen=True)
class Match:
    """A training image. `similarity` is a cosine, and `row` its place in the split."""

    path: str
    label: str
    similarity: float
    row: int


@dataclass(frozen=True)
class Similar:
    image: str
    matches: list[Match]


def similar(store: str | os.PathLike[str], image: Image, *, count: int = 10) -> Similar:
    """The `count` training images nearest to a file, or to a stored image, which is left out."""
    if count < 1:
        raise TypicaError(f"Cannot list {count} images: ask for one or more.")
    opened = Store.open(os.fspath(store))
    commit = opened.latest()
    features, stored = locate(opened, commit, image)
    return Similar(name_of(image), nearest_matches(commit, features, count, stored))


def nearest_matches(
    commit: Commit, features: np.ndarray, count: int, stored: Stored | None = None
) -> list[Match]:
    """The training images nearest to `features`, (1, feature), other than `stored` itself."""
    train = commit.splits[TRAIN]
    own = np.array([stored.row]) if stored and stored.split.name == TRAIN else None
    count = min(count, train.rows)
    found = search(features, *read_index(commit), own_rows=own, count=count, probes=PROBES)
    real = found.rows[0] >= 0
    rows = found.rows[0, real]
    columns = train.read("path", rows), train.read("label", rows), found.similarity[0, real], rows
    return [Match(*match) for match in zip(*(column.tolist() for column in columns), strict=True)]
