"""What every engine offers, and the probe images on which one is compared with float32."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np
from PIL import Image

from ..preprocessing import Preprocessing

#: The default fidelity: the least mean cosine with float32, and the least for any one image.
MEAN_COSINE, LEAST_COSINE = 0.999, 0.99


class Engine(Protocol):
    """Runs a network on batches of pixels.

    Attributes
    ----------
    name : str
        Such as "openvino bf16" or "torch cuda float16".
    batch : int
        The most images that one batch may hold.
    """

    name: str
    batch: int

    def __call__(self, batches: Iterable[np.ndarray]) -> np.ndarray:
        """Compute the features of some batches. Several threads may call this at once.

        Parameters
        ----------
        batches : iterable of ndarray of shape (n_images, height, width, 3)
            The uint8 pixels.

        Returns
        -------
        ndarray of shape (n_all_images, n_features)
            The float32 features, in order.
        """
        ...


class EngineError(Exception):
    """This engine cannot run the model faithfully. The message says why."""


def probe_pixels(preprocessing: Preprocessing) -> np.ndarray:
    """Return scikit-learn's two photographs, whole and in part, of shape (4, height, width, 3)."""
    from sklearn.datasets import load_sample_image

    photos = [Image.fromarray(load_sample_image(name)) for name in ("china.jpg", "flower.jpg")]
    parts = [photo.crop((80, 100, 360, 380)) for photo in photos]
    return np.stack([preprocessing(image) for image in photos + parts])


def cosines(features: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Compare two sets of features, row by row.

    Parameters
    ----------
    features, reference : ndarray of shape (n_images, n_features)
        The features of the same images.

    Returns
    -------
    ndarray of shape (n_images,)
        The cosines. They are 1 for equal rows, and NaN where the features are not finite.
    """
    one, other = features.astype(np.float64), reference.astype(np.float64)
    with np.errstate(invalid="ignore"):
        lengths = np.linalg.norm(one, axis=1) * np.linalg.norm(other, axis=1)
        return np.where((one == other).all(axis=1), 1, (one * other).sum(axis=1) / lengths)


def agrees(features: np.ndarray, reference: np.ndarray) -> bool:
    """Tell whether `features` keep the default fidelity to the float32 features in `reference`."""
    found = cosines(features, reference)
    return bool(found.mean() >= MEAN_COSINE and found.min() >= LEAST_COSINE)
