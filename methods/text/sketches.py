"""Every image's embedding in a few bytes, and how well a text matches it.

A sketch is the image's nearest landmark, and its difference from that along the main axes of such
differences. The landmark keeps what is particular to a rare thing, which the axes would lose.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..vectors import batches, unit

#: CLIP was trained to multiply cosines by this before a softmax.
LOGIT_SCALE = 100.0

_SKETCH_BYTES = 96 << 20  # What a query reads of a large collection.
_LEAST_AXES = 64
_RIVALS = 1024
# Under 1, so that a general word still finds the images that a more exact word fits better.
_RIVALRY = 0.85
_USUAL_RIVALRY = 0.3


class Sketches(NamedTuple):
    """The sketches of some images.

    Attributes
    ----------
    landmark : int array of shape (n,)
        The nearest image of the sample.
    code : int8 array of shape (n, axis)
        The difference from it, in units of `step`.
    step : array of shape (n,)
    rivalry : array of shape (n,)
        About the cosine of the image with the words that fit it best, which a text has to beat.
    """

    landmark: np.ndarray
    code: np.ndarray
    step: np.ndarray
    rivalry: np.ndarray


@dataclass(frozen=True)
class Sketcher:
    """Makes sketches, and reads them.

    Attributes
    ----------
    anchors : array of shape (sampled, dimension)
        The embedding of each landmark.
    axes : array of shape (dimension, axis)
    """

    anchors: np.ndarray
    axes: np.ndarray

    def sketch(self, embeddings: np.ndarray, landmark: np.ndarray, words: np.ndarray) -> Sketches:
        """Sketch some unit `embeddings`, given their landmarks and the vocabulary's `words`."""
        differences = (embeddings - self.anchors[landmark]) @ self.axes
        step = np.maximum(np.abs(differences).max(axis=1), 1e-12) / 127
        code = np.rint(differences / step[:, None]).astype(np.int8)
        return Sketches(landmark, code, step, rivalry(embeddings, words))

    def embeddings(self, sketches: Sketches) -> np.ndarray:
        """Return the unit embeddings that some sketches stand for."""
        differences = sketches.code * sketches.step[:, None] @ self.axes.T
        return unit(self.anchors[sketches.landmark] + differences)

    def match(self, sketches: Sketches, text: np.ndarray) -> np.ndarray:
        """Score each image from 0 to 1, by how well the embedding of a `text` fits it."""
        along, cosines = text @ self.axes, (self.anchors @ text)[sketches.landmark]
        for batch in batches(len(cosines), 16 * len(along)):  # Each batch stays in the cache.
            cosines[batch] += sketches.step[batch] * (sketches.code[batch] @ along)
        return match_score(cosines, sketches.rivalry)


def fit_sketcher(
    anchors: np.ndarray, embeddings: np.ndarray, landmark: np.ndarray, images: int
) -> Sketcher:
    """Find the axes from some `embeddings` and their landmarks: fewer for more `images`."""
    differences = embeddings - anchors[landmark]
    axes = np.linalg.eigh(differences.T @ differences).eigenvectors[:, ::-1]
    return Sketcher(anchors, axes[:, : max(_SKETCH_BYTES // images, _LEAST_AXES)])


def rivalry(embeddings: np.ndarray, words: np.ndarray) -> np.ndarray:
    """A soft maximum of each image's cosines with some of the vocabulary's `words`.

    Some images have a high cosine with every text, and would otherwise top every search.
    """
    rivals = words[:: max(len(words) // _RIVALS, 1)].astype(np.float32).T
    found = np.empty(len(embeddings), np.float32)
    for batch in batches(len(embeddings), rivals.shape[1]):
        cosines = embeddings[batch] @ rivals
        best = cosines.max(axis=1)
        total = np.exp(LOGIT_SCALE * (cosines - best[:, None])).sum(axis=1)
        found[batch] = best + np.log(total) / LOGIT_SCALE
    return found


def match_score(cosines: np.ndarray, rivalry: np.ndarray) -> np.ndarray:
    """Turn images' cosines with a text into scores, of which a good match has over one half."""
    margin = cosines - _RIVALRY * rivalry - (1 - _RIVALRY) * _USUAL_RIVALRY
    return 1 / (1 + np.exp(-LOGIT_SCALE / 2 * margin - 1))
