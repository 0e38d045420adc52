"""Single images against a store: finding them, their scores and their nearest training images."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields

import numpy as np

from ..errors import Failure, TypicaError
from ..flows.options import Location
from ..methods.neighbours import Neighbours, search
from ..methods.typicality.prototypes import Prototypes
from ..methods.typicality.scores import Images, assess, describe
from ..methods.typicality.signature import normalise_halves
from ..methods.vectors import unit
from ..storage.store import models as stored
from ..storage.store.commits import TRAIN, Commit, Split
from ..storage.store.extractors import Hardware, extractor_of
from ..storage.store.models import read_index
from ..storage.store.records import read_bytes
from ..storage.store.root import Store
from ..storage.urls import resolve
from ..vision.extractor import Extracted
from ..vision.models.identity import PRECOMPUTED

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
    return extractor_of(store, Hardware(single=True))(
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


@dataclass(frozen=True)
class Score:
    """One image, with the meanings of the export's columns."""

    path: str
    label: str
    predicted: str
    semantic_value: float
    distance: float
    typicality: float
    suspicion: float
    suggested_label: str
    review: bool
    signature: np.ndarray = field(repr=False, compare=False)


def scores_of(commit: Commit, images: Sequence[Located]) -> list[Score]:
    new = [image for image in images if not image.stored]
    fresh = iter(_new_scores(commit, new) if new else ())
    return [_stored_score(image.stored) if image.stored else next(fresh) for image in images]


def _new_scores(commit: Commit, images: Sequence[Located]) -> list[Score]:
    features = np.concatenate([image.features for image in images])
    labels, names = np.full(len(features), -1), stored.class_names(commit)
    neighbours = search(features, *stored.read_index(commit))
    verdicts = assess(stored.read_scorer(commit), Images(features, labels, neighbours))
    model = stored.read_prototypes(commit.model), stored.read_reference(commit.model)
    columns = vars(describe(*model, features, labels, verdicts.predicted, verdicts.fit)) | {
        "path": np.array([image.name for image in images]),
        "label": np.full(len(features), ""),
        "predicted": names[verdicts.predicted],
        "suggested_label": names[verdicts.suggested],
        "suspicion": verdicts.suspicion,
        "review": verdicts.review,
    }
    return _scores(columns)


def _stored_score(row: Stored) -> Score:
    """What the run gave a stored image."""
    return _scores({column.name: row.read(column.name) for column in fields(Score)})[0]


def _scores(columns: dict[str, np.ndarray]) -> list[Score]:
    plain = {name: list(v) if v.ndim > 1 else v.tolist() for name, v in columns.items()}
    return [
        Score(**dict(zip(plain, row, strict=True))) for row in zip(*plain.values(), strict=True)
    ]


#: One query can afford to search far more cells than each image of a run does.
PROBES = 32


@dataclass(frozen=True)
class Match:
    """A training image. `similarity` is a cosine, and `row` its place in the split."""

    path: str
    label: str
    similarity: float
    row: int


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


@dataclass(frozen=True)
class Term:
    """What one feature adds to the distance: |weight| x |value - mean|."""

    feature: int
    distance: float
    share: float
    value: float
    mean: float
    std: float
    weight: float


def largest_terms(
    prototypes: Prototypes, features: np.ndarray, index: int, count: int = 12
) -> list[Term]:
    """For `features` (1, feature) against class `index`, the largest first."""
    (terms,) = prototypes.distance_terms(features, np.array([index])).astype(float)
    own = (values[index] for values in (prototypes.mean, prototypes.std, prototypes.weights))
    table = np.column_stack([terms, terms / (terms.sum() or 1), features[0], *own])
    return [Term(int(f), *table[f].tolist()) for f in np.argsort(-terms, kind="stable")[:count]]
