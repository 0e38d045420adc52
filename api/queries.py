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
    largest_terms,
    locate,
    locate_all,
    nearest_matches,
    scores_of,
    signature_matches,
)
from ..errors import Failure, TypicaError
from ..flows.parameters import Location
from ..storage.files import replacing, require_not_input, require_suffix
from ..storage.store.commits import TRAIN
from ..storage.store.models import class_names, read_prototypes
from ..storage.store.root import Store
from ..wordnet import readable

#: How many typical images, and how many nearest ones, an explanation shows.
_SHOWN = 6


@dataclass(frozen=True)
class Scores:
    """The scores of some images. Both lists keep the order in which the images were given.

    Attributes
    ----------
    scores : list of Score
        One for each usable image.
    failures : list of Failure
        The images that could not be used.
    """

    scores: list[Score]
    failures: list[Failure]


def score(store: Location, images: Image | Sequence[Image]) -> Scores:
    """Describe images against the stored prototypes, as `run` would in an unlabelled split.

    A stored image gets its stored scores. The others are one batch, in which images of a new class
    give each other away, so their `confidence` and `status` are surest when they come together.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that a run has finished.
    images : image or sequence of images
        A path or URL, a file's bytes, an array of pixels, or the path of a stored image as
        `export` lists it, such as "cat/1.jpg" or "val/cat/1.jpg". A folder or an archive stands for
        all the images in it.

    Returns
    -------
    Scores

    Raises
    ------
    TypicaError
        If none of the images can be used.

    Examples
    --------
    >>> api.score("out", "photos/val/cross/1000.png").scores[0].predicted
    'cross'
    """
    opened = Store.open(os.fspath(store))
    commit = opened.latest()
    found, failures = locate_all(opened, commit, images)
    return Scores(scores_of(commit, found), failures)


@dataclass(frozen=True)
class Similar:
    """The training images that are most like one image.

    Attributes
    ----------
    image : str
        The name of the image that was asked about.
    matches : list of Match
        The most similar first.
    """

    image: str
    matches: list[Match]


def similar(
    store: Location,
    image: Image,
    *,
    count: int = 10,
    by: Literal["features", "signature"] = "features",
) -> Similar:
    """Find the training images that are nearest to an image. A stored image is itself left out.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that a run has finished.
    image : image
        A path or URL, a file's bytes, an array of pixels, or the path of a stored image as
        `export` lists it, such as "cat/1.jpg" or "val/cat/1.jpg".
    count : int, default=10
        How many images to list.
    by : {"features", "signature"}, default="features"
        Features find what looks alike. Signatures favour images of the same predicted class.

    Returns
    -------
    Similar

    Raises
    ------
    TypicaError
        If the image cannot be used, or `count` is under 1.

    Examples
    --------
    >>> api.similar("out", "val/cross/1000.png", count=5).matches[0].label
    'cross'
    """
    if by not in ("features", "signature"):
        raise TypicaError(f"Cannot search by {by!r}: choose features or signature.")
    if count < 1:
        raise TypicaError(f"Cannot list {count} images: ask for one or more.")
    opened = Store.open(os.fspath(store))
    commit = opened.latest()
    located = locate(opened, commit, image)
    find = nearest_matches if by == "features" else signature_matches
    return Similar(located.name, find(commit, located, count))


@dataclass(frozen=True)
class Explanation:
    """Why an image scored as it did.

    Attributes
    ----------
    score : Score
        The image's scores.
    against : str
        The class whose prototype it is held against: its label, or else the predicted class.
    usual_distance : float
        The median distance of that class's training images.
    terms : list of Term
        The features that add most to its distance, the largest first.
    most_typical : list of str
        The paths of the class's most typical training images.
    nearest : list of Match
        The training images that are nearest to it.
    """

    score: Score
    against: str
    usual_distance: float
    terms: list[Term]
    most_typical: list[str]
    nearest: list[Match]

    def lines(self) -> list[str]:
        """The explanation as the command prints it."""
        score = self.score
        doubt = (
            f" Its label is in doubt: {readable(score.suggested_label)} is likelier." * score.review
        )
        doubt += " It seems to belong to no class of the collection." * score.outlier
        return [
            f"{score.path} has typicality {score.typicality:.2f} "
            f"in {readable(self.against) or 'the collection'}.{doubt}",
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
            *(f"  {m.similarity:.3f}  {m.path}  {readable(m.label)}" for m in self.nearest),
        ]


def explain(store: Location, image: Image, *, picture: Location | None = None) -> Explanation:
    """Break an image's distance down by feature, and list the most typical and the nearest images.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that a run has finished.
    image : image
        A path or URL, a file's bytes, an array of pixels, or the path of a stored image as
        `export` lists it, such as "cat/1.jpg" or "val/cat/1.jpg".
    picture : str or path-like, optional
        A .png file in which to draw the explanation.

    Returns
    -------
    Explanation

    Raises
    ------
    TypicaError
        If the image cannot be used, or the picture cannot be written.

    Examples
    --------
    >>> api.explain("out", "val/cross/1000.png").against
    'cross'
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
    typical = members.start + np.argsort(-train.read("typicality", members), kind="stable")[:_SHOWN]
    explanation = Explanation(
        score,
        names[index],
        float(np.median(distances.astype(float))),
        largest_terms(read_prototypes(commit.model), located.features, index),
        train.read("path", typical).tolist(),
        nearest_matches(commit, located, _SHOWN),
    )
    if picture:
        from ..report.figures import draw_explanation  # matplotlib is slow to import

        own = located.thumbnail
        if stored := located.stored:
            (own,) = opened.thumbnails(stored.split, np.array([stored.row]))
        nearest = opened.thumbnails(train, np.array([m.row for m in explanation.nearest]))
        captions = [f"{readable(m.label)}\n{m.similarity:.2f}".strip() for m in explanation.nearest]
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
