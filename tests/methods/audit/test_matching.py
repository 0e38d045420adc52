import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pictures import CHANGES, cropped, scene
from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps
from shapes import SHAPES, draw_shape
from skimage import data
from sklearn.datasets import load_digits

from typica.methods.audit import matching
from typica.methods.audit.alignment import refine, search, sketch
from typica.methods.vectors import unit
from typica.tasks import copies as tasks
from typica.vision.decoding import thumbnail

examples = settings(max_examples=25, deadline=None, derandomize=True)


def pictures_of(images):
    return tasks.pictures_of([thumbnail(image.convert("RGB")) for image in images])


def verdicts(images, pairs):
    return matching.match_pairs(pictures_of(images), np.array(pairs))


def every_pair(images):
    return verdicts(images, np.transpose(np.triu_indices(len(images), 1)))


@pytest.fixture(scope="module")
def photographs():
    loaders = data.astronaut, data.coffee, data.chelsea, data.camera, data.immunohistochemistry
    return [Image.fromarray(load()).reduce(2) for load in loaders]


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_photograph_matches_in_either_order(photographs, change):
    for photograph in photographs:
        assert verdicts([photograph, CHANGES[change](photograph)], [(0, 1), (1, 0)]).all()


def test_different_photographs_do_not_match(photographs):
    assert not every_pair([*photographs, *map(scene, range(12))]).any()


@examples
@given(st.floats(0.75, 1), st.floats(0, 1), st.floats(0, 1), st.booleans(), st.integers(0, 99))
def test_the_place_of_any_crop_is_recovered(share, across, down, mirrored, seed):
    whole = scene(seed, (600, 450))
    part = cropped(whole, share, across, down)
    pictures = pictures_of([whole, ImageOps.mirror(part) if mirrored else part]).grey
    first, second = pictures[:, None].astype(np.float32)
    (warp,) = refine(first, second, search(first, second)[1])
    x, y = (1 - share) * (2 * np.array([across, down]) - 1)
    np.testing.assert_allclose(warp, [[share * (-1) ** mirrored, 0, x], [0, share, y]], atol=0.02)


def test_a_crop_or_a_rotation_is_told_from_its_original():
    images = [scene(0), *(CHANGES[name](scene(0)) for name in ("cropped", "turned", "halved"))]
    assert verdicts(images, [(0, 1), (1, 0), (0, 2), (2, 0), (0, 3)]).tolist() == [
        *[matching.SECOND_ALTERED, matching.FIRST_ALTERED] * 2,
        matching.COPIES,
    ]


def test_a_fixed_camera_with_other_subjects_makes_no_copies(photographs):
    frames = [scene("yard", (480, 270)) for _ in range(10)]
    for n, frame in enumerate(frames):
        frame.paste(photographs[n % 5].resize((90, 90)), (390 * (n % 2), 40 + 10 * n))
    assert not every_pair(frames).any()


def test_a_subject_of_a_twentieth_of_the_frame_makes_another_image(photographs):
    yard, frames = photographs[0].resize((960, 540)), []
    for n, subject in enumerate(photographs):
        frame = yard.copy()
        frame.paste(subject.resize((48, 48)), (100 + 170 * n, 300))
        frames.append(ImageEnhance.Brightness(frame).enhance(1 - n / 30))
    assert not every_pair(frames).any()


def form(seed):
    page, font = Image.new("RGB", (850, 1100), "white"), ImageFont.load_default(18)
    draw = ImageDraw.Draw(page)
    draw.rectangle((0, 0, 850, 120), "darkred")
    for line, number in enumerate(np.random.default_rng(seed).integers(1e7, 1e8, 12)):
        draw.rectangle((40, 200 + 60 * line, 810, 260 + 60 * line), outline="black")
        draw.text((50, 220 + 60 * line), f"Field number {line}", "black", font)
        draw.text((450, 220 + 60 * line), str(number), "black", font)
    return page


def sign(seed):
    picture = Image.new("RGB", (256, 256), "white")
    draw = ImageDraw.Draw(picture)
    draw.ellipse((20, 20, 236, 236), outline="red", width=24)
    draw.text((128, 128), f"{5 + seed}0", "black", ImageFont.load_default(100), "mm")
    return picture


@pytest.mark.parametrize("draw", [form, sign])
def test_one_layout_with_other_text_is_no_copy_but_its_own_copies_are(draw):
    assert not every_pair([*map(draw, range(5))]).any()
    copies = [CHANGES[change](draw(0)) for change in ("halved", "recompressed")]
    assert every_pair([draw(0), *copies]).all()


def test_a_turned_copy_on_a_larger_white_canvas_is_the_altered_one():
    turned = scene(0).rotate(5, Image.Resampling.BICUBIC, expand=True, fillcolor="white")
    assert verdicts([scene(0), turned], [(0, 1)]).tolist() == [matching.SECOND_ALTERED]


@pytest.mark.parametrize("side", [8, 28])
def test_drawings_of_one_digit_are_not_copies(side):
    digits = load_digits()
    ones = (digits.images[digits.target == 1][:30] * 15).astype(np.uint8)
    assert not every_pair([Image.fromarray(one).resize((side, side)) for one in ones]).any()


@pytest.mark.parametrize("shape", SHAPES)
def test_one_shape_in_other_colours_is_no_copy(shape):
    assert not every_pair([draw_shape(shape, seed) for seed in range(20)]).any()


def test_flat_pictures_match_nothing():
    flat = [Image.new("L", (64, 64), level) for level in (0, 0, 128, 128, 255, 255)]
    assert not every_pair([*flat, scene(0), scene(1).resize((1, 1))]).any()


@examples
@given(arrays(np.uint8, (3, 4, 4)), st.integers(1, 96))
def test_any_pictures_get_the_same_verdicts_alone_as_in_a_batch(blocks, size):
    pictures = pictures_of([Image.fromarray(block).resize((size, size), 0) for block in blocks])
    pairs = np.array([[0, 1], [1, 2], [0, 0]])
    alone = [matching.match_pairs(pictures, pair[None])[0] for pair in pairs]
    assert matching.match_pairs(pictures, pairs).tolist() == alone


def test_a_sketch_ignores_mirroring_and_brightness():
    copies = [CHANGES[name](scene(0)) for name in ("mirrored", "darkened", "recompressed")]
    sketches = unit(sketch(pictures_of([scene(0), *copies, scene(1)]).grey))
    assert (sketches[1:] @ sketches[0] > 0.95).tolist() == [True, True, True, False]
