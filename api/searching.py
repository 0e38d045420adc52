"""The training images most like a given one, with no server or cluster."""

import os
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..errors import TypicaError
from ..methods.neighbours import Neighbours, search
from ..methods.signature import normalise_halves
from ..methods.vectors import unit
from ..storage.commits import TRAIN, Commit, Split
from ..storage.prototypes import read_index
from ..storage.store import Store
from .locating import Image, Located, Stored, locate
from .scoring import scores_of
from .types import Location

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


def similar(
    store: Location,
    image: Image,
    *,
    count: int = 10,
    by: Literal["features", "signature"] = "features",
) -> Similar:
    """The `count` training images nearest to a file, or to a stored image, which is left out.

    Features find what looks alike. Signatures favour images of the same predicted class.
    """
    if by not in ("features", "signature"):
        raise TypicaError(f"Cannot search by {by!r}: choose features or signature.")
    if count < 1:
        raise TypicaError(f"Cannot list {count} images: ask for one or more.")
    opened = Store.open(os.fspath(store))
    commit = opened.latest()
    located = locate(opened, commit, image)
    find = nearest_matches if by == "features" else _signature_matches
    return Similar(located.name, find(commit, located, count))


def nearest_matches(commit: Commit, image: Located, count: int) -> list[Match]:
    """The training images nearest to `image`, other than itself."""
    train = commit.splits[TRAIN]
    most = min(count + 1, train.rows)
    found = search(image.features, *read_index(commit), count=most, probes=PROBES)
    return _matches(train, found, count, image.stored)


def _signature_matches(commit: Commit, image: Located, count: int) -> list[Match]:
    train = commit.splits[TRAIN]
    (score,) = scores_of(commit, [image])
    query = unit(normalise_halves(score.signature[None]))[0]
    pieces = (train.read("signature", rows) for rows in train.blocks(8))
    cosines = np.concatenate([unit(normalise_halves(piece)) @ query for piece in pieces])
    rows = np.argsort(-cosines, kind="stable")[None, : count + 1]
    return _matches(train, Neighbours(rows, cosines[rows].clip(-1, 1)), count, image.stored)


def _matches(train: Split, found: Neighbours, count: int, stored: Stored | None) -> list[Match]:
    own = stored.row if stored and stored.split.name == TRAIN else -1
    kept = np.flatnonzero(~np.isin(found.rows[0], [-1, own]))[:count]
    rows = found.rows[0, kept]
    columns = train.read("path", rows), train.read("label", rows), found.similarity[0, kept], rows
    return [Match(*match) for match in zip(*(column.tolist() for column in columns), strict=True)]
