"""Rows of features: their directions, and batches of them that bound memory."""

import numpy as np

BATCH_ELEMENTS = 1 << 21


def unit(vectors: np.ndarray) -> np.ndarray:
    """Rows at unit length, as float32. A row of zeros stays so."""
    vectors = np.asarray(vectors, np.float32)
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return vectors / np.where(lengths > 0, lengths, 1)


def batches(rows: int, width: int) -> list[slice]:
    """Slices of `rows` rows, such that a temporary array `width` wide stays small."""
    step = max(BATCH_ELEMENTS // width, 256)
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]
