"""What a network sees of an image: the options --view and --size."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from networks_kit import photographs, save_random_weights
from PIL import Image
from safetensors.torch import save_file

from typica.errors import TypicaError
from typica.flows.options import RunOptions
from typica.flows.stages.model import choose_model
from typica.storage.store.root import Store
from typica.vision.extractor import load_extractor
from typica.vision.models.identity import DEFAULT_MODEL
from typica.vision.preprocessing import Preprocessing

IMAGES = SimpleNamespace(kind="images")
OWN = Preprocessing([256, 256], [224, 224], "center", "bicubic", [0.0] * 3, [1.0] * 3)
SIDES = st.integers(8, 1200)


def choose(model=None, weights=None, *, store=None, view=None, size=None):
    return choose_model(store, IMAGES, model, weights and str(weights), "float32", view, size)


@given(width=SIDES, height=SIDES, patch=st.sampled_from([0, 14, 16]), size=st.integers(64, 300))
def test_the_whole_view_keeps_every_corner(width, height, patch, size):
    pixels = np.zeros((height, width, 3), np.uint8)
    tall, wide = height // 8, width // 8
    pixels[:tall, :wide, 0] = pixels[-tall:, -wide:, 1] = pixels[:tall, -wide:, 2] = 255
    seen = OWN.reframed("whole", size, patch)(Image.fromarray(pixels))
    assert seen.max(axis=(0, 1)).min() > 8
    assert abs(max(seen.shape) - size) <= patch / 2
    assert all(side % (patch or max(seen.shape)) == 0 for side in seen.shape[:2])


@pytest.mark.parametrize("size", [112, 224, 518])
def test_there_are_eleven_shapes_at_any_size(size):
    whole = OWN.reframed("whole", size, 14)
    sizes = [pair for side in range(1, 65) for pair in ((side, 64), (64, side))]
    assert len({whole(Image.new("RGB", pair)).shape for pair in sizes}) == 11


def test_a_photograph_keeps_its_shape_and_is_not_padded():
    seen = OWN.reframed("whole", None, 14)(Image.new("RGB", (500, 375), "red"))
    assert seen.shape == (168, 224, 3)
    assert (seen == [255, 0, 0]).all()


def test_a_size_keeps_the_share_that_a_crop_takes():
    assert OWN.reframed(None, 112, 0) == replace(OWN, resize=[128, 128], crop=[112, 112])


@pytest.mark.slow
def test_only_the_default_model_sees_the_whole_image_unasked():
    assert choose().identity.framing == "whole view at 224 px"
    assert choose(DEFAULT_MODEL).identity == choose().identity
    assert choose("resnet18").identity.framing == "crop view at 224 px"
    assert choose("resnet18", view="whole").identity.options["mode"] == "border"


@pytest.mark.slow
def test_a_store_keeps_its_view_and_size_and_refuses_others(tmp_path):
    own = choose(view="crop", size=110).identity
    store = Store.claim(str(tmp_path), own, {})
    for same in ({}, {"view": "crop"}, {"size": 110}, {"size": 112}, {"model": DEFAULT_MODEL}):
        assert choose(store=store, **same).identity == own
    with pytest.raises(TypicaError, match=r"crop view at 112 px.*not.*whole view at 112 px"):
        choose(store=store, view="whole")
    with pytest.raises(TypicaError, match=r"not.*crop view at 224 px"):
        choose(store=store, size=224)


@pytest.mark.slow
def test_the_whole_view_gives_timms_own_features():
    identity, images = choose().identity, photographs(3)
    model = timm.create_model(DEFAULT_MODEL, True, img_size=224, dynamic_img_size=True).eval()
    mean, std = (np.float32(identity.options[name]) for name in ("mean", "std"))
    inputs = [(identity.preprocessing(image) / np.float32(255) - mean) / std for image in images]
    assert len({pixels.shape for pixels in inputs}) > 1
    with torch.no_grad():
        expected = [model(torch.tensor(pixels).permute(2, 0, 1)[None])[0] for pixels in inputs]
    found = load_extractor(identity, None)(map(np.asarray, images)).features
    np.testing.assert_allclose(found, torch.stack(expected), atol=2e-4)


@pytest.mark.parametrize("name", ["test_vit", "test_resnet"])
@pytest.mark.parametrize("view", ["crop", "whole"])
def test_own_weights_run_at_another_size(name, view, tmp_path):
    choice = choose(name, save_random_weights(tmp_path / "w", name), view=view, size=96)
    assert choice.identity.framing == f"{view} view at 96 px"
    found = load_extractor(choice.identity, choice.file)(map(np.asarray, photographs(3)))
    assert found.features.shape == (3, choice.identity.width)


@pytest.mark.slow
def test_a_size_that_a_network_cannot_take_is_refused(tmp_path):
    save_file(torchvision.models.squeezenet1_0().state_dict(), tmp_path / "w")
    with pytest.raises(TypicaError, match="cannot take images of 16 px"):
        choose("squeezenet1_0", tmp_path / "w", size=16)


@pytest.mark.parametrize(
    ("model", "options"),
    [("gist", {"size": 64}), ("phog", {"view": "crop"}), ("lenet", {"size": 64})],
)
def test_a_model_without_the_choice_says_so(model, options):
    with pytest.raises(TypicaError, match="leave out --"):
        choose(model, **options)
    assert choose(model, view="whole").identity == choose(model).identity


@pytest.mark.parametrize("size", [0, 27, 1025])
def test_a_size_out_of_bounds_is_refused(size, tmp_path):
    with pytest.raises(TypicaError, match=f"--size is {size}"):
        RunOptions(tmp_path, tmp_path / "out", size=size)


@pytest.mark.parametrize(("size", "batch"), [(96, 8), (448, 2), (1024, 1)])
def test_larger_images_get_smaller_batches(size, batch, tmp_path):
    choice = choose("test_resnet", save_random_weights(tmp_path / "w"), size=size)
    assert load_extractor(choice.identity, choice.file).engine.batch == batch
