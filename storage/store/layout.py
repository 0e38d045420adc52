"""How a commit keeps the place of each image on the map of the collection."""

import numpy as np

from .commits import Commit

_ARRAY = "map"


def read_map(commit: Commit) -> np.ndarray | None:
    """Read the two coordinates, from 0 to 1, of the image at each position.

    Returns None for a commit that was made before typica drew maps.
    """
    stored = commit.relative(commit.model.child(_ARRAY)) in commit.files
    return commit.model.read(_ARRAY) if stored else None


def write_map(commit: Commit, places: np.ndarray) -> None:
    """Store the `places` of a draft's images, of shape (position, 2)."""
    commit.model.put(_ARRAY, places.astype(np.float32), ["position", "axis"])
