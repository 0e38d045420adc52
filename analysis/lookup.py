"""Questions about single images, asked of a finished store.

`locate` finds an image in the store, or else extracts its features. The other functions give its
scores, its nearest training images, and the features that set it apart from a prototype.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import cache, partial
from itertools import chain

import numpy as np

from ..errors import Failure, TypicaError
from ..methods.keys import key_of_content
from ..methods.labelling.placement import ACCURACY, STATUSES, Batch, statuses
from ..methods.neighbours import Neighbours, search
from ..methods.typicality.prototypes import Prototypes
from ..methods.typicality.signature import normalise_halves
from ..methods.vectors import unit
from ..storage.store.commits import TRAIN, Commit, Split
from ..storage.store.extractors import Hardware, extractor_of
from ..storage.store.models import read_index, read_model
from ..storage.store.records import read_bytes
from ..storage.store.root import Store
from ..storage.store.schema import TEXT
from ..storage.urls import resolve
from ..vision.extractor import Extracted
from .labelling import batch_rows, is_placed, label_split, place_images

#: A location, a file's bytes, or pixels.
Image = str | os.PathLike[str] | bytes | np.ndarray

#: One query can afford to search far more cells than each image of a run does.
PROBES = 32

_USUAL_SUFFIXES = (".jpg", ".jpeg", ".png")
#: Gives the confidence and the status of the images that a run placed in a split.
_Placed = Callable[[str], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Stored:
    """The place of an image in a store: a `split`, and a `row` of it."""

    split: Split
    row: int

    def read(self, column: str) -> np.ndarray:
        """Read the image's value in a column, as an array of one row."""
        return self.split.read(column, slice(self.row, self.row + 1))


@dataclass(frozen=True)
class Located:
    """An image whose features are known.

    Attributes
    ----------
    name : str
        The path that was given, or "image N" for bytes and pixels.
    features : array of shape (1, feature)
    stored : Stored or None
        Its place, if it was named by its path in the store.
    thumbnail : bytes
        A JPEG of an image that is not stored.
    key : int
        The key of such an image's content.
    """

    name: str
    features: np.ndarray
    stored: Stored | None = None
    thumbnail: bytes = b""
    key: int = 0


def locate(store: Store, commit: Commit, image: Image) -> Located:
    """Find the features of one image, as `locate_all` does for several."""
    if not isinstance(image, bytes | np.ndarray) and _is_folder(image):
        raise TypicaError(f"{os.fspath(image)} is a folder or an archive: name one image.")
    (located,), _ = locate_all(store, commit, [image])
    return located


def locate_all(
    store: Store, commit: Commit, images: Image | Sequence[Image]
) -> tuple[list[Located], list[Failure]]:
    """Find the features of images, by reading them from the store or by extracting them.

    Parameters
    ----------
    store : Store
    commit : Commit
    images : Image or sequence of Image
        Each is a file, a folder or an archive of files, the path of a stored image, a file's bytes,
        or pixels.

    Returns
    -------
    located : list of Located
    failures : list of Failure
        The images that could not be decoded. Both lists are in the order given.

    Raises
    ------
    TypicaError
        If a name is neither a file nor a stored path, if no image is usable, or if an image is
        new and the store has no model to extract its features.
    """
    if isinstance(images, str | os.PathLike | bytes | np.ndarray):
        images = [images]
    folders = [_is_folder(image) for image in images]
    rows = [None if f else _find_stored(commit, i) for i, f in zip(images, folders, strict=True)]
    # For each image in turn, its name and its place, its failure, or the key of its content.
    entries: list[tuple[str, Stored | Failure | int]] = []

    def contents() -> Iterator[bytes | np.ndarray]:
        for number, (image, row) in enumerate(zip(images, rows, strict=True)):
            for name, content in _contents(image, number, row, folders[number]):
                if isinstance(content, Stored | Failure):
                    entries.append((name, content))
                else:
                    entries.append((name, key_of_content(content)))
                    yield content

    new = _extract(store, contents())
    problems, usable = iter(new.problems), zip(new.features, new.thumbnails, strict=True)
    found, failures = [], []
    for name, entry in entries:
        if isinstance(entry, Stored):
            found.append(Located(name, entry.read("features"), entry))
        elif isinstance(entry, Failure):
            failures.append(entry)
        elif problem := next(problems):
            failures.append(Failure(name, problem))
        else:
            features, thumbnail = next(usable)
            found.append(Located(name, features[None], thumbnail=thumbnail, key=entry))
    if failures and not found:
        first = failures[0]
        raise TypicaError(f"{first.path} cannot be used ({first.reason}): give a whole image file.")
    return found, failures


