"""From the bytes of an image file to upright RGB pixels, and from those to a thumbnail."""

import io
import logging
import struct
import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from ..errors import TypicaError
from .rendering import flatten, to_8_bits

MAX_PIXELS = 128_000_000
THUMBNAIL_PIXELS = 96

# The formats are listed because some of Pillow's other readers start programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "TIFF", "GIF", "PPM", "JPEG2000")

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_MAX_DEEP_BYTES = 1 << 30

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
_SIDEWAYS = [_TRANSPOSITIONS[orientation] for orientation in (5, 6, 7, 8)]

_TOO_LARGE = f"more than the limit of {MAX_PIXELS:,} pixels"


Image.init()  # Left to the first image, threads would race to register the formats.

# Pillow warns of odd metadata, and catching warnings call by call is not thread-safe.
warnings.filterwarnings("ignore", module=r"PIL\.")
for _library in ("tifffile", "imagecodecs"):  # These would print what they think of a file.
    logging.getLogger(_library).addHandler(logging.NullHandler())


class UnreadableImageError(TypicaError):
    """The bytes are not a usable image. The message is the reason alone, without a path."""


@dataclass(frozen=True)
class Decoded:
    """An image's pixels, with what is known only while it is decoded.

    Attributes
    ----------
    image : PIL.Image.Image
        The upright image in mode RGB, perhaps at a reduced size.
    size : tuple of int
        Its upright width and height at full size.
    adapted : bool
        Whether a store of format 1 saw other pixels, as `rendering` explains.
    """

    image: Image.Image
    size: tuple[int, int]
    adapted: bool


def decode(data: bytes | np.ndarray, at_least: int | None = None) -> Image.Image:
    """Return just the RGB image that `decode_fully` gives for the same arguments."""
    return decode_fully(data, at_least).image


def decode_fully(data: bytes | np.ndarray, at_least: int | None = None) -> Decoded:
    """Decode a file's first frame, or an array of pixels, as upright and opaque eight-bit RGB.

    Parameters
    ----------
    data : bytes or ndarray of shape (height, width) or (height, width, n_channels)
        The image. The second of two channels, or the fourth of four, is alpha.
    at_least : int, optional
        If given, a JPEG may be decoded at a reduced size whose short side is still this long.

    Returns
    -------
    Decoded

    Raises
    ------
    UnreadableImageError
        If the image is damaged, too large, or in no known format.
    """
    try:
        if isinstance(data, np.ndarray):
            return _finished(*_from_array(data))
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
    shrunk(image).save(file := io.BytesIO(), "JPEG", quality=80)
    return file.getvalue()


def shrunk(image: Image.Image) -> Image.Image:
    """Return an image at the size of its thumbnail, which is never larger than its own."""
    shrink = max(image.size) / THUMBNAIL_PIXELS
    if shrink <= 1:
        return image
    size = max(round(image.width / shrink), 1), max(round(image.height / shrink), 1)
    return image.resize(size, Image.Resampling.BILINEAR, reducing_gap=1.5)


def open_thumbnail(jpeg: bytes, mode: str = "RGB") -> Image.Image:
    """Decode a stored thumbnail.

    Parameters
    ----------
    jpeg : bytes
        What `thumbnail` made. No other format is read, since the store may be somebody else's.
    mode : {"RGB", "L"}, default="RGB"
        Grey is quicker, because the colour planes are then not decoded.

    Returns
    -------
    PIL.Image.Image
        The picture, in that mode.
    """
    image = Image.open(io.BytesIO(jpeg), formats=["JPEG"])
    image.draft(mode, None)
    return image.convert(mode)


def _decode_file(data: bytes, at_least: int | None) -> Decoded:
    if data.startswith(_TIFF_STARTS) and (deep := _deep_tiff(data)):
        return deep
    heif = data[4:8] == b"ftyp" and data[8:12] in _HEIF_BRANDS and b"avif" not in data[12:40]
    image = Image.open(io.BytesIO(data), formats=_heif_format() if heif else _FORMATS)
    _require_size(*image.size)
    if deep := _deep_colour(image, data):
        return deep
    size = image.size if image.format in ("JPEG", "MPO") else None
    if at_least:
        image.draft(None, (at_least, at_least))
    image.load()
    transposition = _transposition(image)  # Only now, since loading already makes a TIFF upright.
    if not image.mode.startswith(("I", "F")):
        return _finished(image, False, transposition, size)
    pixels = np.asarray(image, np.uint16 if (image.format, image.mode) == ("PPM", "I") else None)
    return _finished(*_from_array(pixels), transposition)


