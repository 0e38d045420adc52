"""What an engine is: something that turns batches of pixels into features."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np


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
