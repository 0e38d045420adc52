"""Deep and transparent images reach the model as a person would see them."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image, ImageDraw
from skimage import data

from typica.vision import decoding
from typica.vision.decoding import UnreadableImageError, decode, decode_fully
from typica.vision.rendering import to_8_bits

COLOUR = data.astronaut()[:384:4, ::4]
GREY = np.asarray(Image.fromarray(COLOUR).convert("L"))


def tiff(pixels, **options):
    options.setdefault("photometric", "rgb" if pixels.ndim == 3 else "minisblack")
    tifffile.imwrite(file := io.BytesIO(), pixels, **options)
    return file.getvalue()


def ppm(pixels):
    header = f"P{pixels.ndim + 3} {pixels.shape[1]} {pixels.shape[0]} 65535\n"
    return header.encode() + pixels.astype(">u2").tobytes()


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


WRITERS = {
    "tiff": tiff,
    "lzw": lambda pixels: tiff(pixels, compression="lzw", byteorder=">"),
    "png": imagecodecs.png_encode,
    "ppm": ppm,
    "array": lambda pixels: pixels,
}


def deepened(pixels, bits):
    return (pixels / 255 * (2**bits - 1)).round().astype(np.uint16)


def error(content, twin):
    return np.abs(np.asarray(decode(content), float) - np.atleast_3d(twin))


@pytest.mark.parametrize("twin", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_data_of_any_depth_in_16_bits_equals_its_twin(bits, writer, twin):
    content = WRITERS[writer](deepened(twin, bits))
    assert error(content, twin).max() == 0
    assert decode_fully(content).adapted == (bits < 16)


def test_a_few_hot_pixels_change_only_themselves():
    pixels = deepened(GREY, 10)
    pixels[5::20, 7::40] = 65535
    assert np.array_equal(error(tiff(pixels), GREY)[..., 0] > 0, (pixels == 65535) & (GREY < 255))


def test_a_dark_image_that_was_widened_stays_dark():
    assert error(tiff(deepened(GREY // 8, 16)), GREY // 8).max() == 0


@pytest.mark.parametrize("padding", [-1024, -2000, -32768])
def test_signed_data_is_stretched_without_its_padding(padding):
    scan = GREY.astype(np.int16) * 8 - 1024
    scan[:, :20] = padding
    assert error(tiff(scan), GREY)[:, 20:].max() <= 3


def test_a_narrow_band_is_stretched_but_a_blank_frame_is_not():
    assert error(tiff(GREY.astype(np.uint16) * 2 + 7000), GREY).max() <= 3
    noise = np.random.default_rng(0).integers(40_000, 40_004, GREY.shape).astype(np.uint16)
    assert error(tiff(noise), 156).max() <= 3


@pytest.mark.parametrize("twin", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize(
    ("low", "high"), [(0, 1), (0, 255), (-1, 1), (0, 3.7), (0, 0.002), (20, 31), (-900, 9000)]
)
def test_floats_of_any_range_equal_their_twin(low, high, dtype, twin):
    pixels = (low + twin / 255 * (high - low)).astype(dtype)
    pixels[0, :3] = np.array([np.nan, np.inf, -np.inf]).reshape(3, *[1] * (twin.ndim - 2))
    assert error(tiff(pixels), twin)[1:].max() <= 3
    assert not np.asarray(decode(tiff(pixels)))[0, :3].any()
    assert decode_fully(tiff(pixels)).adapted == ((low, high) not in [(0, 1), (0, 255)])


def test_the_layouts_of_a_deep_tiff():
    deep = deepened(COLOUR, 12)
    assert error(tiff(np.moveaxis(deep, 2, 0), planarconfig="separate"), COLOUR).max() == 0
    assert decode_fully(tiff(np.stack([deepened(GREY, 16)] * 3), planarconfig="separate")).adapted
    bands = np.dstack([deep, deep])
    assert error(tiff(bands, photometric="minisblack", planarconfig="contig"), COLOUR).max() == 0
    assert error(tiff(4095 - deepened(GREY, 12), photometric="miniswhite"), GREY).max() == 0
    turned = tiff(np.rot90(deep), extratags=[(274, "H", 1, 6)])
    assert (error(turned, COLOUR).max(), decode_fully(turned).size) == (0, (128, 96))


@pytest.mark.parametrize("writer", ["tiff", "png"])
def test_deep_alpha_is_not_taken_for_the_range(writer):
    pixels = np.dstack([deepened(COLOUR // 2, 10), np.full(GREY.shape, 65535, np.uint16)])
    pixels[:10, :, 3] = 0
    expected = COLOUR // 2
    expected[:10] = 255
    assert error(WRITERS[writer](pixels), expected).max() == 0


@pytest.mark.parametrize("writer", ["tiff", "lzw", "png", "ppm"])
def test_a_deep_file_that_is_cut_short_or_too_large_gives_a_reason(writer, monkeypatch):
    content = WRITERS[writer](deepened(COLOUR, 12))
    with pytest.raises(UnreadableImageError, match="damaged"):
        decode(content[: len(content) // 2])
    monkeypatch.setattr(decoding, "MAX_PIXELS", 100)
    with pytest.raises(UnreadableImageError, match="128 x 96 is more than"):
        decode(content)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.data(), st.sampled_from(["u2", "i1", "i2", "i4", "u4", "f2", "f4", "f8"]))
def test_any_values_keep_their_order(data, dtype):
    pixels = data.draw(arrays.arrays(dtype, arrays.array_shapes(min_dims=2, max_dims=2)))
    shown, finite = to_8_bits(pixels)[0], np.isfinite(pixels)
    assert (np.diff(shown[finite][np.argsort(pixels[finite])].astype(int)) >= 0).all()
    assert not shown[~finite].any()


def shapes(*greys, outline=None, hidden=0):
    """Discs side by side on a transparent ground, whose own colour is `hidden`."""
    image = Image.new("RGBA", (40 * len(greys), 40), (hidden, hidden, hidden, 0))
    for place, grey in enumerate(greys):
        box = (40 * place + 5, 5, 40 * place + 35, 35)
        ImageDraw.Draw(image).ellipse(box, (grey, grey, grey, 255), outline, 2)
    return image


@pytest.mark.parametrize(
    ("image", "ground"),
    [
        (shapes(255), 0),
        (shapes(215), 0),
        (shapes(255, hidden=255), 0),
        (shapes(0), 255),
        (shapes(120), 255),
        (shapes(255, 0), 128),
        (shapes(255, 0, 0), 128),
        (shapes(255, outline="black"), 255),
    ],
)
@pytest.mark.parametrize("form", ["RGBA", "LA", "palette", "GIF", "array", "large"])
def test_shapes_stand_out_from_their_ground(image, ground, form):
    content = {
        "RGBA": lambda: saved(image, "PNG"),
        "LA": lambda: saved(image.convert("LA"), "PNG"),
        "palette": lambda: saved(image.quantize(), "PNG"),
        "GIF": lambda: saved(image, "GIF"),
        "array": lambda: np.asarray(image),
        "large": lambda: np.asarray(image).repeat(13, 0).repeat(13, 1),
    }[form]()
    decoded = decode_fully(content)
    assert (decoded.image.getpixel((0, 0)), decoded.adapted) == ((ground,) * 3, ground != 255)


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_reduced_jpeg_keeps_its_true_upright_size(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    decoded = decode_fully(saved(Image.new("RGB", (401, 203)), "JPEG", exif=exif), 50)
    turn = 1 if orientation == 1 else -1
    assert (decoded.size, decoded.image.size) == ((401, 203)[::turn], (101, 51)[::turn])
