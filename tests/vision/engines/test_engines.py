"""The engines, with nothing but `vision`. On a machine with a GPU, these tests run on it too."""

import io
import platform
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import openvino as ov
import pytest
import torch
from networks_kit import photographs, save_random_weights
from sklearn.datasets import load_digits

from typica.vision.engines import int8
from typica.vision.engines import openvino as openvino_engine
from typica.vision.engines.base import agrees, cosines, one_by_one, probe_pixels
from typica.vision.engines.conversion import convert
from typica.vision.engines.int8 import calibrate_int8, int8_engine
from typica.vision.engines.quantisation import quantise_rotated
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


def default_model(view, size=None):
    card = network_card(DEFAULT_MODEL)
    preprocessing = card.identity.preprocessing.reframed(view, size, card.patch)
    return replace(card.identity, options=preprocessing.options())


def unlike_images():
    digits = (15 * load_digits().images[:3]).astype("u1")
    noise = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype="u1")
    files = [jpeg(image, scale=1 + 4 * (i % 2)) for i, image in enumerate(photographs(6))]
    return [*digits, noise, np.zeros((8, 8), "u1"), *files]


@pytest.mark.parametrize(("view", "size"), [("whole", None), ("crop", None), ("whole", 112)])
@pytest.mark.slow
def test_the_default_engine_agrees_with_float32_whatever_the_batch(view, size):
    reference, images = default_model(view, size), unlike_images()
    fast = load_extractor(replace(reference, fidelity="default"), None)
    assert fast.engine.name.startswith("openvino")
    features = fast(images).features
    assert agrees(features, load_extractor(reference, None)(images).features)
    np.testing.assert_array_equal(fast(images * 3).features, np.tile(features, (3, 1)))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only used on x86")
@pytest.mark.parametrize("kernel", ["product", "convolution"])
@pytest.mark.slow
def test_the_eight_bit_layers_keep_the_default_fidelity_with_either_kernel(kernel):
    reference, images = default_model("whole"), unlike_images()
    model = ov.Core().read_model(openvino_engine.converted(reference, None) / "model.xml")
    quantise_rotated(model, probe_pixels(reference.preprocessing), kernel, "f32")
    assert sum(op.get_type_name() == "FakeQuantize" for op in model.get_ops()) == 22
    engine = openvino_engine.OpenVinoEngine(model, "f32", 1, 1)
    found = Extractor(384, reference.preprocessing, engine)(images).features
    assert agrees(found, load_extractor(reference, None)(images).features)


@pytest.mark.parametrize("fastest", ["f32", "bf16"])
def test_the_fastest_faithful_way_is_chosen_once(fastest, tiny, monkeypatch):
    monkeypatch.setattr(openvino_engine, "precisions", lambda: ["bf16", "f32"])
    monkeypatch.setattr(openvino_engine, "agrees", lambda *_: True)
    monkeypatch.setattr(
        openvino_engine, "cpu_seconds", lambda es, _: np.array([fastest not in e.name for e in es])
    )
    assert load_extractor(*tiny).engine.name == f"openvino {fastest}"
    monkeypatch.setattr(openvino_engine, "cpu_seconds", lambda *_: pytest.fail("timed again"))
    assert load_extractor(*tiny).engine.name == f"openvino {fastest}"


@pytest.mark.parametrize(("gain", "said"), [(1.1, True), (2, False)])
@pytest.mark.slow
def test_int8_says_when_it_is_not_clearly_faster(gain, said, tmp_path, monkeypatch):
    monkeypatch.setenv("TYPICA_CACHE", str(tmp_path / "cache"))
    save_random_weights(tmp_path / "weights", "test_vit")
    card, files = network_card("test_vit", tmp_path / "weights"), tmp_path.joinpath
    whole = card.identity.preprocessing.reframed("whole", None, card.patch)
    identity = replace(card.identity, options=whole.options(), frozen={"weights": "x"})
    pixels = list(map(whole, photographs(12)))
    files("int8").write_bytes(calibrate_int8(openvino_engine.converted(identity, files), pixels))
    monkeypatch.setattr(int8, "cpu_seconds", lambda engines, _: (gain, 1))
    extractor = load_extractor(replace(identity, fidelity="int8"), files)
    assert ("not clearly faster than the default (1.10 times" in extractor.note) == said
    exact = load_extractor(identity, files)(map(jpeg, photographs(5))).features
    assert cosines(extractor(map(jpeg, photographs(5))).features, exact).mean() > 0.995


@pytest.mark.parametrize("name", ["test_vit", "test_convnext"])
@pytest.mark.slow
def test_linear_layers_go_to_eight_bits_without_nncf(name, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "nncf", None)
    network = load_network(name, save_random_weights(tmp_path / "w", name))
    pixels = np.stack([network.preprocessing(image) for image in photographs(16)])
    expected = TorchEngine(network)([pixels[12:]])
    convert(network, tmp_path)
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


def test_a_failure_to_run_is_not_remembered(tiny, monkeypatch):
    def no_memory(*_):
        raise RuntimeError("bad_alloc")

    with monkeypatch.context() as patch:
        patch.setattr(openvino_engine.OpenVinoEngine, "__call__", no_memory)
        assert "cannot run it: bad_alloc" in load_extractor(*tiny).note
    assert load_extractor(*tiny).engine.name.startswith("openvino")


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


@pytest.mark.parametrize("view", ["crop", "whole"])
@pytest.mark.parametrize("device", DEVICES)
def test_half_precision_meets_the_default_fidelity(device, view, tmp_path):
    weights = save_random_weights(tmp_path / "w", "test_vit")
    feed = load_network("test_vit", weights).preprocessing.reframed(view, None, 16)
    network = load_network("test_vit", weights, False, feed)
    files = [b"junk", *map(jpeg, photographs(5))]
    expected = Extractor(64, network.preprocessing, TorchEngine(network))(files)
    engine = half_precision_engine(load_network("test_vit", weights, False, feed), device)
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
