"""Deep and transparent pixels, shown in eight-bit RGB as a person would want to see them.

Every choice rests on the one image, so its features do not depend on the rest of the collection.
Each function also tells whether it has *adapted* to the image. A store of format 1 knew only the
plain cases, so its features of an adapted image must be extracted again.
"""

import math

import numpy as np
from PIL import Image

WHITE, GREY, BLACK = 255, 128, 0

# The largest values of 8, 10, 12, 14 and 16 bits.
_FULL_SCALES = (255, 1023, 4095, 16383, 65535)
_SAMPLE_PIXELS = 1 << 19

# A shape is lost against a ground that is within this many grey levels of it.
_LEAST_CONTRAST = 60


def to_8_bits(pixels: np.ndarray) -> tuple[np.ndarray, bool]:
    """Map the range that deep pixels use to the values from 0 to 255.

    Parameters
    ----------
    pixels : ndarray of shape (height, width) or (height, width, n_channels)
        Integers or floats, without an alpha channel. NaN and infinities come out black.

    Returns
    -------
    pixels : ndarray of uint8
        In the same shape.
    adapted : bool
        Whether the range is other than the first usual one that holds every value.
    """
    step = math.ceil(math.sqrt(pixels.shape[0] * pixels.shape[1] / _SAMPLE_PIXELS))
    sixteen = pixels.dtype.kind == "u" and pixels.itemsize == 2
    low, high = _window(pixels[:: step | 1, :: step | 1].ravel(), sixteen)
    adapted = low != 0 or high not in ((65535,) if sixteen else (1, 255, 65535))
    shown = np.empty(pixels.shape, np.uint8)
    for start in range(0, len(pixels), 256):  # A large image would not fit in memory as floats.
        band = np.nan_to_num(pixels[start : start + 256].astype(float), False, low, low, low)
        adapted = adapted or band.min() < low or band.max() > high
        band = (band.clip(low, high) - low) * (255 / (high - low))
        shown[start : start + 256] = band.round()
    return shown, bool(adapted)


def _window(values: np.ndarray, sixteen: bool) -> tuple[float, float]:
    """The values to show as black and as white."""
    values = np.sort(values[np.isfinite(values)]).astype(float)
    # The ends of float64 would overflow a difference, and no picture needs them.
    values = values[np.abs(values) < 1e300]
    if not len(values):
        return 0, 1
    if sixteen and not (values % 257).any():  # Eight bits that were widened.
        return 0, 65535
    whole = bool((values == values.round()).all())
    low, high = _bulk(values)
    if low < 0:
        # A scanner pads its picture, and a map marks its gaps, with one value far below the rest.
        rest = values[values > values[0]]
        first, last = _bulk(rest) if len(rest) else (low, low)
        if 0 < last - first < 4 * (first - values[0]):
            low, high = first, last
    scales = _FULL_SCALES if sixteen else (1, *_FULL_SCALES) if whole else (1, 255)
    full = next((scale for scale in scales if high <= scale), 0) if low >= 0 else 0
    span = high - low
    if full and (not span or span >= full / (8 if whole else 4) or (whole and full <= 255)):
        return 0, full
    if whole and full and span < 255:
        # A step of the sensor becomes one grey level at most, so that a blank frame stays blank.
        low -= (255 - span) * low / (full - span)
        return low, low + 255
    return (low, high) if span > 1e-300 else (low, low + max(abs(low), 1))


def _bulk(ordered: np.ndarray) -> tuple[float, float]:
    """The range of sorted values without the few at each end, which may be hot or dead pixels."""
    few = max(len(ordered) // 1000, min(len(ordered) // 100, 24))
    low, high = ordered[few], ordered[-1 - few]
    return (low, high) if low < high else (ordered[0], ordered[-1])


def flatten(image: Image.Image) -> tuple[Image.Image, bool]:
    """Put an image on white, or on black or grey if its shapes would be lost on white.

    Parameters
    ----------
    image : PIL.Image.Image
        An image of eight bits in any mode.

    Returns
    -------
    image : PIL.Image.Image
        In mode RGB.
    adapted : bool
        Whether the ground is other than white.
    """
    if not image.has_transparency_data:
        return (image if image.mode == "RGB" else image.convert("RGB")), False
    if image.mode != "RGBA":
        image = image.convert("RGBA")
    ground = _ground(image)
    opaque = Image.new("RGB", image.size, (ground,) * 3)
    opaque.paste(image, mask=image)
    return opaque, ground != WHITE


def _ground(image: Image.Image) -> int:
    """The grey level against which an RGBA image keeps its outlines."""
    if (step := math.ceil(max(image.size) / 1024)) > 1:  # Copies of a huge image would not fit.
        width, height = (math.ceil(side / step) for side in image.size)
        image = image.resize((width, height), Image.Resampling.NEAREST)
    small = np.asarray(image.convert("LA").reduce(math.ceil(max(image.size) / 256)), np.float32)
    grey, alpha = small[..., 0], small[..., 1] / 255
    if not alpha.any() or (alpha < 0.5).mean() < 0.01:
        return WHITE
    around = np.pad(alpha, 1, "edge")
    beside = np.min([around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]], 0)
    outline = alpha * (1 - np.minimum(alpha, beside))

    def lost(ground: int, weights: np.ndarray) -> float:
        return float(weights[np.abs(grey - ground) < _LEAST_CONTRAST].sum() / weights.sum())

    # A dark object that was cut out of a white picture has a light fringe, but little light area.
    if lost(WHITE, outline) < 0.25 or lost(WHITE, alpha) < 0.1:
        return WHITE
    if lost(BLACK, outline) < 0.05:
        return BLACK
    return min((WHITE, BLACK, GREY), key=lambda ground: lost(ground, outline))
