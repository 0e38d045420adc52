"""The bins of a histogram, for any finite values."""

import numpy as np


def bin_edges(values: np.ndarray, count: int) -> np.ndarray:
    """The edges of `count` equal bins over `values`, even if those are all but equal.

    NumPy's own refuse a range that is too narrow for the values' precision.
    """
    low, high = float(values.min()), float(values.max())
    margin = 0.0
    if high == low:
        margin = abs(low) / 2 if low else 0.5
    return np.linspace(low - margin, high + margin, count + 1)
