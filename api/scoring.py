"""Images against a store's prototypes, with no server or cluster."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import numpy as np

from ..errors import TypicaError
from ..methods.description import describe
from ..methods.neighbours import search
from ..methods.ranking import Images, assess
from ..storage import prototypes as stored
from ..storage.commits import Commit
from ..storage.store import Store
from .locating import Stored, find_stored, name_of
from .models import Image, extract_images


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


@dataclass(frozen=True)
class Unusable:
    path: str
    reason: str


@dataclass(frozen=True)
class Scores:
    """Both lists keep the order in which the images were given."""

    scores: list[Score]
    failures: list[Unusable]


def score(store: str | os.PathLike[str], images: Image | Sequence[Image]) -> Scores:
    """Describe each image as `run` would in an unlabelled split.

    An image is a path or URL, a file's bytes, or pixels. The path of an image that the store
    holds gives its stored scores. Images that cannot be used are listed, unless all are so.
    """
    if isinstance(images, str | os.PathLike | bytes | np.ndarray):
        images = [images]
    opened = Store.open(os.fspath(store))
    commit = opened.latest()
    names = [name_of(image, place) for place, image in enumerate(images)]
    scores: dict[int, Score] = {}
    new: list[int] = []
    for place, image in enumerate(images):
        if row := find_stored(commit, image):
            scores[place] = stored_score(row)
        else:
            new.append(place)
    failures = []
    if new:
        extracted = extract_images(opened, [images[place] for place in new])
        problems = dict(zip(new, extracted.problems, strict=True))
        failures = [Unusable(names[place], why) for place, why in problems.items() if why]
        if usable := [place for place, why in problems.items() if not why]:
            found = score_features(commit, extracted.features, [names[place] for place in usable])
            scores.update(zip(usable, found, strict=True))
    if failures and not scores:
        path, reason = failures[0].path, failures[0].reason
        raise TypicaError(f"{path} cannot be used ({reason}): give a whole image file.")
    return Scores([scores[place] for place in sorted(scores)], failures)


def score_features(commit: Commit, features: np.ndarray, paths: Sequence[str]) -> list[Score]:
    """Describe unlabelled rows of `features`, (n, feature), which the results call `paths`."""
    labels, names = np.full(len(features), -1), stored.class_names(commit)
    neighbours = search(features, *stored.read_index(commit))
    verdicts = assess(stored.read_judge(commit), Images(features, labels, neighbours))
    model = stored.read_prototypes(commit.model), stored.read_reference(commit.model)
    columns = vars(describe(*model, features, labels, verdicts.predicted, verdicts.fit)) | {
        "path": np.array(paths),
        "label": np.full(len(features), ""),
        "predicted": names[verdicts.predicted],
        "suggested_label": names[verdicts.suggested],
        "suspicion": verdicts.suspicion,
        "review": verdicts.review,
    }
    return _scores(columns)


def stored_score(row: Stored) -> Score:
    """What the run gave a stored image."""
    return _scores({column.name: row.read(column.name) for column in fields(Score)})[0]


def _scores(columns: dict[str, np.ndarray]) -> list[Score]:
    plain = {name: list(v) if v.ndim > 1 else v.tolist() for name, v in columns.items()}
    return [
        Score(**dict(zip(plain, row, strict=True))) for row in zip(*plain.values(), strict=True)
    ]
