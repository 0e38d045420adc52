"""New images through a store's model, in this process."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..errors import TypicaError
from ..storage.records import read_bytes
from ..storage.store import Store
from ..tasks.models import Seat, extractor_of
from ..vision.extractor import Extracted
from ..vision.identity import PRECOMPUTED

Image = str | Path | bytes | np.ndarray


def extract_images(store: Store, images: Sequence[Image]) -> Extracted:
    """Each image is a path or URL, a file's bytes, or pixels. Bad ones are listed, not raised."""
    if store.identity.library == PRECOMPUTED:
        raise TypicaError(
            f"{store.url} was made from precomputed features, so it has no model for new images: "
            "add their features with `typica run FILE.npz --split NAME`."
        )
    contents = (
        image if isinstance(image, bytes | np.ndarray) else read_bytes(os.fspath(image))
        for image in images
    )
    return extractor_of(store, Seat(single=True))(contents)


def features_of(store: Store, images: Sequence[Image]) -> np.ndarray:
    """Return one row of features for each image, or raise for the first that is unusable."""
    extracted = extract_images(store, images)
    for place, (image, problem) in enumerate(zip(images, extracted.problems, strict=True)):
        if problem:
            name = image if isinstance(image, str | Path) else f"Image {place}"
            raise TypicaError(f"{name} cannot be used ({problem}): give a whole image file.")
    return extracted.features
