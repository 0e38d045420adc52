"""Made-up photographs, and the ways in which they get copied."""

import io
import zlib

import numpy as np
from PIL import Image, ImageEnhance, ImageOps


def scene(name, size=(200, 150)):
    """Clouds with detail at every scale, as photographs have, which differ for every name."""
    rng, total = np.random.default_rng(zlib.crc32(str(name).encode())), 0
    for across in (4, 8, 16, 32):
        noise = rng.normal(size=(max(across * size[1] // size[0], 2), across)).astype(np.float32)
        layer = Image.fromarray(noise).resize(size, Image.Resampling.BICUBIC)
        total = total + np.asarray(layer) / across**0.5
    return Image.fromarray((120 + 55 * total).clip(0, 255).astype(np.uint8)).convert("RGB")


def jpeg(image, quality=90):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()


def cropped(image, share=0.75, across=0.5, down=0.5):
    left, top = across * (1 - share) * image.width, down * (1 - share) * image.height
    return image.crop((left, top, left + share * image.width, top + share * image.height))


CHANGES = {
    "halved": lambda image: image.reduce(2),
    "squeezed": lambda image: image.resize((128, 128)),
    "recompressed": lambda image: Image.open(io.BytesIO(jpeg(image, 30))),
    "mirrored": ImageOps.mirror,
    "cropped": cropped,
    "cornered": lambda image: cropped(image, across=1, down=0),
    "turned": lambda image: image.rotate(6, Image.Resampling.BICUBIC),
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.3),
    "darkened": lambda image: ImageEnhance.Brightness(image).enhance(0.6),
    "mixed": lambda image: ImageOps.mirror(cropped(image.rotate(-4), 0.8, 0.3, 0.8)).reduce(2),
}
