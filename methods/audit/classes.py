"""What can be wrong with a whole class: it is two things, it is nothing, or it repeats another.

All three tests work on a sample of each class's features at unit length. They compare mean
products of two different images, which unlike the length of a mean do not depend on the number of
images. Every limit is relative to the collection, so that it serves any model.

`profile_class` sums up each class, and `survey` sets the sums against each other. The survey then
answers `incoherent_classes` and `overlapping_classes`, and gives `smaller_part` its backdrop.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

CLASS_SAMPLE = 128  # the most images of a class that are looked at
LEAST_IMAGES = 8  # a class with fewer gets no finding
RIVALS = 3  # of the classes that a class is taken for, those that it is compared with

# Features are good enough to judge classes by if the usual class has the higher coherence, or has
# the lower and is mostly recognised.
LEAST_COHERENCE, AMPLE_COHERENCE, RECOGNISED = 0.15, 0.25, 0.6

INCOHERENT = 0.2  # of the usual coherence
LONELY = 0.85  # of the usual closeness, which a class of a few distinct styles still reaches
OFF_TOPIC = 0.5  # a class with this share of off-topic images is incoherent in any case

SAME_DIRECTION = 0.92  # the least likeness of two classes that overlap
CONFUSED = 0.2  # and the least share of their images that are taken for each other
LEAST_OFFSET = 0.02  # the least coherence of each, as seen from the other classes' centre

LEAST_PART, LEAST_SHARE = 5, 0.15  # the smaller part's images, and its share of the class
OTHER_DIRECTION = 0.3  # the most likeness of two parts that are different things
LEAST_GAP = 3.75  # between the parts, in standard deviations; a halved normal cloud has 2.7
MOST_CROSSING = 0.15  # neighbours in the other part, where a random cut has 1
STRAY_CROSSING = 3  # and those of this many images, which a small class can have by chance
MEMBER = 1 / 3  # how far an image must reach from the other classes toward the part
MISLABELLED = 0.75  # a part with this share of doubted labels is a set of wrong labels


class Profile(NamedTuple):
    """The sums of one class's sample.

    Attributes
    ----------
    images : int
        The size of the sample.
    mean : array of shape (feature,)
    cosine : float
        The mean cosine between two of its images.
    near_cosine : float
        The mean cosine that an image reaches with the nearest tenth of the others.
    off_topic : float
        The share of them that belong to no class.
    predicted : dict of int to int
        How many of them were taken for the class itself, and for each of its `RIVALS`.
    """

    images: int
    mean: np.ndarray
    cosine: float
    near_cosine: float
    off_topic: float
    predicted: dict[int, int]


def profile_class(
    label: int, units: np.ndarray, predicted: np.ndarray, outlier: np.ndarray
) -> Profile:
    """Sum up the sample of a class.

    Parameters
    ----------
    label : int
        The class.
    units : array of shape (n, feature)
        Its features at unit length. There may be no rows.
    predicted : int array of shape (n,)
        The classes that they were taken for.
    outlier : bool array of shape (n,)
        Which of them are off topic.

    Returns
    -------
    Profile
    """
    count, cosines = len(units), units @ units.T
    rivals, votes = np.unique(predicted[predicted != label], return_counts=True)
    taken = {int(rivals[at]): int(votes[at]) for at in np.argsort(-votes, kind="stable")[:RIVALS]}
    taken[label] = count - int(votes.sum())
    mean = units.sum(axis=0) / max(count, 1)
    if count < 2:
        return Profile(count, mean, 0.0, 0.0, 0.0, taken)
    near = np.sort(cosines, axis=1)[:, -1 - max(round(count / 10), 1)]
    return Profile(count, mean, _mean_product(cosines), float(near.mean()), outlier.mean(), taken)


@dataclass(frozen=True)
class Backdrop:
    """The collection against which a class is judged.

    Attributes
    ----------
    total : array of shape (feature,)
        The sum of the classes' means.
    classes : int
        The number of classes in that sum.
    cosine : float
        The mean cosine between images of different classes, or 0 if there is only one class.
    usual, usual_near : float
        The median `coherence` of the classes, and that of their images with their nearest.
    telling : bool
        Whether the features are good enough to tell a bad class from the others.
    """

    total: np.ndarray
    classes: int
    cosine: float
    usual: float = 0.0
    usual_near: float = 0.0
    telling: bool = False

    def coherence(self, cosine: float) -> float:
        """Scale the mean cosine within a set: 0 if it is like a random draw, and 1 for copies."""
        return (cosine - self.cosine) / max(1 - self.cosine, 1e-6)

    def origin(self, *means: np.ndarray) -> tuple[np.ndarray, float]:
        """Find the point from which to take the directions of some classes, given their `means`.

        Returns
        -------
        centre : array of shape (feature,)
            The mean of all the other classes, or zero if there are none.
        stretch : float
            A few classes lie off the true centre, and any two directions from there have that
            offset in common. This factor restores the angle between them.
        """
        others = self.classes - len(means)
        if others < 1:
            return np.zeros_like(self.total), 1.0
        return (self.total - np.sum(means, axis=0)) / others, (others + 1) / others


def survey(profiles: Sequence[Profile]) -> Backdrop:
    """Set the `profiles` of all classes against each other. Each class counts equally."""
    present = [profile for profile in profiles if profile.images]
    total, squares = np.zeros(len(profiles[0].mean)), 0.0
    for profile in present:
        total += profile.mean
        squares += float(profile.mean @ profile.mean)
    pairs = len(present) * (len(present) - 1)
    cosine = float(total @ total - squares) / pairs if pairs else 0.0
    scale = Backdrop(total, len(present), cosine)
    figures = [
        (scale.coherence(p.cosine), scale.coherence(p.near_cosine), p.predicted[label] / p.images)
        for label, p in enumerate(profiles)
        if p.images > 1
    ]
    usual, near, recognised = np.quantile(figures or [(0.0,) * 3], 0.5, 0, method="higher").tolist()
    telling = usual >= (LEAST_COHERENCE if recognised >= RECOGNISED else AMPLE_COHERENCE)
    return replace(scale, usual=usual, usual_near=near, telling=telling)


def incoherent_classes(profiles: Sequence[Profile], backdrop: Backdrop) -> dict[int, float]:
    """Find the classes whose images are hardly more alike than images of different classes.

    Parameters
    ----------
    profiles : sequence of Profile
        One for each class.
    backdrop : Backdrop
        Their `survey`.

    Returns
    -------
    dict of int to float
        The classes, each with the share of the usual coherence that it lacks, or else with the
        share of its images that are off topic.
    """
    found = {}
    for label, profile in enumerate(profiles):
        if profile.images < LEAST_IMAGES or not backdrop.telling:
            continue
        share = backdrop.coherence(profile.cosine) / backdrop.usual
        lonely = backdrop.coherence(profile.near_cosine) < LONELY * backdrop.usual_near
        if share < INCOHERENT and lonely:
            found[label] = min(1 - share, 1)
        elif profile.off_topic >= OFF_TOPIC:
            found[label] = profile.off_topic
    return found


def overlapping_classes(
    profiles: Sequence[Profile], backdrop: Backdrop
) -> dict[tuple[int, int], float]:
    """Find the pairs of classes that are often taken for each other, and lie in one direction.

    Parameters
    ----------
    profiles : sequence of Profile
        One for each class.
    backdrop : Backdrop
        Their `survey`.

    Returns
    -------
    dict of (int, int) to float
        The pairs, the lower class first, each with the likeness of its two classes.
    """
    rivals = ((label, rival) for label, own in enumerate(profiles) for rival in own.predicted)
    found = {}
    for pair in sorted({(min(pair), max(pair)) for pair in rivals if pair[0] != pair[1]}):
        one, other = (profiles[label] for label in pair)
        if min(one.images, other.images) < LEAST_IMAGES:
            continue
        if (_mistaken(one, *pair) + _mistaken(other, *pair[::-1])) / 2 < CONFUSED:
            continue
        centre, stretch = backdrop.origin(one.mean, other.mean)
        within = [p.cosine + float((centre - 2 * p.mean) @ centre) for p in (one, other)]
        # Classes that hardly leave the centre have no direction to compare.
        if min(within) < max(LEAST_OFFSET * (1 - backdrop.cosine), 1e-6):
            continue
        between = float((one.mean - centre) @ (other.mean - centre))
        if (likeness := _likeness(between, *within, stretch=stretch)) >= SAME_DIRECTION:
            found[pair] = min(likeness, 1)
    return found


def _mistaken(profile: Profile, label: int, rival: int) -> float:
    """Of a class's images that were taken for it or for a rival, the share that the rival took."""
    lost = profile.predicted.get(rival, 0)
    return lost / max(lost + profile.predicted[label], 1)


