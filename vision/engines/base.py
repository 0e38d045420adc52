"""What every engine offers, and the probe images on which one is compared with float32."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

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
            The uint8 pixels. The height and width may differ from batch to batch.

        Returns
        -------
        ndarray of shape (n_all_images, n_features)
            The float32 features, in order.
        """
        ...


class EngineError(Exception):
    """This engine cannot run the model faithfully. The message says why."""


def probe_pixels(preprocessing: Preprocessing) -> list[np.ndarray]:
    """Return scikit-learn's two photographs, whole and in part, as a network's four inputs."""
    from sklearn.datasets import load_sample_image

    china, flower = (Image.fromarray(load_sample_image(n)) for n in ("china.jpg", "flower.jpg"))
    parts = china.crop((80, 100, 360, 380)), flower.crop((170, 20, 470, 420))
    return [preprocessing(image) for image in (china, flower, *parts)]


def one_by_one(engine: Engine, images: Iterable[np.ndarray]) -> np.ndarray:
    """Compute the features of some inputs whose shapes may differ, each in a batch of its own."""
    return engine(np.stack([image]) for image in images)


def pack_probe(images: Sequence[np.ndarray], features: np.ndarray) -> dict[str, Any]:
    """Lay out some inputs and their float32 features as the arrays of an .npz file."""
    shapes = np.array([image.shape for image in images])
    pixels = np.zeros((len(images), *shapes.max(axis=0)), np.uint8)
    for number, image in enumerate(images):
        pixels[number, : image.shape[0], : image.shape[1]] = image
    return {"pixels": pixels, "shapes": shapes, "features": features}


def unpack_probe(arrays: Mapping[str, np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the inputs and features that `pack_probe` laid out. Format 1 had no `shapes`."""
    pixels = arrays["pixels"]
    pairs = zip(pixels, arrays.get("shapes", [pixels.shape[1:]] * len(pixels)), strict=True)
    return [image[:height, :width] for image, (height, width, _) in pairs], arrays["features"]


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
