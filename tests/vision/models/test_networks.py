"""Networks by name, their preprocessing, and a user's checkpoints."""

import io
import pickle

import numpy as np
import pytest
import timm
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from networks_kit import photographs, save_random_weights
from PIL import Image
from safetensors.torch import load

from typica.errors import TypicaError
from typica.vision.extractor import load_extractor
from typica.vision.models.cards import network_card
from typica.vision.models.identity import DEFAULT_MODEL
from typica.vision.models.networks import load_network, to_safetensors
from typica.vision.preprocessing import Preprocessing


def saved(value):
    torch.save(value, file := io.BytesIO())
    return file.getvalue()


@given(
    width=st.integers(8, 120),
    height=st.integers(8, 120),
    mode=st.sampled_from(["center", "squash", "border"]),
    crop=st.sampled_from([(32, 32), (24, 40)]),
    share=st.sampled_from([0.875, 0.95, 1.0]),
)
def test_preprocessing_gives_timms_pixels(width, height, mode, crop, share):
    image = Image.fromarray(
        np.random.default_rng(0).integers(256, size=(height, width, 3), dtype="u1")
    )
    mean = [0.485, 0.456, 0.406]
    theirs = timm.data.create_transform(
        (3, *crop), interpolation="bicubic", crop_pct=share, crop_mode=mode, normalize=False
    )
    ours = Preprocessing(
        [int(side / share) for side in crop], list(crop), mode, "bicubic", mean, mean
    )
    np.testing.assert_array_equal(ours(image), theirs(image).permute(1, 2, 0))


def test_a_very_long_strip_is_not_enlarged_whole():
    ours = Preprocessing([224, 224], [224, 224], "center", "bicubic", [0] * 3, [1] * 3)
    assert (ours(Image.new("RGB", (2_000_000, 1), "red")) == [255, 0, 0]).all()


@pytest.mark.parametrize(
    ("name", "options"), [(DEFAULT_MODEL, {"img_size": 224}), ("resnet18.a1_in1k", {})]
)
@pytest.mark.slow
def test_float32_features_equal_timms_own(name, options):
    model = timm.create_model(name, pretrained=True, num_classes=0, **options).eval()
    transform = timm.data.create_transform(**timm.data.resolve_data_config(options, model=model))
    images = photographs(3)
    with torch.no_grad():
        expected = model(torch.stack([transform(image) for image in images])).numpy()
    extractor = load_extractor(network_card(name).identity, None)
    found = extractor(map(np.asarray, images)).features
    np.testing.assert_allclose(found, expected, atol=2e-4)


@pytest.mark.slow
def test_a_published_head_is_known_by_wordnet_id():
    card = network_card("resnet18")
    assert card.identity.name == "resnet18.a1_in1k"
    assert card.wordnet_ids[207] == "n02099601"
    assert card.head()[0].shape == (1000, 512)


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v3_small", "squeezenet1_1"])
def test_torchvision_architectures_take_a_users_checkpoint(name, tmp_path):
    model = torchvision.models.get_model(name, num_classes=5).eval()
    checkpoint = {
        "epoch": 3,
        "state_dict": {f"module.{k}": v for k, v in model.state_dict().items()},
    }
    (tmp_path / "w").write_bytes(to_safetensors(saved(checkpoint), "w"))
    network = load_network(name, tmp_path / "w")
    (image,) = photographs(1)
    features = network(torch.tensor(network.preprocessing(image))[None]).numpy()
    assert (network.library, network.wordnet_ids) == ("torchvision", [])
    if name == "squeezenet1_1":  # Its last layer is followed by a ReLU.
        assert features.shape == (1, 512)
        return
    preset = torchvision.models.get_model_weights(name).DEFAULT.transforms()
    with torch.no_grad():
        logits = model(preset(image)[None]).numpy()
    np.testing.assert_allclose(features @ network.head[0].T + network.head[1], logits, atol=1e-4)


def test_torchvisions_own_weights_come_from_its_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    published = torchvision.models.get_model_weights("shufflenet_v2_x0_5").DEFAULT
    model = torchvision.models.shufflenet_v2_x0_5()
    (folder := tmp_path / "hub" / "checkpoints").mkdir(parents=True)
    torch.save(model.state_dict(), folder / published.url.rpartition("/")[2])
    network = load_network("shufflenet_v2_x0_5")
    assert network.name == "torchvision/shufflenet_v2_x0_5.IMAGENET1K_V1"
    assert len(network.wordnet_ids) == 1000
    np.testing.assert_array_equal(network.head[0], model.fc.weight.detach())


def test_a_backbone_without_its_head_loads(tmp_path):
    network = load_network("test_vit", save_random_weights(tmp_path / "w", "test_vit", classes=0))
    assert network.width == 64


def test_weights_that_hold_code_are_refused_unrun(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    for data in (saved({"weight": Touch()}), pickle.dumps(Touch()), b"", b"not weights"):
        with pytest.raises(TypicaError, match="not a file of plain tensors"):
            to_safetensors(data, "w.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("checkpoint", [{}, {"epoch": 3, "model": {}}])
def test_a_checkpoint_without_tensors_is_refused(checkpoint):
    with pytest.raises(TypicaError, match="not a file of plain tensors"):
        to_safetensors(saved(checkpoint), "w.pt")


def test_safetensors_pass_through(tmp_path):
    data = save_random_weights(tmp_path / "w").read_bytes()
    assert load(to_safetensors(data, "w")).keys() == load(data).keys()


def test_weights_of_another_architecture_are_refused(tmp_path):
    with pytest.raises(TypicaError, match="do not fit test_vit"):
        load_network("test_vit", save_random_weights(tmp_path / "w"))