def _likeness(between: float, *within: float, stretch: float) -> float:
    """The cosine that the means of two sets would have if the sets had endless images."""
    return float(1 - stretch * (1 - between / np.sqrt(np.prod(within))))


@dataclass(frozen=True)
class SmallerPart:
    """The smaller of the two things that a class holds.

    Attributes
    ----------
    centre : array of shape (feature,)
        The mean of the other classes.
    own, rest : arrays of shape (feature,)
        The means of the smaller and of the larger part, from that centre.
    reach : float
        The share of `own` that a member must reach.
    score : float
        How unlike each other the parts are, from 0 to 1.
    """

    centre: np.ndarray
    own: np.ndarray
    rest: np.ndarray
    reach: float
    score: float

    def holds(self, units: np.ndarray) -> np.ndarray:
        """Whether each image, given as a row of features at unit length, belongs to this part."""
        own, rest = self.own @ self.own, self.rest @ self.rest
        along, across = ((units - self.centre) @ np.stack([self.own, self.rest], axis=1)).T
        # An image that is like neither part has some other fault.
        return (2 * along - own > 2 * across - rest) & (along > self.reach * own)


def smaller_part(units: np.ndarray, doubted: np.ndarray, backdrop: Backdrop) -> SmallerPart | None:
    """Test whether a class is two things, as unlike each other as two classes are.

    Parameters
    ----------
    units : array of shape (n, feature)
        The sample that the class's profile was made from.
    doubted : bool array of shape (n,)
        Which of those images seem to have a wrong label.
    backdrop : Backdrop
        The `survey` of the collection.

    Returns
    -------
    SmallerPart or None
    """
    least = max(LEAST_PART, LEAST_SHARE * len(units))
    if len(units) < 2 * least or not backdrop.telling:
        return None
    centre, stretch = backdrop.origin(units.mean(axis=0))
    offsets = units - centre
    products, cosines = offsets @ offsets.T, units @ units.T
    for small in _cuts(products, least):
        sides = small, ~small
        # A part that holds together no better than a junk class is some strays, and not a thing.
        coherence = min(backdrop.coherence(_mean_product(cosines[np.ix_(s, s)])) for s in sides)
        within = [_mean_product(products[np.ix_(side, side)]) for side in sides]
        if coherence < INCOHERENT * backdrop.usual or min(within) < 1e-6:
            continue
        likeness = _likeness(products[np.ix_(*sides)].mean(), *within, stretch=stretch)
        if likeness > OTHER_DIRECTION or doubted[small].mean() >= MISLABELLED:
            continue
        crossing = _crossing(cosines, small) - STRAY_CROSSING / len(units)
        if crossing <= MOST_CROSSING and _gap(products, small) >= LEAST_GAP:
            own, rest = (offsets[side].mean(axis=0) for side in sides)
            return SmallerPart(centre, own, rest, 1 - (1 - MEMBER) / stretch, min(1 - likeness, 1))
    return None


