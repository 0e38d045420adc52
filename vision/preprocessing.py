"""How an image becomes a network's input, with Pillow alone.

A network's own resize and crop are done pixel for pixel as timm and torchvision do them.
"""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from .models.identity import View

# Only the centre is kept, so the ends of a longer strip are cut before they are enlarged.
_LONGEST_SHAPE = 16

# At its own aspect ratio, an image's short side is a whole number of eighths of its long side, and
# no fewer than this. That makes eleven shapes, which bounds the engines' memory and start-up.
_LEAST_EIGHTHS = 3

# A JPEG that is decoded any smaller moves a small input's features, and loses the detail by which
# its sharpness is measured.
_LEAST_DECODED = 224


@dataclass(frozen=True)
class Preprocessing:
    """How an image becomes a network's input: it is resized, and then its centre is kept.

    Attributes
    ----------
    resize, crop : list of int
        The height and width to resize to, and those of the centre.
    mode : {"center", "border", "squash", "aspect"}
        As in timm, the image covers `resize`, fits inside it and is padded, or is stretched to it.
        With "aspect" it fits inside and is not padded, so that the input's shape varies.
    interpolation : str
        The name of Pillow's filter, such as "bicubic".
    mean, std : list of float
        The normalisation of each channel. The network applies it, so that pixels travel as bytes.
    patch : int
        With "aspect", both sides are multiples of this. It is otherwise 0.
    """

    resize: list[int]
    crop: list[int]
    mode: str
    interpolation: str
    mean: list[float]
    std: list[float]
    patch: int = 0

    @property
    def view(self) -> View:
        """Whether the network sees the whole image, or a crop of it."""
        return "whole" if self.mode != "center" and self.resize == self.crop else "crop"

    @property
    def size(self) -> int:
        """The long side of the network's input."""
        return max(self.crop)

    @property
    def decoding_size(self) -> int:
        """The short side at which a JPEG may be decoded: the resize then hides the difference."""
        return max(2 * max(self.resize), _LEAST_DECODED)

    def options(self) -> dict[str, Any]:
        """Return the arguments that make it again, as an identity records them."""
        return {name: value for name, value in asdict(self).items() if value}

    def reframed(self, view: View | None, size: int | None, patch: int) -> "Preprocessing":
        """Change a network's own preprocessing as the options --view and --size ask.

        Parameters
        ----------
        view : {"crop", "whole"} or None
            What the network is to see. None leaves that as it is.
        size : int or None
            The long side of its input, which is rounded to whole patches. None leaves it.
        patch : int
            The side of the network's patches if it takes any grid of them, and otherwise 0.

        Returns
        -------
        Preprocessing
            With "whole", a network of patches gets the image's own aspect ratio. Any other
            network gets padding, unless it sees the whole image already.
        """
        step = patch or 1
        scale = step * max(round(size / step), 1) / self.size if size else 1
        resize, crop = ([round(side * scale) for side in pair] for pair in (self.resize, self.crop))
        scaled = replace(self, resize=resize, crop=crop)
        if view == "whole" and patch:
            return replace(scaled, resize=crop, mode="aspect", patch=patch)
        if view in (None, self.view):
            return scaled
        if view == "whole":
            return replace(scaled, resize=crop, mode="border")
        return replace(scaled, mode="center")

    def __call__(self, image: Image.Image) -> np.ndarray:
        """Map an RGB image to uint8 pixels of shape (height, width, 3), which fit within `crop`."""
        if self.mode == "center" and max(image.size) > _LONGEST_SHAPE * min(image.size):
            longest = _LONGEST_SHAPE * min(image.size)
            image = _centre(image, min(image.height, longest), min(image.width, longest))
        image = image.resize(self._size(*image.size), Image.Resampling[self.interpolation.upper()])
        if self.mode == "aspect":
            return np.asarray(image)
        if self.mode == "border":
            height, width = map(max, self.crop, (image.height, image.width))
            padded = Image.new("RGB", (width, height), tuple(round(255 * m) for m in self.mean))
            padded.paste(image, ((width - image.width) // 2, (height - image.height) // 2))
            image = padded
        return np.asarray(_centre(image, *self.crop))

    def _size(self, width: int, height: int) -> tuple[int, int]:
        tall, wide = self.resize
        if self.mode == "aspect":
            ratio = min(width, height) / max(width, height)
            eighths = max(math.floor(8 * ratio + 0.5), _LEAST_EIGHTHS)
            short = self.patch * math.ceil(self.size // self.patch * eighths / 8)
            return (self.size, short) if width > height else (short, self.size)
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
