"""Placing a batch: each image's confidence, novelty, proposed class and status.

`place` holds only a few numbers for each image. The steps that need features are handed to it, so
that the flow can run them on its workers, and a query in its own process.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from .novelty import LEAST_SHARE, new_share, novelty
from .proposals import CANDIDATE, LEAST_IMAGES, Clusters, cluster_novelty

STATUSES = ("labelled", "unsure", "new")
LABELLED, UNSURE, NEW = range(len(STATUSES))
ACCURACY = 0.97

#: The most images, and the most values of their features, that are compared with each other.
SECTION_ROWS, SECTION_VALUES = 16_384, 1 << 24
#: New images that pass for known ones are presumed to grow with those found, up to this share.
HIDDEN_SHARE = 0.05
#: The least share of new images that is presumed outside the groups.
RARE_SHARE = 0.01
#: With this share of wrong predictions, new images are as likely outside the groups as anywhere.
HARD = 0.08


class Batch(NamedTuple):
    """Images to place. Each field has the shape (n,).

    Attributes
    ----------
    keys, copy_keys
        The key of each image's content, and a number that it shares with its copies.
    predicted, confidence
        From its `Assessment`.
    """

    keys: np.ndarray
    copy_keys: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray


def place(
    batch: Batch,
    width: int,
    weigh: Callable[[list[np.ndarray]], Iterable[np.ndarray]],
    cluster: Callable[[np.ndarray], Clusters],
) -> dict[str, np.ndarray]:
    """Find the new images of a batch, and group them. The order of its rows does not matter.

    Parameters
    ----------
    batch : Batch
        At least one image.
    width : int
        The number of features.
    weigh : callable
        Takes some arrays of rows, and gives the `novelty_evidence` for each array.
    cluster : callable
        Takes rows in a shuffled order, and returns their `Clusters`.

    Returns
    -------
    dict of arrays of shape (n,)
        The columns `confidence`, `novelty` and `proposed_class`.
    """
    keys, rows, inverse = np.unique(batch.keys, return_index=True, return_inverse=True)
    # Images that are taken for the same class stay together, so that a rare new class does too.
    order = np.argsort(batch.predicted[rows], kind="stable")
    size = min(SECTION_ROWS, max(SECTION_VALUES // width, 1024))
    sections = [np.sort(part) for part in np.array_split(order, -(-len(order) // size))]
    evidence = np.empty(len(rows), np.float32)
    evidence[np.concatenate(sections)] = np.concatenate([*weigh([rows[s] for s in sections])])
    share = new_share(evidence)
    chances, names = novelty(evidence, share), np.full(len(rows), "", np.dtypes.StringDType())

    candidates, whole = np.flatnonzero(chances > CANDIDATE), np.full(len(rows), np.nan)
    if len(candidates) >= LEAST_IMAGES:
        clusters, copy_keys = cluster(rows[candidates]), batch.copy_keys[rows[candidates]]
        found = float(np.mean(chances >= 0.5))
        whole[candidates] = cluster_novelty(clusters, chances[candidates], copy_keys, found)
        kept = whole[candidates] >= 0.5
        names[candidates[kept]] = _names(clusters.numbers[kept], keys[candidates[kept]])

    # New images escape the groups, or pass for known ones altogether, about as often as the known
    # classes are confused. So the groups alone are no reason to doubt the rest of an easy batch.
    known = chances < 0.5
    confused = 1 - float(batch.confidence[rows[known]].mean()) if known.any() else 0
    escaped = share * min(max(confused / HARD, share), 1)
    # It takes some images to show that a batch is clean.
    least = max(LEAST_SHARE / len(rows) ** 0.5, RARE_SHARE)
    alone = np.fmin(novelty(evidence, max(escaped, least)), whole)
    chances = np.where(names == "", alone, np.fmax(chances, whole)).astype(np.float32)
    hidden = confused * min(float(np.mean(chances >= 0.5)), HIDDEN_SHARE)
    confidence = (batch.confidence * (1 - chances[inverse]) * (1 - hidden)).astype(np.float32)
    return {"confidence": confidence, "novelty": chances[inverse], "proposed_class": names[inverse]}


def _names(clusters: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Name each cluster after its lowest key, which few changes to the cluster alter."""
    _, first, inverse = np.unique(clusters, return_index=True, return_inverse=True)
    # Read backwards, since the lowest keys all begin with zeros.
    texts, digits = [f"{key:016x}"[::-1] for key in keys[first].tolist()], 6
    while len({text[:digits] for text in texts}) < len(texts):
        digits += 1
    return np.array([f"new-{text[:digits]}" for text in texts], str)[inverse]


def statuses(confidence: np.ndarray, novelty: np.ndarray, accuracy: float) -> np.ndarray:
    """Label as many images as the accuracy allows, from the most confident down.

    Parameters
    ----------
    confidence, novelty : arrays of shape (n,)
        From `place`.
    accuracy : float
        The least mean confidence of the labelled images. Each must also be likelier right than not.

    Returns
    -------
    int8 array of shape (n,)
        Places in `STATUSES`. Images of equal confidence are labelled together or not at all.
    """
    levels, counts = np.unique(confidence[confidence > 0.5], return_counts=True)
    levels, counts = levels[::-1], counts[::-1]
    means = np.cumsum(levels * counts, dtype=float) / np.cumsum(counts)
    cut = levels[means >= accuracy].min(initial=np.inf)
    return np.select([novelty >= 0.5, confidence >= cut], [NEW, LABELLED], UNSURE).astype(np.int8)