def _is_folder(image: Image) -> bool:
    if isinstance(image, bytes | np.ndarray):
        return False
    fs, path = resolve(name := os.fspath(image))
    if not fs.exists(path) or name.lower().endswith(_USUAL_SUFFIXES):
        return fs.isdir(path)
    from ..storage.sources.listing import holds_images  # pandas is slow to import

    return holds_images(name)


def _contents(
    image: Image, number: int, row: Stored | None, is_folder: bool
) -> Iterable[tuple[str, bytes | np.ndarray | Stored | Failure]]:
    """The name and the content of each image that `image` stands for."""
    if isinstance(image, bytes | np.ndarray):
        return [(f"image {number}", image)]
    if not is_folder:
        return [(name := os.fspath(image), row or read_bytes(name))]
    from ..storage.sources.listing import read_folder

    return read_folder(os.fspath(image))


def _extract(store: Store, contents: Iterator[bytes | np.ndarray]) -> Extracted:
    if (first := next(contents, None)) is None:
        return Extracted.nothing(store.identity.width)
    if not store.identity.family.reads_images:
        raise TypicaError(
            f"{store.url} was made from precomputed features, so it has no model for new images: "
            "add their features with `typica run FILE.npz --split NAME`."
        )
    return extractor_of(store, Hardware(single=True))(chain([first], contents))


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
        found = np.flatnonzero(split.read("path", rows) == wanted)
        if len(found):
            return Stored(split, rows.start + int(found[0]))
    raise TypicaError(
        f"{name} is neither a file nor a path in {commit.store}: "
        "give an image file, or a path as `typica export` lists it."
    )


def _places(commit: Commit, name: str) -> Iterator[tuple[Split, slice, str]]:
    """Yield a split, rows and the path to look for there. The likeliest rows come first."""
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
    """The scores of one image, which mean what the export's columns do.

    Attributes
    ----------
    path : str
    label : str
        It is empty for a new image, which is held against its predicted class.
    predicted : str
        The head's class.
    semantic_value, distance : float
        The logit of the image's class, and the distance from that class's prototype.
    typicality : float
        Its percentile among the training images of that class, from 0 to 1.
    suspicion : float
        From 0 to 1. Above 0.5, another class is likelier than the label.
    suggested_label : str
        That class if there is one, and otherwise the image's own.
    review : bool
        Whether the label is so unlikely that a person should look at it.
    signature : array of shape (signature length,)
        The image's descriptor, against its predicted class.
    off_topic : float
        From 0 to 1, and higher the more likely it is to belong to no class. It is NaN in a store
        whose last run was made by typica 0.1.
    outlier : bool
        Whether it is off topic. A new image's pixels are not judged, so a blank one may be too.
    confidence : float
        The chance that `predicted` is right. It is NaN where `off_topic` is.
    status : str
        "labelled", "unsure" or "new", as `label` gives it at its default accuracy. It is empty if
        the store has no classes, or no confidence.
    """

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
    off_topic: float = float("nan")
    outlier: bool = False
    confidence: float = float("nan")
    status: str = ""


def scores_of(commit: Commit, images: Sequence[Located]) -> list[Score]:
    """Score images. A stored image has the scores that the run gave it.

    The others are placed together, as the images of one split would be.

    Parameters
    ----------
    commit : Commit
    images : sequence of Located

    Returns
    -------
    list of Score
        In the order given.
    """
    new = [image for image in images if not image.stored]
    placed = cache(partial(_stored_statuses, commit))
    fresh = iter(_new_scores(commit, new, placed) if new else ())
    return [_stored_score(i.stored, placed) if i.stored else next(fresh) for i in images]


