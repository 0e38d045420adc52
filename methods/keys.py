"""Keys: one number for each image, from which folds and samples derive.

A key follows the image's content. Results therefore do not depend on the names or the order of
the images, and exact copies are always treated alike.
"""

import numpy as np

FOLDS = 5


def fold_of(keys: np.ndarray) -> np.ndarray:
    """Return the fold of each key. Copies share a fold, so none can vouch for another's label."""
    return (keys % np.uint64(FOLDS)).astype(np.intp)


def sample_rows(keys: np.ndarray, size: int) -> np.ndarray:
    """Choose distinct images in a shuffled order that does not depend on the order of the rows.

    Parameters
    ----------
    keys : uint64 array of shape (n,)
    size : int
        The most rows to choose. A smaller sample is the start of a larger one.

    Returns
    -------
    rows : int array of shape (at most size,)
    """
    return np.unique(keys, return_index=True)[1][:size]
