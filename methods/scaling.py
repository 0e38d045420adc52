"""Features in units that the methods can work in, whatever units they came in.

Shrinkage, cosines and float32 all assume columns and rows of comparable, moderate size. Features
that are so already pass through untouched.
"""

import math
from dataclasses import dataclass

import numpy as np

from .vectors import batches

SCALING_SAMPLE = 512  # the training rows from which a scaling is found
WILD = 10  # a row or a column that is this many times the usual size is out of proportion
SHORT = 32  # a row that is this many times shorter than usual is as good as zero
_MODERATE = 1e-3, 1e6  # lengths that are safe in float32
_TRIMMED = 0.05  # of each column's values, the furthest, which do not count toward its spread
_COMMON_OFFSET = 15  # times the rows' spread, at which all their cosines pass 0.995
_ENOUGH_ROWS = 16  # fewer rows than this may be alike because they are copies


@dataclass(frozen=True)
class Scaling:
    """Maps features to `(features - offset) * factor`, and shortens wild rows.

    Attributes
    ----------
    length : float
        The usual length of a mapped row, or 0 if it is unknown and so no row is wild.
    offset, factor : float64 arrays of shape (feature,), or None
        Both are None for features that need no mapping.
    """

    length: float = 0.0
    offset: np.ndarray | None = None
    factor: np.ndarray | None = None

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """The mapped rows, as float32. A wild row keeps its direction at the usual length."""
        if self.factor is None and not self.wild(features).any():
            return features
        scaled = np.empty(features.shape, np.float32)
        for batch in batches(*features.shape):
            rows = self._mapped(features[batch].astype(np.float64))
            wild = self._too_long(rows)
            rows[wild] *= self.length / _lengths(rows[wild])[:, None]
            scaled[batch] = rows
        return scaled

    def wild(self, features: np.ndarray) -> np.ndarray:
        """Whether each row is over `WILD` times the usual length, once it is mapped."""
        parts = batches(*features.shape)
        found = (self._too_long(self._mapped(features[batch])) for batch in parts)
        return np.concatenate([np.zeros(0, bool), *found])

    def _mapped(self, features: np.ndarray) -> np.ndarray:
        return features if self.factor is None else (features - self.offset) * self.factor

    def _too_long(self, rows: np.ndarray) -> np.ndarray:
        return _lengths(rows) > (WILD * self.length if self.length else np.inf)


def fit_scaling(
    sample: np.ndarray, labels: np.ndarray | None = None, *, columns: bool = True
) -> Scaling:
    """Find what, if anything, is out of proportion in some features.

    Parameters
    ----------
    sample : array of shape (n, feature)
        Training rows, of which at most `SCALING_SAMPLE` are used, evenly spaced.
    labels : array of shape (n,), optional
        Their classes. A loud column that tells classes apart stays louder than one of noise.
    columns : bool
        Whether single columns may be moved and scaled. If not, every cosine stays as it is.

    Returns
    -------
    Scaling
    """
    step = max(math.ceil(len(sample) / SCALING_SAMPLE), 1)
    rows, width = sample[::step], sample.shape[1]
    offset, factor = np.zeros(width), np.ones(width)
    if columns and len(rows) > 2:
        offset, factor = _level(rows, np.zeros(len(rows)) if labels is None else labels[::step])
    mapped = rows - offset
    mapped *= factor
    length = usual(_lengths(mapped)) or 1.0
    overall = moderating_factor(length)
    if overall == 1 and not offset.any() and (factor == 1).all():
        return Scaling(length)
    return Scaling(length * overall, offset, factor * overall)


def usual(sizes: np.ndarray) -> float:
    """The upper quartile of the sizes that are not zero, which a few wild ones cannot move."""
    sizes = sizes[sizes > 0]
    return float(np.quantile(sizes, 0.75, method="lower")) if len(sizes) else 0.0


def moderating_factor(size: float) -> float:
    """1 for a moderate size, else the power of two that brings it near 1 and so rounds nothing."""
    if not size or _MODERATE[0] <= size <= _MODERATE[1]:
        return 1.0
    return 2.0 ** -round(np.log2(size))


def _level(rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offset and factor of each column, such that no few of them drown the others."""
    ordered = np.sort(rows, axis=0)
    centre = ordered[len(rows) // 2].astype(np.float64)
    trimmed = max(int(_TRIMMED / 2 * len(rows)), 1)
    rows = rows.clip(ordered[trimmed], ordered[-1 - trimmed]) - centre
    spread = _lengths(rows.T) / np.sqrt(len(rows))

    factor, loud = np.ones(len(spread)), _dominant(spread)
    if loud.any():
        quiet = np.sqrt(np.mean(spread[~loud & (spread > 0)] ** 2))
        factor[loud] = quiet * _separation(rows[:, loud], labels) / spread[loud]

    centres, spreads = np.abs(centre) * factor, spread * factor
    moved, total = _dominant(np.hypot(centres, spreads)), np.linalg.norm(spreads)
    if len(rows) >= _ENOUGH_ROWS and 0 < _COMMON_OFFSET * total < np.linalg.norm(centres[~moved]):
        moved |= centres > WILD * spreads
    # A constant column has a weight of rounding errors, which its size must not multiply.
    constant = moved & (spread == 0)
    factor[constant] = np.minimum(usual(spreads) / centres[constant], 1) if total else 1
    return np.where(moved, centre, 0), factor


def _dominant(sizes: np.ndarray) -> np.ndarray:
    """The columns of `WILD` times the usual size, if together they drown all the others."""
    large = sizes > WILD * usual(sizes)
    # The coarse cells of a pyramid histogram are some 20 times the usual size, and rightly weigh
    # about as much as all the fine ones.
    margin = 1 if sizes.max() > 4 * WILD * usual(sizes) else 4
    return large & (np.sum(sizes[large] ** 2) > margin * np.sum(sizes[~large] ** 2))


def _separation(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """How many times more each column differs between any two rows than within a class."""
    order = np.argsort(labels, kind="stable")
    rows, same = rows[order], np.diff(labels[order]) == 0
    if same.sum() < _ENOUGH_ROWS:
        return np.ones(rows.shape[1])
    within = np.abs(np.diff(rows, axis=0))[same].mean(axis=0)
    # The mean difference over all pairs, from each value's rank.
    ranks = 2 * np.arange(len(rows)) - (len(rows) - 1)
    overall = 2 * ranks @ np.sort(rows, axis=0) / (len(rows) * (len(rows) - 1))
    return np.maximum(overall / np.maximum(within, overall / WILD), 1)


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))
