"""Whether two thumbnails show the same photograph, judged by what differs once they are aligned.

Any two drawings of the digit 1, or two plain shirts, can be laid over each other almost perfectly.
So the difference that a pair may have depends on how much detail it shows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .alignment import SIDE, gaussian, refine, sample, search
from .spots import differ_at_a_spot

#: The side of a picture's colours, in pixels.
COLOUR_SIDE = 12

_BATCH = 16  # pairs at a time, whose arrays then stay in the CPU's cache
_SCREEN = 0.8  # the correlation of coarse patterns below which a pair is not aligned
_MARGIN = 0.07  # along the edges, where frames and the corners of a rotation lie
_LEAST_OVERLAP = 0.3  # of each picture's area
_CROP = 0.87  # a picture that shows less than this share of its copy's area was cropped
_STILL = 0.02  # the most that a fixed camera moves, in the units of a warp
_LEAST_EVIDENCE = 0.48  # of detail and tones together, at which a pair may begin to differ
_LEAST_CORRELATION = 0.86  # of the fine patterns as a whole
_MOST_DIFFERENCE = 1.0, 0.35  # between copies of 32 pixels, and of `SIDE` or more

#: What `match_pairs` says of a pair. A copy is *altered* if it is a crop of the other, or was
#: rotated and so has black or white corners.
DIFFERENT, COPIES, FIRST_ALTERED, SECOND_ALTERED = range(4)


@dataclass(frozen=True)
class Pictures:
    """Whole images, each squeezed into a square.

    Attributes
    ----------
    grey : uint8 array of shape (n, SIDE, SIDE)
    sizes : array of shape (n,)
        The geometric mean of the width and the height that each had before.
    read_colours : callable
        Takes a picture's number and returns its RGB, (COLOUR_SIDE, COLOUR_SIDE, 3). Few need it.
    read_whole : callable
        The same for its grey levels at their own shape, (height, width).
    """

    grey: np.ndarray
    sizes: np.ndarray
    read_colours: Callable[[int], np.ndarray]
    read_whole: Callable[[int], np.ndarray]


@dataclass(frozen=True)
class Comparison:
    """What some aligned pairs show where they overlap. Each attribute has shape (n,).

    Attributes
    ----------
    correlation : ndarray
        Between their fine patterns.
    difference : ndarray
        How unlike those are at the worst spot. It is about 1 for unrelated ones.
    detail : ndarray
        The share of the picture that has texture or corners, as opposed to flat or straight edges.
    contrast : ndarray
        The strength of the fine patterns, in grey levels.
    tones : ndarray
        How far their smoothed grey levels differ at equal brightness, relative to `contrast`.
    gain : ndarray
        How many times brighter the second is than the first.
    ground : ndarray
        The share that is pure white or pure black in both.
    overlap : ndarray
        The share of the second picture that was compared.
    """

    correlation: np.ndarray
    difference: np.ndarray
    detail: np.ndarray
    contrast: np.ndarray
    tones: np.ndarray
    gain: np.ndarray
    ground: np.ndarray
    overlap: np.ndarray


def match_pairs(pictures: Pictures, pairs: np.ndarray) -> np.ndarray:
    """Tell which pairs of pictures are copies of one photograph.

    Parameters
    ----------
    pictures : Pictures
    pairs : int array of shape (pair, 2)

    Returns
    -------
    int8 array of shape (pair,)
        `DIFFERENT`, or else `COPIES`, `FIRST_ALTERED` or `SECOND_ALTERED`.
    """
    correlation, swapped = np.empty(len(pairs)), np.empty(len(pairs), bool)
    warps = np.empty((len(pairs), 2, 3), np.float32)
    for start in range(0, len(pairs), _BATCH):
        batch = slice(start, start + _BATCH)
        first, second = pictures.grey[pairs[batch].T].astype(np.float32)
        (ahead, warp), (back, inverse) = search(first, second), search(second, first)
        correlation[batch], swapped[batch] = np.maximum(ahead, back), back > ahead
        warps[batch] = np.where(swapped[batch, None, None], inverse, warp)

    pairs = np.where(swapped[:, None], pairs[:, ::-1], pairs)
    verdicts = np.full(len(pairs), DIFFERENT, np.int8)
    passed = np.flatnonzero(correlation > _SCREEN)
    for start in range(0, len(passed), _BATCH):
        at = passed[start : start + _BATCH]
        first, second = pictures.grey[pairs[at].T].astype(np.float32)
        refined = refine(first, second, warps[at])
        altered = _altered(first, second, refined)
        altered = np.where(swapped[at], altered[::-1], altered)
        copies, plain = _are_copies(first, second, refined, pictures.sizes[pairs[at]])
        # A recoloured photograph is a copy, but a plain shape in other colours is not.
        for place in np.flatnonzero(copies & plain):
            colours = np.stack([pictures.read_colours(number) for number in pairs[at[place]]])
            copies[place] = _tint_difference(colours, refined[place]) < 0.04
        still = np.abs(refined - np.eye(2, 3)).max(axis=(1, 2)) < _STILL
        for place in np.flatnonzero(copies & still & (pictures.sizes[pairs[at, 0]] > SIDE)):
            copies[place] = not differ_at_a_spot(*map(pictures.read_whole, pairs[at[place]]))
        verdicts[at] = np.select(
            [~copies, *altered], [DIFFERENT, FIRST_ALTERED, SECOND_ALTERED], COPIES
        )
    return verdicts


def compare(
    first: np.ndarray, second: np.ndarray, warps: np.ndarray, resolution: np.ndarray
) -> Comparison:
    """Measure what differs between aligned pictures.

    Parameters
    ----------
    first, second : float32 arrays of shape (n, SIDE, SIDE)
    warps : array of shape (n, 2, 3)
        From the second pictures to the first.
    resolution : int array of shape (n,)
        The number of pixels across the second picture that both of a pair really have.

    Returns
    -------
    Comparison
    """
    first, inside = sample(first, warps, SIDE, _MARGIN)
    mask = inside.astype(np.float32)
    pixels = _total(mask) + 1e-3
    brighter, darker = np.maximum(first, second), np.minimum(first, second)
    ground = _total(mask * ((brighter < 10) | (darker > 245))) / pixels

    # Brightening clips the highlights, so those of the darker picture are clipped to match.
    unclipped = mask * (brighter < 240)
    gain = (_total(unclipped * second) + 100) / (_total(unclipped * first) + 100)
    up, down = np.maximum(gain, 1), np.minimum(gain, 1)
    first, second = np.minimum(first, 255 / up) * mask, np.minimum(second, 255 * down) * mask

    layers = np.stack([first, second, mask + 1e-6])
    fine, coarse = (
        _smooth(layers, np.stack([gaussian(SIDE, sigma / across) for across in resolution]))
        for sigma in (1.2, 3.0)
    )
    fine, coarse = fine[:2] * (mask / fine[2]), coarse[:2] * (mask / coarse[2])
    tones = np.sqrt(_total((coarse[0] * up - coarse[1] / down) ** 2) / pixels)
    patterns = fine - coarse
    strengths = np.sqrt(_total(patterns**2) / pixels) + 1e-3
    x, y = patterns / strengths
    contrast = strengths.min(axis=0)
    noise = 0.15**2 + 1 / contrast**2  # A share of the contrast, and one grey level.

    xx, yy, xy = _smooth(np.stack([x * x, y * y, x * y]), gaussian(12, 0.14))
    energy, shared = (xx + yy) / 2, np.sqrt(xx * yy)
    # A spot that differs only in its contrast counts for a quarter.
    difference = (shared - xy + (energy - shared) / 4) / (energy + noise)
    corners = _corners((x + y) / 2) * (SIDE / resolution[:, None, None]) ** 2
    detail = corners / (corners + 0.008 + noise / 20)
    return Comparison(
        correlation=(_total(x * y) / pixels).ravel(),
        difference=difference.max(axis=(1, 2)),
        detail=detail.mean(axis=(1, 2)),
        contrast=contrast.ravel(),
        tones=(tones / contrast).ravel(),
        gain=gain.ravel(),
        ground=ground.ravel(),
        overlap=pixels.ravel() / SIDE**2,
    )


def _are_copies(
    first: np.ndarray, second: np.ndarray, warps: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether aligned pictures, whose `sizes` have shape (n, 2), are copies, and are plain."""
    area = np.abs(np.linalg.det(warps[:, :, :2]))
    enlarged = np.minimum(sizes[:, 0], 1.15 * SIDE) * np.sqrt(area)
    resolution = np.minimum(enlarged, sizes[:, 1]).clip(8, SIDE).round().astype(int)
    found = compare(first, second, warps, resolution)

    # Equal tones are evidence too, which plain pictures need. Both count for less among a few
    # pixels, where everything is detail.
    size = sizes.max(axis=1)
    bonus = np.interp(size, [24, 32, 64], [0, 0.18, 0.33]) * np.maximum(1 - found.tones / 0.55, 0)
    evidence = found.detail * np.minimum(size / 28, 1) + bonus
    # In a very small image, resampling alone changes whole spots. In a larger one, a spot that
    # differs is another subject.
    most = np.interp(size, [32, SIDE], _MOST_DIFFERENCE)
    # Different products look much alike when they are cut out and put on white or black.
    cut_out = np.interp(found.ground, [0.05, 0.2], [0, 1])
    earned = 3.2 * (evidence - _LEAST_EVIDENCE) * (1 - 0.6 * cut_out)
    limit = np.minimum(earned, most * (1 - 0.35 * cut_out))

    # A picture with next to no detail matches only itself, or its mirror image, in the same place.
    unmoved = np.abs(np.abs(warps) - np.eye(2, 3)).max(axis=(1, 2)) < 0.015
    alike = (found.difference < 0.1) & (found.tones < size / 400) & (np.abs(found.gain - 1) < 0.03)
    enough = (found.overlap * np.minimum(area, 1) > _LEAST_OVERLAP) & (found.contrast > 1)
    enough &= found.correlation > _LEAST_CORRELATION
    return enough & ((found.difference < limit) | (unmoved & alike)), found.detail < 0.58