def _require_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableImageError(f"{width} x {height} is {_TOO_LARGE}")


def _finished(
    image: Image.Image,
    adapted: bool,
    transposition: Image.Transpose | None = None,
    full_size: tuple[int, int] | None = None,
) -> Decoded:
    """Make an eight-bit image opaque and upright. `full_size` is given if it may be reduced."""
    image, new_ground = flatten(image)
    image.info = {}
    width, height = full_size or image.size
    if transposition in _SIDEWAYS:
        width, height = height, width
    if transposition is not None:
        image = image.transpose(transposition)
    return Decoded(image, (width, height), adapted or new_ground)


def _from_array(pixels: np.ndarray) -> tuple[Image.Image, bool]:
    """An eight-bit image of pixels of any type, and whether their range was adapted to."""
    adapted = False
    if pixels.dtype not in (np.uint8, bool):
        layers = np.atleast_3d(pixels)
        colours = 3 if layers.shape[2] >= 3 else 1
        pixels, adapted = to_8_bits(layers[..., :colours])
        if layers.shape[2] > 1 and not adapted and layers.dtype.str[1:] == "u2":
            pixels = (layers >> 8).astype(np.uint8)  # To the last bit as Pillow reads such files.
        elif layers.shape[2] > colours:
            alpha = np.nan_to_num(layers[..., colours:].astype(np.float32))
            full = 2 ** max(int(alpha.max()).bit_length(), 1) - 1
            pixels = np.dstack([pixels, (alpha.clip(0) * (255 / full)).round().astype(np.uint8)])
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels), adapted


def _deep_colour(image: ImageFile.ImageFile, data: bytes) -> Decoded | None:
    """Decode a 16-bit PNG or PPM of several channels, of which Pillow keeps only eight bits."""
    if image.format not in ("PNG", "PPM") or image.mode not in ("RGB", "RGBA") or not image.tile:
        return None
    codec, _, offset, arguments = image.tile[0]
    if image.format == "PNG" and str(arguments).endswith(";16B"):
        import imagecodecs

        pixels = imagecodecs.png_decode(_without_metadata(data))
        # Pillow's own way to a PNG's orientation would decode the image a second time.
        return _finished(*_from_array(pixels), _transposition(image) if b"eXIf" in data else None)
    # A PPM with any other greatest value states its true range.
    if codec == "ppm" and arguments == ("RGB", 65535):
        values = np.frombuffer(data, ">u2", 3 * image.height * image.width, offset)
        pixels, adapted = to_8_bits(values.reshape(image.height, image.width, 3))
        return _finished(Image.fromarray(pixels), adapted)
    return None


def _deep_tiff(data: bytes) -> Decoded | None:
    """Decode a grey or RGB TIFF that is not of unsigned bytes. Pillow reads the others."""
    import tifffile

    try:
        page = tifffile.TiffFile(io.BytesIO(data)).pages.first
    except Exception:
        return None
    kinds = tifffile.PHOTOMETRIC
    if page.dtype is None or page.dtype in (np.uint8, bool) or page.photometric > kinds.RGB:
        return None
    _require_size(page.imagewidth, page.imagelength)
    if page.nbytes > _MAX_DEEP_BYTES:
        raise UnreadableImageError(f"its pixels take over {_MAX_DEEP_BYTES:,} bytes")
    # The axes are separate channels, depth, height, width and interleaved channels.
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    layers = np.moveaxis(planes[..., 0], 0, 2) if len(planes) > 1 else planes[0]
    first_extra = layers.shape[2] - len(page.extrasamples)
    alpha = [first_extra + at for at, meaning in enumerate(page.extrasamples) if meaning][:1]
    # Programs that know nothing of colour write it as three or more bands of grey.
    channels = [*range(3 if min([*alpha, layers.shape[2]]) >= 3 else 1), *alpha]
    image, adapted = _from_array(
        layers if len(channels) == layers.shape[2] else layers[..., channels]
    )
    if inverted := page.photometric == kinds.MINISWHITE and image.mode == "L":
        image = ImageOps.invert(image)
    if tifffile.EXTRASAMPLE.ASSOCALPHA in page.extrasamples and image.mode == "RGBA":
        image = Image.frombytes("RGBa", image.size, image.tobytes()).convert("RGBA")
    transposition = _TRANSPOSITIONS.get(page.tags.valueof(ExifTags.Base.Orientation, 1))
    misread = inverted or len(planes) > 1 or page.dtype == np.int8  # Pillow shows these wrongly.
    return _finished(image, adapted or misread, transposition)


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
