"""The hand-made global descriptors that the prototype paper compares its signature with.

The paper gives their sizes but no settings. Those here reach its sizes.
"""

import numpy as np
from PIL import Image
from skimage import color, feature, measure

SIDE = 128


def describe(image: Image.Image) -> dict[str, np.ndarray]:
    """Compute every descriptor of an image.

    Parameters
    ----------
    image : PIL.Image.Image
        An image of any size.

    Returns
    -------
    dict of str to ndarray
        Each descriptor's vector, by its name.
    """
    pixels = np.asarray(image.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR))
    grey = np.asarray(Image.fromarray(pixels).convert("L"))
    colours = _joint_histogram(color.rgb2hsv(pixels), 8)
    return {
        "LBP": _lbp(grey),
        "HOG": _hog(grey),
        "Color64": _joint_histogram(pixels / 255, 4),
        "Colour histogram": colours,
        "Hu, Haralick and colour": np.concatenate([_hu(grey), _haralick(grey), colours]),
    }


def _lbp(grey: np.ndarray) -> np.ndarray:
    """Histogram of the 512 local binary patterns of nine neighbours."""
    patterns = feature.local_binary_pattern(grey, P=9, R=1).astype(int)
    return np.bincount(patterns.ravel(), minlength=512) / patterns.size


def _hog(grey: np.ndarray) -> np.ndarray:
    """Histograms of oriented gradients: 7 x 7 blocks of 2 x 2 cells of 10 bins, 1,960 in all."""
    cells = {"pixels_per_cell": (SIDE // 8, SIDE // 8), "cells_per_block": (2, 2)}
    return np.asarray(feature.hog(grey, orientations=10, **cells))  # pyright: ignore[reportArgumentType]


def _hu(grey: np.ndarray) -> np.ndarray:
    """Hu's seven moments."""
    # One is added so that a black image has a centre of mass.
    return measure.moments_hu(measure.moments_normalized(measure.moments_central(grey + 1.0)))


def _joint_histogram(channels: np.ndarray, levels: int) -> np.ndarray:
    """A joint histogram of three channels from 0 to 1, with `levels` cubed bins."""
    bins = np.minimum(channels.reshape(-1, 3) * levels, levels - 1).astype(int)
    return np.bincount(bins @ [levels**2, levels, 1], minlength=levels**3) / len(bins)


def _haralick(grey: np.ndarray, levels: int = 32) -> np.ndarray:
    """Haralick's first 13 statistics, of the co-occurrences pooled over four directions."""
    angles = np.arange(4) * np.pi / 4
    counts = feature.graycomatrix(grey // (256 // levels), [1], angles, levels, symmetric=True)
    pooled = counts.sum(axis=3, keepdims=True)
    names = ("ASM", "contrast", "correlation", "variance", "homogeneity")
    provided = [feature.graycoprops(pooled, name).item() for name in names]

    # scikit-image lacks those that follow.
    joint = pooled[:, :, 0, 0] / pooled.sum()
    i, j = np.indices(joint.shape).reshape(2, -1)
    sums, gaps = (np.bincount(index, joint.ravel()) for index in (i + j, abs(i - j)))
    (sum_mean, sum_variance), (_, gap_variance) = _moments(sums), _moments(gaps)
    entropy, marginal = _entropy(joint), _entropy(joint.sum(axis=0))
    information = max(2 * marginal - entropy, 0)
    return np.array(
        [
            *provided,
            *(sum_mean, sum_variance, _entropy(sums), entropy, gap_variance, _entropy(gaps)),
            -information / max(marginal, 1e-12),
            np.sqrt(1 - np.exp(-2 * information)),
        ]
    )


def _moments(shares: np.ndarray) -> tuple[float, float]:
    values = np.arange(len(shares))
    mean = float(shares @ values)
    return mean, float(shares @ (values - mean) ** 2)


def _entropy(shares: np.ndarray) -> float:
    shares = shares[shares > 0]
    return float(-shares @ np.log(shares))
