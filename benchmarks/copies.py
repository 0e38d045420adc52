"""Copies of every sort, to plant in a collection."""

import io

import numpy as np
from PIL import Image, ImageEnhance, ImageOps


def resize(image, rng):
    factor = rng.uniform(0.5, 0.8)
    size = [max(round(side * factor), 1) for side in image.size]
    return image.resize(size, Image.Resampling.LANCZOS)


def recompress(image, rng):
    image.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(30, 71)))
    return Image.open(file).convert(image.mode)


def mirror(image, rng):
    return ImageOps.mirror(image)


def _window(image, share, across, down):
    width, height = (round(side * share) for side in image.size)
    left, top = round(across * (image.width - width)), round(down * (image.height - height))
    return image.crop((left, top, left + width, top + height))


def crop(image, rng):
    """The middle 75% of each side."""
    return _window(image, 0.75, 0.5, 0.5)


def crop_off_centre(image, rng):
    """From 75% to 90% of each side, anywhere in the picture."""
    return _window(image, rng.uniform(0.75, 0.9), *rng.uniform(0, 1, 2))


def rotate(image, rng):
    """By 1 to 7 degrees either way, which leaves black corners."""
    return image.rotate(rng.choice([-1, 1]) * rng.uniform(1, 7), Image.Resampling.BICUBIC)


def brightness(image, rng):
    return ImageEnhance.Brightness(image).enhance(1 + rng.choice([-1, 1]) * rng.uniform(0.15, 0.35))


def burst(image, rng):
    """Another frame of a burst: up to 3% of shift, a little exposure and sensor noise."""
    pixels = np.asarray(_window(image, 0.97, *rng.uniform(0, 1, 2))) * rng.uniform(0.96, 1.04)
    return Image.fromarray((pixels + rng.normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8))


def mixture(image, rng):
    """Three changes at once."""
    changes = [rotate, crop_off_centre, mirror, brightness, resize, recompress]
    for index in sorted(rng.choice(len(changes), 3, replace=False)):
        image = changes[index](image, rng)
    return image


#: Each takes a Pillow image and a NumPy generator, and returns a copy of the image.
SORTS = {
    sort.__name__: sort
    for sort in (
        *(resize, recompress, mirror, crop, crop_off_centre),
        *(rotate, brightness, burst, mixture),
    )
}
