"""Images against a store's prototypes, with no server or cluster."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import numpy as np

from ..errors import Failure
from ..methods.description import describe
from ..methods.neighbours import search
from ..methods.ranking import Images, assess
from ..storage import prototypes as stored
from ..storage.commits import Commit
from ..storage.store import Store
from .locating import Image, Located, Stored, locate_all
from .types import Location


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
class Scores:
    """Both lists keep the order in which the images were given."""

    scores: list[Score]
    failures: list[Failure]


def score(store: Location, images: Image | Sequence[Image]) -> Scores:
    """Describe each image as `run` would in an unlabelled split.

    An image is a path or URL, a file's bytes, or pixels. The path of an image that the store
    holds gives its stored scores. Images that cannot be used are listed, unless all are so.
    """
    opened = Store.open(os.fspath(store))
    commit = opened.latest()
    found, failures = locate_all(opened, commit, images)
    return Scores(scores_of(commit, found), failures)


def scores_of(commit: Commit, images: Sequence[Located]) -> list[Score]:
    new = [image for image in images if not image.stored]
    fresh = iter(_new_scores(commit, new) if new else ())
    return [_stored_score(image.stored) if image.stored else next(fresh) for image in images]


def _new_scores(commit: Commit, images: Sequence[Located]) -> list[Score]:
    features = np.concatenate([image.features for image in images])
    labels, names = np.full(len(features), -1), stored.class_names(commit)
    neighbours = search(features, *stored.read_index(commit))
    verdicts = assess(stored.read_judge(commit), Images(features, labels, neighbours))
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
