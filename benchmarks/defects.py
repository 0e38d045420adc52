"""Ways to spoil a photograph, each at a strength that is drawn from a plausible range.

Every function takes an RGB image and a NumPy generator, and returns a new RGB image.
"""

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage


def blank(image, rng):
    """A black, white, grey or coloured frame, half of the time with a sensor's noise."""
    colour = [0, 255, rng.integers(256), rng.integers(256, size=3)][rng.integers(4)]
    noise = rng.choice([0, rng.uniform(0.5, 3)])
    return _image(colour + rng.normal(0, noise, (image.height, image.width, 3)))


def dark(image, rng):
    """Pixel values scaled to between 5% and 25%."""
    return _image(np.asarray(image) * rng.uniform(0.05, 0.25))


def overexposed(image, rng):
    """Brightened until 50% to 85% of the values clip, or washed out by 60% to 85% of white."""
    pixels = np.asarray(image, float)
    if rng.random() < 1 / 3:
        return _image(255 - (255 - pixels) * rng.uniform(0.15, 0.4))
    # A fixed gain would only correct a dim photograph, and a white ground is clipped already.
    subject = pixels[pixels < 250]
    level = np.quantile(subject, rng.uniform(0.15, 0.5)) if subject.size else 255
    return _image(pixels * np.clip(255 / max(level, 1), 2, 8))


def blurred(image, rng):
    """Out of focus by 0.6% to 2% of the long side (at least a pixel), or else shaken."""
    radius = max(max(image.size) * rng.uniform(0.006, 0.02), rng.uniform(1, 2))
    if rng.random() < 3 / 4:
        return image.filter(ImageFilter.GaussianBlur(radius))
    steps, angle = np.linspace(-2.5 * radius, 2.5 * radius, 200), rng.uniform(0, np.pi)
    reach = int(2.5 * radius) + 1
    edges = np.arange(-reach - 0.5, reach + 1)
    path = np.histogram2d(steps * np.sin(angle), steps * np.cos(angle), (edges, edges))[0]
    return _image(ndimage.convolve(np.asarray(image, float), path[..., None] / path.sum()))


def tiny(image, rng):
    """Shrunk to between 6% and 18% of its width and height."""
    scale = rng.uniform(0.06, 0.18)
    return image.resize([max(round(side * scale), 2) for side in image.size])


def _image(pixels):
    return Image.fromarray(np.clip(pixels, 0, 255).round().astype(np.uint8))


DEFECTS = {spoil.__name__: spoil for spoil in (blank, dark, overexposed, blurred, tiny)}
