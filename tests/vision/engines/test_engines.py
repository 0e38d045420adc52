"""The engines, with nothing but `vision`. On a machine with a GPU, these tests run on it too."""

import io
import platform
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from networks_kit import photographs, save_random_weights
from sklearn.datasets import load_digits

from typica.vision.engines import openvino as openvino_engine
from typica.vision.engines.base import agrees, cosines, one_by_one
from typica.vision.engines.conversion import convert
from typica.vision.engines.int8 import calibrate_int8, int8_engine
from typica.vision.engines.torch import TorchEngine, half_precision_engine
from typica.vision.extractor import Extractor, load_extractor
from typica.vision.models.cards import network_card
from typica.vision.models.identity import DEFAULT_MODEL
from typica.vision.models.networks import load_network

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def jpeg(image, scale=1):
    image.resize((scale * image.width, scale * image.height)).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    """A default-fidelity identity and its frozen files, with an empty cache."""
    monkeypatch.setenv("TYPICA_CACHE", str(tmp_path / "cache"))
    weights = save_random_weights(tmp_path / "weights")
    identity = network_card("test_resnet", weights).identity
    return replace(identity, fidelity="default", frozen={"weights": "x"}), lambda role: weights


@pytest.mark.slow
def test_the_default_engine_agrees_with_float32_on_photographs():
    reference = network_card(DEFAULT_MODEL).identity
    files = [jpeg(image, scale=1 + 4 * (i % 2)) for i, image in enumerate(photographs(6))]
    fast = load_extractor(replace(reference, fidelity="default"), None)
    assert fast.engine.name.startswith("openvino")
    assert agrees(fast(files).features, load_extractor(reference, None)(files).features)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only used on x86")
@pytest.mark.slow
def test_mixed_precision_keeps_the_default_fidelity_on_unlike_images(monkeypatch):
    monkeypatch.setattr(openvino_engine, "precisions", lambda: ["f32"])
    reference = network_card(DEFAULT_MODEL).identity
    digits = (15 * load_digits().images[:3]).astype("u1")
    noise = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype="u1")
    images = [*digits, noise, np.zeros((8, 8), "u1"), *map(jpeg, photographs(3))]
    mixed = load_extractor(replace(reference, fidelity="default"), None)
    assert mixed.engine.name == "openvino f32+int8"
    features = mixed(images).features
    assert agrees(features, load_extractor(reference, None)(images).features)
    np.testing.assert_array_equal(mixed(images[1:]).features, features[1:])


@pytest.mark.parametrize("name", ["test_vit", "test_convnext"])
@pytest.mark.slow
def test_linear_layers_go_to_eight_bits_without_nncf(name, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "nncf", None)
    network = load_network(name, save_random_weights(tmp_path / "w", name))
    pixels = np.stack([network.preprocessing(image) for image in photographs(16)])
    expected = TorchEngine(network)([pixels[12:]])
    convert(network, tmp_path, mixed=False)
    (tmp_path / "int8").write_bytes(calibrate_int8(tmp_path, pixels[:12]))
    found = one_by_one(int8_engine(tmp_path / "int8", 1, 2), pixels[12:])
    assert cosines(found, expected).mean() > 0.995
    with np.load(tmp_path / "int8") as stored:
        assert b'element_type="i8"' in stored["graph"].tobytes()


def test_features_do_not_depend_on_neighbours_threads_or_failures(tiny):
    extractor = load_extractor(*tiny, streams=2)
    files = [jpeg(image) for image in photographs(7)]
    with ThreadPoolExecutor(2) as pool:
        alone = np.concatenate([done.features for done in pool.map(extractor, zip(files))])
    together = replace(extractor, decoders=3)([b"", *files[:3], b"junk", *files[3:]])
    assert [bool(problem) for problem in together.problems] == [1, 0, 0, 0, 1, 0, 0, 0, 0]
    assert len(together.thumbnails) == 7
    np.testing.assert_allclose(together.features, alone, atol=1e-6)


def test_the_conversion_is_cached(tiny):
    identity, frozen = tiny
    load_extractor(identity, frozen)
    assert load_extractor(identity, lambda role: pytest.fail("loaded again")).note == ""


def test_an_engine_that_disagrees_gives_way_to_torch(tiny, monkeypatch):
    monkeypatch.setattr(openvino_engine.OpenVinoEngine, "__call__", lambda *_: -np.ones((4, 96)))
    extractor = load_extractor(*tiny)
    assert extractor.engine.name == "torch cpu float32"
    assert "disagrees with float32" in extractor.note


def test_a_faster_way_that_fails_gives_way_to_plain_float32(tiny, monkeypatch):
    monkeypatch.setattr(openvino_engine, "precisions", lambda: ["no such type", "f32"])
    assert load_extractor(*tiny).engine.name == "openvino f32"


def test_a_model_that_cannot_be_converted_runs_on_torch(tiny, monkeypatch):
    monkeypatch.setattr("openvino.convert_model", lambda *_, **__: 1 / 0)
    extractor = load_extractor(*tiny)
    assert "cannot convert it: division by zero" in extractor.note
    assert extractor(map(jpeg, photographs(2))).features.shape == (2, 96)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["lambda_resnet26t", "test_nfnet", "test_mambaout"])
def test_unusual_layers_run_on_torch(name, device, tmp_path):
    network = load_network(name, save_random_weights(tmp_path / "w", name))
    pixels = np.stack([network.preprocessing(image) for image in photographs(2)])
    expected = network(torch.from_numpy(pixels)).numpy()
    assert cosines(TorchEngine(network, device)([pixels]), expected).min() > 0.99999


@pytest.mark.parametrize("device", DEVICES)
def test_half_precision_meets_the_default_fidelity(device, tmp_path):
    weights = save_random_weights(tmp_path / "w", "test_vit")
    network = load_network("test_vit", weights)
    files = [b"junk", *map(jpeg, photographs(5))]
    expected = Extractor(64, network.preprocessing, TorchEngine(network))(files)
    engine = half_precision_engine(load_network("test_vit", weights), device)
    found = Extractor(64, network.preprocessing, engine, decoders=2)(files)
    assert found.problems == expected.problems
    assert cosines(found.features, expected.features).min() > 0.999


@pytest.mark.parametrize("device", DEVICES)
def test_the_batch_shrinks_after_running_out_of_memory(device, tmp_path):
    network = load_network("test_resnet", save_random_weights(tmp_path / "w"))
    pixels = np.stack([network.preprocessing(image) for image in photographs(8)])
    engine = TorchEngine(network, device)
    expected, refused = engine([pixels]), []

    def room_for_three(module, inputs):
        if len(inputs[0]) > 3:
            refused.append(len(inputs[0]))
            raise torch.OutOfMemoryError

    network.register_forward_pre_hook(room_for_three)
    np.testing.assert_allclose(engine([pixels]), expected, atol=1e-4)
    tries = len(refused)
    engine([pixels])
    assert len(refused) == tries > 0
