"""The zero-shot class of every stored image, which the fit works out once for the pages."""

from typing import Any, NamedTuple

import numpy as np

from ..arrays import Group

_GROUP = "predictions"


class StoredPredictions(NamedTuple):
    """A value for each position of a commit. A class is an index into the model's classes.

    Attributes
    ----------
    predicted : ndarray of int16
        The likeliest class, or -1 for a training image of a seen class.
    confidence : ndarray of float16
        Its probability.
    label : ndarray of int16
        The image's own class, or -1 if it has no label that the model knows.
    """

    predicted: np.ndarray
    confidence: np.ndarray
    label: np.ndarray


def write_predictions(model: Group, predictions: StoredPredictions, about: dict[str, Any]) -> None:
    """Store predictions beside a `model`, with what the pages say `about` that model."""
    group = model.child(_GROUP).make(about)
    for name, values in predictions._asdict().items():
        group.put(name, values, ["position"])


def read_predictions(model: Group) -> tuple[StoredPredictions, dict[str, Any]] | None:
    """Read what `write_predictions` stored. A model of typica 0.1 has None."""
    if "optional" not in model.attrs:
        return None
    group = model.child(_GROUP)
    return StoredPredictions(*map(group.read, StoredPredictions._fields)), group.attrs
