"""Measuring images, and judging them against their collection."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image, ImageDraw, ImageFilter
from skimage import data
from small_stores import commit_rows, rows_of

from typica.methods.audit.quality import DEFECTS, find_defects
from typica.vision.decoding import decode_fully
from typica.vision.quality import FACTS, inspect_image, thumbnail_facts

WHOLE = [Image.fromarray(load()) for load in (data.astronaut, data.chelsea, data.coffee)]
PHOTOS = [
    photo.crop((start, start, start + 300, start + 220))
    for photo in WHOLE
    for start in (0, 25, 50, 75)
]
NOISE = np.random.default_rng(0).normal(0, 2, (220, 300, 3))


def scaled(image, gain, offset=0):
    return Image.fromarray((np.asarray(image, float) * gain + offset).clip(0, 255).astype("u1"))


def blurred(image):
    return image.filter(ImageFilter.GaussianBlur(4))


def shaken(image):
    return image.resize((image.width // 16, image.height)).resize(image.size)


SPOILT = {
    "black": ("blank", lambda image: scaled(image, 0)),
    "white": ("blank", lambda image: scaled(image, 0, 255)),
    "noisy": ("blank", lambda image: scaled(image, 0, 20 + NOISE)),
    "one pixel": ("blank", lambda image: image.resize((1, 1))),
    "dark": ("dark", lambda image: scaled(image, 0.12)),
    "dark and blurred": ("dark", lambda image: scaled(blurred(image), 0.2)),
    "burnt": ("overexposed", lambda image: scaled(image, 5, 60)),
    "washed out": ("overexposed", lambda image: scaled(image, 0.3, 178)),
    "blurred": ("blurred", blurred),
    "shaken": ("blurred", shaken),
    "tiny": ("tiny", lambda image: image.resize((30, 22))),
}


def inspected(content, at_least=None):
    content = content if isinstance(content, bytes) else np.asarray(content)
    return inspect_image(content, decode_fully(content, at_least))


def judged(facts):
    facts = np.array(facts)
    defect, score = find_defects(facts[:, 3:], facts[:, 0], facts[:, 1], np.arange(len(facts)))
    assert np.array_equal(defect >= 0, score >= 0.5)
    assert score.max() <= 1
    return [DEFECTS[place] if place >= 0 else "" for place in defect]


def defects(images):
    return judged([inspected(image).facts for image in images])


@pytest.mark.parametrize("how", SPOILT)
def test_a_fifth_of_a_collection_is_found_and_given_its_cause(how):
    kind, spoil = SPOILT[how]
    assert defects([*PHOTOS, *map(spoil, PHOTOS[::4])]) == [""] * 12 + [kind] * 3


@pytest.mark.parametrize("how", ["dark", "burnt", "washed out", "blurred", "tiny"])
def test_what_is_usual_in_a_collection_is_no_defect(how):
    assert defects(map(SPOILT[how][1], PHOTOS[4:8])) == [""] * 4


def test_a_plain_ground_is_no_defect():
    images = []
    for ground in ("white", "black"):
        for side in (20, 120):
            canvas, mask = Image.new("RGB", (300, 220), ground), Image.new("L", (side, side))
            ImageDraw.Draw(mask).ellipse((0, 0, side, side), 255)
            canvas.paste(WHOLE[1].resize(mask.size), (150 - side // 2, 110 - side // 2), mask)
            images.append(canvas)
    found = defects([*PHOTOS, *images])[12:]
    assert (found[1::2], "blank" in found) == (["", ""], False)


def test_drawings_are_not_overexposed():
    ball, berry = (Image.new("RGB", (200, 200), "white") for _ in range(2))
    ImageDraw.Draw(ball).ellipse((10, 10, 190, 190), "white", "black", 30)
    ImageDraw.Draw(berry).ellipse((10, 10, 190, 190), "red")
    assert defects([*PHOTOS, ball, berry])[12:] == ["", ""]


def test_an_exactly_blank_image_is_found_even_among_its_like():
    assert defects([Image.new("RGB", (9, 9), (n, n, n)) for n in range(3)]) == ["blank"] * 3


@pytest.mark.parametrize("at_least", [28, 224, 448])
def test_the_measures_hardly_depend_on_the_decoding_size(at_least):
    WHOLE[2].resize((1800, 1200)).save(file := io.BytesIO(), "JPEG", quality=90)
    full, reduced = (np.array(inspected(file.getvalue(), n).facts) for n in (None, at_least))
    assert reduced[:3].tolist() == [1800, 1200, file.tell()]
    np.testing.assert_allclose(reduced, full, rtol=0.06, atol=0.02)


def test_a_thumbnail_still_shows_exposure():
    images = [*PHOTOS, *(SPOILT[how][1](PHOTOS[0]) for how in ("black", "dark", "washed out"))]
    facts = [thumbnail_facts(inspected(image).thumbnail) for image in images]
    assert judged([*facts, thumbnail_facts(b"")])[11:] == ["", "blank", "dark", "overexposed", ""]


@given(arrays.arrays("u1", st.tuples(st.integers(1, 200), st.integers(1, 12), st.just(3))))
def test_any_pixels_are_measured_alike_in_a_mirror(pixels):
    facts, mirrored = (
        dict(zip(FACTS, inspected(image).facts, strict=True)) for image in (pixels, pixels[:, ::-1])
    )
    assert (facts["height"], facts["width"], facts["file_size"]) == (*pixels.shape[:2], pixels.size)
    assert -1.1 <= facts["clipping"] <= 2.4
    assert facts["contrast"] >= 0
    for name in ("highlight", "shadow", "sharpness"):
        assert mirrored[name] == pytest.approx(facts[name], rel=0.02, abs=0.01, nan_ok=True)


@pytest.mark.slow
def test_the_distinct_images_of_train_set_the_standard(tmp_path):
    dark, train, val = scaled(PHOTOS[0], 0.12), rows_of("cat", 4), rows_of("cat", 9, "val")
    copies = [type(val[0])(f"cat/copy{n}.jpg", "cat", "val", "cat") for n in range(9)]
    commit = commit_rows(
        tmp_path,
        {"train": train + copies, "val": val},
        image=lambda row: dark if "val" in row.content else PHOTOS[train.index(row)],
    )
    assert commit.read("defect").tolist() == [-1] * 4 + [DEFECTS.index("dark")] * 18


@pytest.mark.slow
def test_features_alone_have_no_size_and_no_defect(tmp_path):
    commit = commit_rows(tmp_path, {"train": rows_of("cat", 4)})
    for name in ("width", "height", "file_size", "defect"):
        assert commit.read(name).tolist() == [-1] * 4
