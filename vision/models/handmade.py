"""The hand-made descriptors that can stand in for a network."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from PIL import Image

#: Each descriptor's options, with the default and the values allowed.
DESCRIPTORS: dict[str, dict[str, tuple[int, range]]] = {
    "phog": {
        "levels": (3, range(6)),
        "bins": (20, range(2, 181)),
        "angle": (180, range(180, 361, 180)),
    },
    "gist": {},
}


def descriptor(kind: str, options: Mapping[str, int]) -> Callable[[Image.Image], np.ndarray]:
    if kind == "gist":
        from ..descriptors.gist import gist

        return gist
    from ..descriptors.phog import phog

    return partial(phog, **options)
