"""Questions about single images, answered with no server or cluster."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..analysis.lookup import (
    Image,
    Match,
    Score,
    Term,
    _signature_matches,
    largest_terms,
    locate,
    locate_all,
    nearest_matches,
    scores_of,
)
from ..errors import Failure, TypicaError
from ..flows.options import Location
from ..report.figures import draw_explanation
from ..storage.files import replacing, require_not_input, require_suffix
from ..storage.store.commits import TRAIN
from ..storage.store.models import class_names, read_prototypes
from ..storage.store.root import Store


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


IMAGES = 6


@dataclass(frozen=True)
class Explanation:
    score: Score
    #: The class whose prototype the image is held against: its label, or else the predicted one.
    against: str
    #: The median distance of that class's training images.
    usual_distance: float
    #: The largest terms of the distance, the largest first.
    terms: list[Term]
    most_typical: list[str]
    nearest: list[Match]

    def lines(self) -> list[str]:
        score = self.score
        likelier = f" Its label is in doubt: {score.suggested_label} is likelier."
        return [
            f"{score.path} has typicality {score.typicality:.2f} "
            f"in {self.against or 'the collection'}.{likelier if score.review else ''}",
            f"Semantic value {score.semantic_value:.4g}; distance {score.distance:.4g}, "
            f"where the median is {self.usual_distance:.4g}.",
            "",
            "Feature  Share of distance      Value  Class mean  Class std",
            *(
                f"{t.feature:7} {t.share:18.1%} {t.value:10.3g} {t.mean:11.3g} {t.std:10.3g}"
                for t in self.terms
            ),
            "",
            "Most typical:",
            *(f"  {path}" for path in self.most_typical),
            "Nearest:",
            *(f"  {match.similarity:.3f}  {match.path}  {match.label}" for match in self.nearest),
        ]


def explain(store: Location, image: Image, *, picture: Location | None = None) -> Explanation:
    """Break an image's distance into features, beside the most typical and the nearest images.

    `image` is a file, or the path of an image that the store holds. `picture` is a .png to draw.
    """
    opened = Store.open(os.fspath(store))
    commit = opened.latest()
    located = locate(opened, commit, image)
    if picture:
        require_suffix(picture := os.fspath(picture), ".png")
        require_not_input(picture, commit, located.name)
    (score,) = scores_of(commit, [located])

    train, names = commit.splits[TRAIN], class_names(commit).tolist()
    index = names.index(score.label if score.label in names else score.predicted)
    members = slice(*train.bounds[index : index + 2]) if commit.classes else slice(0, train.rows)
    distances = train.read("distance", members)
    typical = members.start + np.argsort(-train.read("typicality", members), kind="stable")[:IMAGES]
    explanation = Explanation(
        score,
        names[index],
        float(np.median(distances.astype(float))),
        largest_terms(read_prototypes(commit.model), located.features, index),
        train.read("path", typical).tolist(),
        nearest_matches(commit, located, IMAGES),
    )
    if picture:
        own = located.thumbnail
        if stored := located.stored:
            (own,) = opened.thumbnails(stored.split, np.array([stored.row]))
        nearest = opened.thumbnails(train, np.array([m.row for m in explanation.nearest]))
        captions = [f"{m.label}\n{m.similarity:.2f}".strip() for m in explanation.nearest]
        with replacing(os.fspath(picture)) as file:
            draw_explanation(
                file,
                title=explanation.lines()[0],
                image=own,
                distance=score.distance,
                distances=distances,
                terms=explanation.terms,
                typical=opened.thumbnails(train, typical),
                nearest=list(zip(nearest, captions, strict=True)),
            )
    return explanation