def _tint_difference(colours: np.ndarray, warp: np.ndarray) -> float:
    """How far the shares of red, green and blue differ between the `colours` of one pair."""
    # Black has no tint, so the shares of dark pixels are drawn toward a third.
    shares = colours.transpose(0, 3, 1, 2) + np.float32(30)
    shares /= shares.sum(axis=1, keepdims=True)
    first, inside = sample(shares[0], np.stack([warp] * 3), COLOUR_SIDE, _MARGIN)
    return 3 * np.abs(first - shares[1])[inside].sum() / max(inside.sum(), 1)


def _altered(first: np.ndarray, second: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """Whether the first and whether the second of aligned copies is the altered one, (2, n)."""
    area, turned = np.abs(np.linalg.det(warps[:, :, :2])), np.abs(warps[:, 0, 1]) > 0.01
    corners = np.stack([first, second])[:, :, :: SIDE - 1, :: SIDE - 1]
    level = corners.mean(axis=(2, 3))
    # White corners are filling only if the other picture's are neither white nor black.
    white = (corners.min(axis=(2, 3)) > 235) & (level[::-1] > 60) & (level[::-1] < 220)
    filled = turned & np.where(white.any(axis=0), white, level < 0.7 * level[::-1])
    return np.where(filled.any(axis=0), filled, [area * _CROP > 1, area < _CROP])


def _corners(patterns: np.ndarray) -> np.ndarray:
    """Shi and Tomasi's measure: the smaller eigenvalue of the local gradients' second moments."""
    x, y = np.gradient(patterns, axis=(2, 1))
    xx, yy, xy = _smooth(np.stack([x * x, y * y, x * y]), gaussian(24, 0.06))
    return (xx + yy) / 2 - np.sqrt((xx - yy) ** 2 / 4 + xy**2)


def _smooth(pictures: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weights @ pictures @ weights.swapaxes(-1, -2)


def _total(pictures: np.ndarray) -> np.ndarray:
    return pictures.sum(axis=(-2, -1), keepdims=True)
