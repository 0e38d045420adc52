"""Decoding image files, and their thumbnails."""

import contextlib
import io
import struct
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps, PngImagePlugin

from typica.vision import decoding
from typica.vision.decoding import UnreadableImageError, decode, open_thumbnail, thumbnail

NOISE = np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8)
RGB = Image.fromarray(NOISE).resize((96, 64), Image.Resampling.BICUBIC)
GREY = RGB.convert("L")


def saved(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def error(data, twin=RGB):
    image = decode(data)
    assert (image.mode, image.size) == ("RGB", twin.size)
    return np.abs(np.asarray(image, float) - np.asarray(twin.convert("RGB"))).mean()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "BMP", "TIFF", "PPM", "JPEG2000"])
def test_every_format_equals_its_twin(kind):
    assert error(saved(RGB, kind, quality=95) if kind != "TIFF" else saved(RGB, kind)) < 3


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("L", "JPEG"), ("P", "PNG"), ("1", "PNG"), ("LA", "PNG")],
)
def test_every_mode_equals_its_twin(mode, kind):
    assert error(saved(RGB.convert(mode), kind), RGB.convert(mode)) < 4


@pytest.mark.parametrize(
    ("dtype", "scale", "kind"),
    [("<u2", 257, "PNG"), (">u2", 257, "TIFF"), ("<u2", 257, "PPM"), ("f4", 1 / 255, "TIFF")],
)
def test_deep_pixels_are_rescaled(dtype, scale, kind):
    deep = Image.fromarray((np.asarray(GREY, float) * scale).astype(dtype))
    assert error(saved(deep, kind), GREY) == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(kind, orientation):
    tagged = RGB.copy()
    tagged.getexif()[0x112] = orientation
    data = saved(RGB, kind, exif=tagged.getexif().tobytes())
    assert error(data, ImageOps.exif_transpose(tagged)) < 5


@pytest.mark.filterwarnings("ignore:::PIL")  # as the module does outside pytest
def test_odd_metadata_costs_no_image():
    for exif in (
        b"Exif\0\0nonsense",
        b"Exif\0\0II*\0\xff\xff\xff\x7f",
        b"Exif\0\0MM\0*\0\0\0\x08\xff",
    ):
        assert error(saved(RGB, "JPEG", exif=exif)) < 4
    jpeg = saved(RGB, "JPEG")
    assert error(jpeg[:2] + b"\xff\xe0\0\6JFIF" + jpeg[2:]) < 4
    text = PngImagePlugin.PngInfo()
    text.add_text("history", "x" * 3_000_000, zip=True)
    assert error(saved(RGB, "PNG", pnginfo=text)) == 0
    assert error(saved(RGB, "PNG", icc_profile=b"x").replace(b"ICC Profile", b"bad CRC now")) == 0


def test_transparency_is_shown_on_white():
    pixels = np.array([[[255, 0, 0, 255], [0, 0, 0, 0], [0, 0, 0, 128]]], np.uint8)
    expected = [[[255, 0, 0], [255, 255, 255], [127, 127, 127]]]
    assert np.asarray(decode(saved(Image.fromarray(pixels), "PNG"))).tolist() == expected
    assert np.asarray(decode(pixels)).tolist() == expected
    keyed = saved(Image.new("P", (1, 1)), "GIF", transparency=0)
    assert decode(keyed).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "TIFF", "MPO"])
def test_an_animation_gives_its_first_frame(kind):
    assert error(saved(RGB, kind, save_all=True, append_images=[ImageOps.invert(RGB)])) < 8


def test_heic_is_decoded_or_names_its_extra(monkeypatch):
    buffer = io.BytesIO()
    pillow_heif.from_pillow(RGB).save(buffer, quality=90)
    assert error(buffer.getvalue()) < 3
    decoding._heif_format.cache_clear()
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(UnreadableImageError, match=r"typica\[heic\]"):
        decode(buffer.getvalue())


def test_arrays():
    assert error(np.asarray(RGB)) == error(np.asarray(GREY)[..., None], GREY) == 0


def test_a_jpeg_is_reduced_no_further_than_asked():
    sizes = [decode(saved(RGB, "JPEG"), at_least).size for at_least in (16, 17, 33, 100)]
    assert sizes == [(24, 16), (48, 32), (96, 64), (96, 64)]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not an image"),
        (saved(RGB, "EPS"), "not an image"),
        (saved(RGB, "JPEG")[:-200], "truncated"),
        (saved(RGB, "PNG")[:-200], "truncated"),
    ],
    ids=["empty", "text", "PostScript", "JPEG", "PNG"],
)
def test_unreadable_files_give_the_reason(data, reason):
    with pytest.raises(UnreadableImageError, match=reason):
        decode(data)


def test_an_error_without_a_message_is_named(monkeypatch):
    def fail(*args, **kwargs):
        raise EOFError

    monkeypatch.setattr(Image, "open", fail)
    with pytest.raises(UnreadableImageError, match="damaged image: EOFError"):
        decode(b"anything")


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("side", [12_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    png = saved(RGB, "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    with pytest.raises(UnreadableImageError, match="limit of 128,000,000 pixels"):
        decode(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])


@pytest.mark.filterwarnings("ignore:::PIL")
@settings(max_examples=80, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(["JPEG", "PNG", "WEBP", "GIF"]), st.integers(0, 300), st.integers(1, 255))
def test_a_flipped_byte_gives_an_image_or_a_reason(kind, position, flip):
    data = bytearray(saved(RGB, kind))
    data[position] ^= flip
    with contextlib.suppress(UnreadableImageError):
        assert decode(bytes(data)).mode == "RGB"


@pytest.mark.parametrize(
    ("size", "expected"), [((300, 150), (96, 48)), ((20, 10), (20, 10)), ((1, 900), (1, 96))]
)
def test_a_thumbnail_shows_the_whole_image_and_is_never_enlarged(size, expected):
    picture = open_thumbnail(thumbnail(Image.new("RGB", size, (200, 30, 60))))
    assert picture.size == expected
    assert np.abs(np.asarray(picture) - np.array([200, 30, 60])).max() <= 3


def test_a_thumbnail_opens_in_grey():
    picture = open_thumbnail(thumbnail(RGB), "L")
    assert picture.mode == "L"
    assert np.abs(np.asarray(picture, float) - np.asarray(GREY)).mean() < 2
