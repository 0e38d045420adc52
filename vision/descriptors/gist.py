"""GIST (Oliva and Torralba 2001) followed by a colour histogram."""

from functools import cache

import numpy as np
from PIL import Image
from scipy import fft

_SIDE, _MARGIN, _GRID = 64, 8, 4
_SCALES, _ORIENTATIONS = 4, 8
_COLOUR_BINS = 10

GIST_WIDTH = _SCALES * _ORIENTATIONS * _GRID * _GRID


def gist(image: Image.Image) -> np.ndarray:
    """Compute Gabor energy on a 4 x 4 grid, then histograms of hue, saturation and value.

    Parameters
    ----------
    image : PIL.Image.Image
        An image of any size.

    Returns
    -------
    ndarray of shape (542,)
        The float32 features. The first `GIST_WIDTH` are GIST alone.
    """
    small = image.convert("RGB").resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    return np.concatenate([_gabor_energy(small), _colour_histogram(small)], dtype=np.float32)


def _gabor_energy(small: Image.Image) -> np.ndarray:
    low_pass, gabors = _filters()
    grey = np.pad(np.asarray(small.convert("L"), np.float32), _MARGIN, mode="symmetric")

    def blur(values: np.ndarray) -> np.ndarray:
        return np.real(np.asarray(fft.ifft2(fft.fft2(values) * low_pass)))

    detail = np.log1p(grey) - blur(np.log1p(grey))
    detail /= 0.2 + np.sqrt(np.abs(blur(detail**2)))  # local contrast normalisation
    responses = np.asarray(fft.ifft2(fft.fft2(detail) * gabors, overwrite_x=True))
    energy = np.abs(responses[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN])
    cell = _SIDE // _GRID
    return energy.reshape(-1, _GRID, cell, _GRID, cell).mean(axis=2).mean(axis=3).ravel()


def _colour_histogram(small: Image.Image) -> np.ndarray:
    counts = np.reshape(small.convert("HSV").histogram(), (3, 256))
    starts = np.arange(_COLOUR_BINS) * 256 // _COLOUR_BINS
    return np.add.reduceat(counts, starts, axis=1).ravel() / _SIDE**2


@cache
def _filters() -> tuple[np.ndarray, np.ndarray]:
    """Transfer functions of the prefilter's blur and of the Gabor bank."""
    frequency = fft.fftfreq(_SIDE + 2 * _MARGIN)
    radius = np.hypot(frequency[:, None], frequency)
    direction = np.arctan2(frequency[:, None], frequency)
    low_pass = 0.5 ** ((radius * _SIDE / 4) ** 2)  # halves 4 cycles an image
    gabors = []
    for scale in range(_SCALES):
        for orientation in range(_ORIENTATIONS):
            turn = (direction + np.pi * orientation / _ORIENTATIONS + np.pi) % (2 * np.pi) - np.pi
            gabors.append(
                np.exp(-3.5 * (radius * 1.85**scale / 0.3 - 1) ** 2 - 2 * np.pi * turn**2)
            )
    return low_pass.astype(np.float32), np.array(gabors, np.float32)