def _mean_product(products: np.ndarray) -> float:
    """The mean of a square matrix without its diagonal."""
    return float(products.sum(dtype=float) - products.trace(dtype=float)) / (
        len(products) * (len(products) - 1)
    )


def _cuts(products: np.ndarray, least: float) -> list[np.ndarray]:
    """The smaller sides of some cuts by two means, the best first, from the rows' products.

    The search starts from either end of three principal axes, since a few strays may own the first,
    and a small part would be lost in one half. Both sides of a cut have `least` rows or more.
    """
    means, count = products.mean(axis=0), len(products)
    products = products - means - means[:, None] + means.mean()
    axes = np.linalg.eigh(products)[1].T[-3:]
    cuts = {}
    for ranks in np.vstack([axes, -axes]).argsort(axis=1).argsort(axis=1):
        side = _settle(products, ranks < count / 4)
        # Of equal sides the first row's is the larger, whatever sign the axis came with.
        side = side if 2 * side.sum() + side[0] <= count else ~side
        if (size := side.sum()) >= least:
            cuts[side.tobytes()] = side @ products @ side / (size * (count - size)), side
    return [side for _, side in sorted(cuts.values(), key=lambda cut: -cut[0])]


def _settle(products: np.ndarray, side: np.ndarray) -> np.ndarray:
    """Move rows to the side whose other rows are nearer, until none moves.

    Among many features, a row is always near a small mean that it is itself a part of.
    """
    lengths = products.diagonal()
    for _ in range(10):
        sides = np.stack([side, ~side])
        sizes = sides.sum(axis=1, keepdims=True)
        if sizes.min() < 2:
            break
        toward = sides @ products / sizes
        distances = lengths - 2 * toward + (toward * sides).sum(axis=1, keepdims=True) / sizes
        costs = distances * sizes / np.where(sides, sizes - 1, sizes + 1)
        before, side = side, costs[0] < costs[1]
        if (side == before).all():
            break
    return side


def _gap(products: np.ndarray, side: np.ndarray) -> float:
    """The distance between two sides along the line that joins them, in standard deviations."""
    sides = np.stack([side, ~side])
    others = sides @ products - sides * products.diagonal()
    places = np.subtract(*(others / (sides.sum(axis=1, keepdims=True) - sides)))
    one, other = places[side], places[~side]
    spread = np.sqrt((len(one) * one.var() + len(other) * other.var()) / (len(places) - 2))
    return float((one.mean() - other.mean()) / max(spread, 1e-9))


def _crossing(cosines: np.ndarray, small: np.ndarray) -> float:
    """The share of near neighbours that lie across a cut, against that share for a random cut."""
    nearest = np.argsort(-cosines, axis=1)[:, 1 : 1 + small.sum() // 2]
    return float((small[nearest] != small[:, None]).mean() / (2 * small.var()))
