"""Rows of features: their directions, and batches of them that bound memory."""

import numpy as np

BATCH_ELEMENTS = 1 << 21


def unit(vectors: np.ndarray) -> np.ndarray:
    """Rows at unit length, as float32. A row of zeros stays so."""
    vectors = np.asarray(vectors, np.float32)
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    extreme = ~((lengths > 1e-15) & (lengths < 1e15))[:, 0]
    units = vectors / np.where(extreme[:, None], 1, lengths)
    if extreme.any():  # Their squares are beyond float32.
        rows = vectors[extreme].astype(np.float64)
        units[extreme] = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
    return units


def saturated(values: np.ndarray) -> np.ndarray:
    """Values as float32. Those beyond its range become its largest number, and not infinity."""
    largest = float(np.finfo(np.float32).max)
    return np.clip(values, -largest, largest).astype(np.float32)


def batches(rows: int, width: int) -> list[slice]:
    """Slices of `rows` rows, such that a temporary array `width` wide stays small."""
    step = max(BATCH_ELEMENTS // width, 256)
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]
