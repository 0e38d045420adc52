"""A network's resize and crop, with Pillow alone, pixel for pixel as timm and torchvision do it."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

# Only the centre is kept, so the ends of a longer strip are cut before they are enlarged.
_LONGEST_SHAPE = 16


@dataclass(frozen=True)
class Preprocessing:
    """How an image becomes a network's input: it is resized, and then its centre is kept.

    Attributes
    ----------
    resize, crop : list of int
        The height and width to resize to, and those of the centre.
    mode : {"center", "border", "squash"}
        As in timm: the image covers `resize`, fits inside it, or is stretched to it.
    interpolation : str
        The name of Pillow's filter, such as "bicubic".
    mean, std : list of float
        The normalisation of each channel. The network applies it, so that pixels travel as bytes.
    """

    resize: list[int]
    crop: list[int]
    mode: str
    interpolation: str
    mean: list[float]
    std: list[float]

    @property
    def decoding_size(self) -> int:
        """The short side at which a JPEG may be decoded: the resize then hides the difference."""
        return 2 * max(self.resize)

    def __call__(self, image: Image.Image) -> np.ndarray:
        """Map an RGB image to uint8 pixels of shape (height, width, 3), the size of `crop`."""
        if self.mode == "center" and max(image.size) > _LONGEST_SHAPE * min(image.size):
            longest = _LONGEST_SHAPE * min(image.size)
            image = _centre(image, min(image.height, longest), min(image.width, longest))
        image = image.resize(self._size(*image.size), Image.Resampling[self.interpolation.upper()])
        if self.mode == "border":
            height, width = map(max, self.crop, (image.height, image.width))
            padded = Image.new("RGB", (width, height), tuple(round(255 * m) for m in self.mean))
            padded.paste(image, ((width - image.width) // 2, (height - image.height) // 2))
            image = padded
        return np.asarray(_centre(image, *self.crop))

    def _size(self, width: int, height: int) -> tuple[int, int]:
        tall, wide = self.resize
        if self.mode == "squash":
            return wide, tall
        if self.mode == "center" and tall == wide:
            short = min(width, height)
            return int(wide * width / short), int(tall * height / short)
        ratios = height / tall, width / wide
        ratio = max(ratios) if self.mode == "border" else min(ratios)
        return max(round(width / ratio), 1), max(round(height / ratio), 1)


def _centre(image: Image.Image, height: int, width: int) -> Image.Image:
    left, top = round((image.width - width) / 2), round((image.height - height) / 2)
    return image.crop((left, top, left + width, top + height))
