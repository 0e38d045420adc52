"""How well each class's name describes an image, according to an image-and-text model."""

from dataclasses import dataclass, replace

import numpy as np

from ..text import TextMap
from .embedding import class_sums

#: About the cosine that CLIP gives an image and a name that describes it.
_TRUE_NAME = 0.275
#: Keeps a class whose images hardly differ from the average image from magnifying that difference.
_RIDGE = 0.01


@dataclass(frozen=True)
class Names:
    """The classes' names in the text model's space. Call it on features to compare them.

    Attributes
    ----------
    text_map : TextMap
        Takes a store's features into that space.
    vectors : ndarray of shape (class, text axis)
        The embedding of each class's name.
    offsets : ndarray of shape (class,)
        Is added to the products with `vectors`.
    """

    text_map: TextMap
    vectors: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, text_map: TextMap, vectors: np.ndarray) -> "Names":
        """Take the names' unit `vectors` as they are."""
        return cls(text_map, vectors, np.full(len(vectors), -_TRUE_NAME, np.float32))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """The (image, class) *likeness*: a cosine, less the usual one of an image and its name."""
        return self.text_map(features) @ self.vectors.T + self.offsets

    def grounded(self, features: np.ndarray, labels: np.ndarray, seen: int) -> "Names":
        """Mend the names of seen classes that do not describe their images, such as "0" or "B7".

        Such a name is moved toward the class's images until it fits them as a true name would.

        Parameters
        ----------
        features : ndarray of shape (image, feature)
            Training images of every seen class.
        labels : ndarray of shape (image,)
            Their classes.
        seen : int
            The number of seen classes, which come first.

        Returns
        -------
        Names
            A copy in which the seen classes' images have a likeness of 0 to their own, on average.
        """
        means = class_sums(self.text_map(features), labels, seen) / np.bincount(labels)[:, None]
        centre, fits = means.mean(axis=0), (means * self.vectors[:seen]).sum(axis=1)
        apart = means - centre
        steps = np.maximum(_TRUE_NAME - fits, 0) / ((apart**2).sum(axis=1) + _RIDGE)
        vectors = self.vectors.copy()
        offsets = np.full(len(vectors), -np.maximum(fits, _TRUE_NAME).mean(), np.float32)
        vectors[:seen] += steps[:, None] * apart
        offsets[:seen] += steps * (_RIDGE - apart @ centre)
        return replace(self, vectors=vectors, offsets=offsets)
