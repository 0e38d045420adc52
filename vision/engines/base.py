"""What every engine offers, and the probe that holds one to float32's results."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np
from PIL import Image

from ..preprocessing import Preprocessing


class Engine(Protocol):
    #: Such as "openvino bf16" or "torch cuda float16".
    name: str
    #: The most images that one batch may hold.
    batch: int

    def __call__(self, batches: Iterable[np.ndarray]) -> np.ndarray:
        """Return the float32 features of all the batches, in order. Safe to call from threads."""
        ...


class EngineError(Exception):
    """This engine cannot run the model faithfully. The message says why."""


#: The default fidelity: the least mean cosine with float32, and the least for any one image.
MEAN_COSINE, LEAST_COSINE = 0.999, 0.99


def probe_pixels(preprocessing: Preprocessing) -> np.ndarray:
    """Scikit-learn's two photographs, whole and in part: shape (4, height, width, 3)."""
    from sklearn.datasets import load_sample_image

    photos = [Image.fromarray(load_sample_image(name)) for name in ("china.jpg", "flower.jpg")]
    parts = [photo.crop((80, 100, 360, 380)) for photo in photos]
    return np.stack([preprocessing(image) for image in photos + parts])


def cosines(features: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Row by row; NaN where the features are not finite."""
    one, other = features.astype(np.float64), reference.astype(np.float64)
    with np.errstate(invalid="ignore"):
        lengths = np.linalg.norm(one, axis=1) * np.linalg.norm(other, axis=1)
        return np.where((one == other).all(axis=1), 1, (one * other).sum(axis=1) / lengths)


def agrees(features: np.ndarray, reference: np.ndarray) -> bool:
    found = cosines(features, reference)
    return bool(found.mean() >= MEAN_COSINE and found.min() >= LEAST_COSINE)
