"""What a store keeps of an image besides its features: a thumbnail, its size and its quality."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from ..methods.audit.quality import MEASURES
from .decoding import Decoded, open_thumbnail, shrunk, thumbnail

#: The numbers that a pack holds of each image.
FACTS = ("width", "height", "file_size", *MEASURES)

# Sharpness is measured at this long side, so that it means the same at any resolution.
_SHARPNESS_PIXELS = 160


@dataclass(frozen=True)
class Inspection:
    """What was learnt from an image's pixels.

    Attributes
    ----------
    thumbnail : bytes
        A small JPEG of it.
    facts : tuple of float
        A value for each of `FACTS`.
    """

    thumbnail: bytes
    facts: tuple[float, ...]


def inspect_image(content: bytes | np.ndarray, decoded: Decoded) -> Inspection:
    """Make an image's thumbnail, and measure it.

    Parameters
    ----------
    content : bytes or ndarray
        The image's file, or its pixels.
    decoded : Decoded
        The same, decoded in full or at a network's `decoding_size`.

    Returns
    -------
    Inspection
    """
    image = decoded.image
    small = shrunk(image)
    file_size = len(content) if isinstance(content, bytes) else content.nbytes
    facts = (*decoded.size, file_size, *_exposure(image, small), _sharpness(image, decoded.size))
    return Inspection(thumbnail(small), facts)


def thumbnail_facts(jpeg: bytes) -> tuple[float, ...]:
    """Measure what a thumbnail still shows of an image that cannot be read again.

    Parameters
    ----------
    jpeg : bytes
        The thumbnail, which is empty if there is none.

    Returns
    -------
    tuple of float
        A value for each of `FACTS`. The sizes are -1, and a measure that is unknown is NaN.
    """
    if not jpeg:
        return (-1, -1, -1, *[np.nan] * len(MEASURES))
    small = open_thumbnail(jpeg)
    return (-1, -1, -1, *_exposure(small, small), np.nan)


def _exposure(image: Image.Image, small: Image.Image) -> tuple[float, float, float, float]:
    """The contrast, highlight, shadow and clipping of an image with the thumbnail `small`.

    The highlight and the shadow are the levels of the brightest and darkest half per cent.
    """
    channels = _channels(small)
    few = small.width * small.height // 200
    highlight = np.sort(channels.max(axis=0), axis=None, kind="stable")[-1 - few]
    shadow = np.sort(channels.min(axis=0), axis=None, kind="stable")[few]
    # Averages would hide the clipping in fur and foliage, so single pixels are sampled.
    sample = _channels(image.resize(small.size, Image.Resampling.NEAREST))
    return _contrast(channels), float(highlight), float(shadow), _clipping(sample)


def _channels(image: Image.Image) -> np.ndarray:
    return np.ascontiguousarray(np.asarray(image).transpose(2, 0, 1))


def _contrast(channels: np.ndarray) -> float:
    """The spread of the liveliest channel in grey levels, without that of faint noise."""
    rows = channels.reshape(3, -1)
    spans = rows.max(axis=1) - rows.min(axis=1)
    if not spans.any():
        return 0
    values = rows[spans.argmax()].astype(np.float32)
    values -= values.mean()
    # Noise drops out of the covariance of neighbours. So does a speck, which the span then shows.
    covariance = float(values[1:] @ values[:-1]) / len(values)
    return max(abs(covariance) ** 0.5, float(spans.max()) / 24)


def _clipping(channels: np.ndarray) -> float:
    """How much an image looks burnt out: under 0 for most photographs, and about 1 at the worst.

    Clipped pixels alone would accuse drawings and thin objects on white. What tells too much light
    is a fringe, where one channel has clipped and another still has detail. A vivid or a pale
    subject explains some clipping by itself. The weights come from a logistic regression.
    """
    most, least = channels.max(axis=0), channels.min(axis=0)
    clipped, subject = most >= 250, least < 245
    share, lit = _clipped_share(clipped, subject), subject & (most > 30)
    if not (count := np.count_nonzero(lit)):
        return share - 0.5
    partly, detail = clipped & (least < 235), np.abs(np.diff(least.astype(np.int16))) > 6
    fringe = np.count_nonzero(partly[:, 1:] & partly[:, :-1] & detail) / count
    brightness, floor = (int((values * lit).sum()) / count / 255 for values in (most, least))
    return share + 1.4 * fringe**0.5 - 0.6 * (brightness - floor) - 0.5 * brightness


def _clipped_share(clipped: np.ndarray, subject: np.ndarray) -> float:
    """The share of clipped pixels, counted where a white ground is unlikely to be.

    That is within the outline of the `subject`, which is all that is not white, and at the centre.
    """
    across, down = _between(subject), _between(subject.T).T
    top, left = (side // 4 for side in clipped.shape)
    centre = clipped[top : -top or None, left : -left or None]
    shares = [
        np.count_nonzero(clipped & inside) / max(np.count_nonzero(inside), 1)
        for inside in (across & down, across | down)
    ]
    return sum(shares) / 4 + np.count_nonzero(centre) / centre.size / 2


def _between(mask: np.ndarray) -> np.ndarray:
    """Mark each row from its first true value to its last."""
    first, last = mask.argmax(axis=1), mask.shape[1] - mask[:, ::-1].argmax(axis=1)
    last *= mask.any(axis=1)
    columns = np.arange(mask.shape[1], dtype=np.uint8)
    return (columns >= first.astype(np.uint8)[:, None]) & (columns < last.astype(np.uint8)[:, None])


def _sharpness(image: Image.Image, size: tuple[int, int]) -> float:
    """The size of the second differences over that of the first, in the least sharp direction.

    It does not depend on contrast. It is 1 for a perfect edge, and falls as edges grow wider.
    """
    grey, shrink = image.convert("L"), max(size) / _SHARPNESS_PIXELS
    if shrink > 1:
        width, height = (max(round(side / shrink), 1) for side in size)
        grey = grey.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2)
    if min(grey.size) < 8:
        return np.nan
    pixels = np.asarray(grey, np.float32)
    ratios = []
    # A diagonal step is longer, which raises its ratio by about a quarter.
    for steps, after, before, scale in (
        (np.diff(pixels, axis=1), np.s_[:, 1:], np.s_[:, :-1], 1),
        (np.diff(pixels, axis=0), np.s_[1:], np.s_[:-1], 1),
        (pixels[1:, 1:] - pixels[:-1, :-1], np.s_[1:, 1:], np.s_[:-1, :-1], 1.25),
        (pixels[1:, :-1] - pixels[:-1, 1:], np.s_[1:, :-1], np.s_[:-1, 1:], 1.25),
    ):
        first, second = steps[after] + steps[before], steps[after] - steps[before]
        if energy := np.vdot(first, first):
            ratios.append(float(np.vdot(second, second) / energy) ** 0.5 / scale)
    return min(ratios, default=np.nan)