def _stored_statuses(commit: Commit, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The confidence and the status of each of the `batch_rows` of a split."""
    found = label_split(commit, name)
    return found.confidence, np.array(STATUSES)[found.status]


def _new_scores(commit: Commit, images: Sequence[Located], placed: _Placed) -> list[Score]:
    features = np.concatenate([image.features for image in images])
    columns = read_model(commit).look_up(features, np.full(len(images), -1), *read_index(commit))
    paths, blank = np.array([image.name for image in images]), np.full(len(images), "", TEXT)
    columns |= {"path": paths, "label": blank, "status": blank}
    if not is_placed(commit):
        return _scores(columns)
    keys = np.array([image.key for image in images], np.uint64)
    batch = Batch(keys, keys, columns["predicted_index"], columns["confidence"])
    columns |= place_images(commit, features, batch)
    status = statuses(columns["confidence"], columns["novelty"], ACCURACY)
    columns["status"] = np.array(STATUSES)[status]
    # The rest of a file's split has told the run more about it than these files can.
    for split in commit.splits.values():
        held = split.keys(batch_rows(split))
        if len(at := np.flatnonzero(np.isin(keys, held))):
            order = np.argsort(held)
            rows = order[held.searchsorted(keys[at], sorter=order)]
            columns["confidence"][at], columns["status"][at] = (c[rows] for c in placed(split.name))
    return _scores(columns)


def _stored_score(row: Stored, placed: _Placed) -> Score:
    """What the run gave a stored image."""
    columns = {each.name: row.read(each.name) for each in fields(Score) if each.name != "status"}
    place = row.row - batch_rows(row.split).start
    if np.isnan(columns["confidence"][0]) or not columns["predicted"][0]:
        status = ""
    elif place >= 0:
        status = placed(row.split.name)[1][place]
    else:  # A labelled training image is in no batch.
        status = STATUSES[statuses(columns["confidence"], np.zeros(1), ACCURACY)[0]]
    return _scores(columns | {"status": np.array([status])})[0]


def _scores(columns: dict[str, np.ndarray]) -> list[Score]:
    """Turn columns into one `Score` a row. Signatures stay arrays, and the rest become scalars."""
    wanted = [columns[column.name] for column in fields(Score)]
    plain = [list(values) if values.ndim > 1 else values.tolist() for values in wanted]
    return [Score(*row) for row in zip(*plain, strict=True)]


@dataclass(frozen=True)
class Match:
    """A training image that resembles a query.

    Attributes
    ----------
    path, label : str
    similarity : float
        Its cosine with the query, from -1 to 1.
    row : int
        Its place in the `train` split.
    """

    path: str
    label: str
    similarity: float
    row: int


def nearest_matches(commit: Commit, image: Located, count: int) -> list[Match]:
    """Find the training images whose features are nearest to an image's.

    Parameters
    ----------
    commit : Commit
    image : Located
        If it is a stored training image, it is not its own match.
    count : int
        The most matches to return.

    Returns
    -------
    list of Match
        The nearest first.
    """
    train = commit.splits[TRAIN]
    most = min(count + 1, train.rows)
    found = search(image.features, *read_index(commit), count=most, probes=PROBES)
    return _matches(train, found, count, image.stored)


def signature_matches(commit: Commit, image: Located, count: int) -> list[Match]:
    """Find matches as `nearest_matches` does, but by signature. It reads every signature."""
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
    """What one feature adds to an image's distance from a prototype.

    Attributes
    ----------
    feature : int
        The feature's index.
    distance : float
        `abs(weight) * abs(value - mean)`.
    share : float
        Its part of the whole distance, from 0 to 1.
    value : float
        The image's value of the feature.
    mean, std, weight : float
        The prototype's values for the feature.
    """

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
    """Find the features that add most to an image's distance from a prototype.

    Parameters
    ----------
    prototypes : Prototypes
    features : array of shape (1, feature)
    index : int
        The class to hold the image against.
    count : int
        The most terms to return.

    Returns
    -------
    list of Term
        The largest first.
    """
    (terms,) = prototypes.distance_terms(features, np.array([index])).astype(float)
    mean, std, weights = prototypes.mean[index], prototypes.std[index], prototypes.weights[index]
    table = np.column_stack([terms, terms / (terms.sum() or 1), features[0], mean, std, weights])
    return [Term(int(f), *table[f].tolist()) for f in np.argsort(-terms, kind="stable")[:count]]
