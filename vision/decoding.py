"""From the bytes of an image file to upright RGB pixels, and from those to a thumbnail."""

import io
import struct
import warnings
from functools import cache

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from ..errors import TypicaError

MAX_PIXELS = 128_000_000
THUMBNAIL_PIXELS = 96
#: The colour behind transparent pixels.
BACKGROUND = (255, 255, 255)

# The formats are listed because some of Pillow's other readers start programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "TIFF", "GIF", "PPM", "JPEG2000")

_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")

# What makes an image upright, for each value of its EXIF orientation.
_TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

_TOO_LARGE = f"more than the limit of {MAX_PIXELS:,} pixels"


Image.init()  # Left to the first image, threads would race to register the formats.

# Pillow warns of odd metadata, and catching warnings call by call is not thread-safe.
warnings.filterwarnings("ignore", module=r"PIL\.")


class UnreadableImageError(TypicaError):
    """The bytes are not a usable image. The message is the reason alone, without a path."""


def decode(data: bytes | np.ndarray, at_least: int | None = None) -> Image.Image:
    """Decode a file's first frame, or an array of pixels, as upright RGB on white.

    Parameters
    ----------
    data : bytes or ndarray of shape (height, width) or (height, width, n_channels)
        The image.
    at_least : int, optional
        If given, a JPEG may be decoded at a reduced size whose short side is still this long.

    Returns
    -------
    PIL.Image.Image
        The image, in mode RGB.

    Raises
    ------
    UnreadableImageError
        If the image is damaged, too large, or in no known format.
    """
    try:
        if isinstance(data, np.ndarray):
            return _to_rgb(Image.fromarray(data[..., 0] if data.shape[2:] == (1,) else data))
        try:
            return _decode_file(data, at_least)
        except (OSError, ValueError, SyntaxError):
            bare = _without_metadata(data)
            if len(bare) == len(data):
                raise
            return _decode_file(bare, at_least)
    except UnreadableImageError:
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableImageError(_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        reason = "not an image in a known format" if len(data) else "the file is empty"
        raise UnreadableImageError(reason) from error
    except Exception as error:  # Damaged files make the decoders raise errors of every kind.
        reason = str(error) or type(error).__name__
        raise UnreadableImageError(f"damaged image: {reason}") from error


def thumbnail(image: Image.Image) -> bytes:
    """Make the small picture that a store keeps of an image.

    Parameters
    ----------
    image : PIL.Image.Image
        An RGB image.

    Returns
    -------
    bytes
        A JPEG of the whole image, at most `THUMBNAIL_PIXELS` on its longer side.
    """
    shrink = max(image.size) / THUMBNAIL_PIXELS
    if shrink > 1:
        size = max(round(image.width / shrink), 1), max(round(image.height / shrink), 1)
        image = image.resize(size, Image.Resampling.BILINEAR, reducing_gap=1.5)
    image.save(file := io.BytesIO(), "JPEG", quality=80)
    return file.getvalue()


def open_thumbnail(jpeg: bytes) -> Image.Image:
    """Decode a stored thumbnail.

    Parameters
    ----------
    jpeg : bytes
        What `thumbnail` made. No other format is read, since the store may be somebody else's.

    Returns
    -------
    PIL.Image.Image
        The picture, in mode RGB.
    """
    return Image.open(io.BytesIO(jpeg), formats=["JPEG"]).convert("RGB")


def _decode_file(data: bytes, at_least: int | None) -> Image.Image:
    heif = data[4:8] == b"ftyp" and data[8:12] in _HEIF_BRANDS and b"avif" not in data[12:40]
    image = Image.open(io.BytesIO(data), formats=_heif_format() if heif else _FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableImageError(f"{image.width} x {image.height} is {_TOO_LARGE}")
    if at_least:
        image.draft(None, (at_least, at_least))
    image.load()
    transposition = _transposition(image)  # Only now, since loading already makes a TIFF upright.
    image = _to_rgb(image)
    image.info = {}
    return image if transposition is None else image.transpose(transposition)


@cache
def _heif_format() -> tuple[str]:
    try:
        import pillow_heif
    except ImportError as error:
        raise UnreadableImageError("HEIC needs the extra: pip install 'typica[heic]'") from error
    pillow_heif.register_heif_opener()
    return ("HEIF",)


def _transposition(image: Image.Image) -> Image.Transpose | None:
    """Read the orientation alone: Pillow's exif_transpose fails on odd tags that it rewrites."""
    try:
        return _TRANSPOSITIONS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:
        return None


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _to_8_bits(image)
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    if image.mode != "RGBA":
        image = image.convert("RGBA")
    opaque = Image.new("RGB", image.size, BACKGROUND)
    opaque.paste(image, mask=image)
    return opaque


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Rescale deep grey pixels, which Pillow's own conversion clips."""
    pixels = np.nan_to_num(np.array(image, dtype=np.float32), copy=False, posinf=0, neginf=0)
    low, high = min(float(pixels.min()), 0.0), float(pixels.max())
    if image.mode.startswith("I;16") or (image.format == "PPM" and image.mode == "I"):
        high = 65535
    elif low == 0:  # Integers and floats state no range: take the first usual one that fits.
        high = next((usual for usual in (1, 255, 65535) if high <= usual), high)
    pixels -= low
    pixels *= 255 / ((high - low) or 1)
    return Image.fromarray(pixels.round(out=pixels).astype(np.uint8))


def _without_metadata(data: bytes) -> bytes:
    """Drop the parts of a PNG or JPEG that pixels do not need, as Pillow refuses some odd ones."""
    kept, at = [], 0
    if data.startswith(b"\x89PNG"):
        kept, at = [data[:8]], 8
        while at + 12 <= len(data):
            length, kind = struct.unpack_from(">I4s", data, at)
            if not kind.isalpha():
                break
            if kind[:1].isupper() or kind == b"tRNS":
                kept.append(data[at : at + length + 12])
            at += length + 12
    elif data.startswith(b"\xff\xd8"):
        kept, at = [data[:2]], 2
        while at + 4 <= len(data) and data[at] == 0xFF and data[at + 1] != 0xDA:
            marker, length = struct.unpack_from(">xBH", data, at)
            if not 0xE0 <= marker <= 0xED:  # APP14 says how colours are coded
                kept.append(data[at : at + length + 2])
            at += length + 2
    return b"".join([*kept, data[at:]])
