import io

import numpy as np
import pytest
from cleaning_kit import pixels
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from typica.methods.audit.confirmation import is_same_picture

SCENE = Image.fromarray(pixels("scene", 240)).crop((0, 0, 240, 180))


def jpeg(image):
    image.save(file := io.BytesIO(), "JPEG", quality=85)
    return np.asarray(Image.open(file))


@pytest.mark.parametrize(
    "copy",
    [
        SCENE,
        SCENE.resize((150, 112)),
        ImageOps.mirror(SCENE),
        SCENE.crop((20, 10, 220, 160)),
        SCENE.rotate(4, Image.Resampling.BICUBIC),
        ImageEnhance.Brightness(SCENE).enhance(1.25),
    ],
)
def test_a_copy_is_confirmed_either_way_round(copy):
    assert is_same_picture(jpeg(copy), np.asarray(SCENE))
    assert is_same_picture(np.asarray(SCENE), jpeg(copy))


@pytest.mark.parametrize("change", ["subject", "colour", "movement"])
def test_a_look_alike_is_not(change):
    other, middle = np.array(SCENE), np.s_[60:120, 80:160]
    if change == "subject":
        other[90:95, 100:105] += 30
    else:
        other[middle] = other[middle][..., ::-1] if change == "colour" else other[60:120, 88:168]
    assert not is_same_picture(jpeg(Image.fromarray(other)), np.asarray(SCENE))


def test_pages_that_differ_in_one_number_are_not():
    def page(amount):
        draw = ImageDraw.Draw(image := Image.new("RGB", (450, 640), "white"))
        for line in range(30):
            draw.text(
                (40, 20 + 20 * line),
                f"Item {line} " * 6 + str(amount if line == 9 else 50),
                "black",
            )
        return image

    assert is_same_picture(jpeg(page(50)), np.asarray(page(50)))
    assert not is_same_picture(jpeg(page(78)), np.asarray(page(50)))


@settings(max_examples=40)
@given(st.lists(st.sampled_from([1, 2, 3, 9, 40, 300]), min_size=4, max_size=4), st.booleans())
def test_unrelated_images_of_any_shape_are_not(sides, flat):
    rng = np.random.default_rng(sides)
    first, second = (
        rng.integers(0, 255, (*shape, 3), np.uint8) for shape in (sides[:2], sides[2:])
    )
    assert not is_same_picture(first, second * (not flat))
