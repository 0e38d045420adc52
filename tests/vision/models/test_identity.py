"""Which weights count as a store's model, on any CPU and from any file."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import huggingface_hub.constants
import numpy as np
import pytest
import timm
import torch
import torchvision
from huggingface_hub import hf_hub_download
from networks_kit import photographs, save_random_weights
from safetensors.torch import load_file, save, save_file

from typica.errors import TypicaError
from typica.flows.stages.model import choose_model, pretrained_head, with_weights
from typica.storage.store.extractors import frozen_file
from typica.storage.store.root import Store
from typica.vision.models.cards import network_card
from typica.vision.models.digests import Digests
from typica.vision.models.identity import DEFAULT_MODEL, DEFAULT_WEIGHTS, Identity
from typica.vision.models.networks import load_network, network_of

IMAGES = SimpleNamespace(kind="images")
RESNET = "resnet18.a1_in1k"
# As typica 0.1.0 might have recorded it on a CPU that no test runs on.
FOREIGN = "0123456789abcdef" * 2


@cache
def published_file(name):
    return hf_hub_download(f"timm/{name}", "model.safetensors")


def features(network):
    pixels = np.stack([network.preprocessing(image) for image in photographs(1)])
    return network(torch.from_numpy(pixels)).numpy()


def network_in(store):
    return network_of(store.identity, lambda role: frozen_file(store, role))


def short_digest(model):
    """The digest that typica 0.1.0 recorded."""
    tensors = model.state_dict().values()
    parts = sorted(hashlib.sha256(t.contiguous().numpy().data).digest() for t in tensors)
    return hashlib.sha256(b"".join(parts)).hexdigest()[:32]


@pytest.fixture
def go_offline(tmp_path, monkeypatch):
    """Call it to become a machine with empty caches and no connection."""

    def go():
        monkeypatch.setenv("TYPICA_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)

    yield go
    shutil.rmtree(tmp_path / "cache", ignore_errors=True)


@pytest.mark.slow
def test_the_default_models_identity_is_the_same_without_vector_instructions(tmp_path):
    code = "from typica.vision.models.cards import network_card\n"
    code += f"print(network_card({DEFAULT_MODEL!r}).identity.key)"
    settings = os.environ | {"ATEN_CPU_CAPABILITY": "default", "TYPICA_CACHE": str(tmp_path)}
    key = subprocess.check_output([sys.executable, "-c", code], env=settings, text=True)
    identity = network_card(DEFAULT_MODEL).identity
    assert (key.strip(), identity.weights) == (identity.key, DEFAULT_WEIGHTS)


@pytest.mark.parametrize("model", [None, DEFAULT_MODEL, "vit_small_patch14_dinov2"])
@pytest.mark.slow
def test_a_store_with_another_cpus_short_digest_keeps_its_identity(model, tmp_path):
    own = replace(network_card(DEFAULT_MODEL).identity, weights=FOREIGN)
    store = Store.claim(str(tmp_path), own, {})
    assert choose_model(store, IMAGES, model, None, None).identity == own


def test_a_short_digest_is_excused_only_for_downloaded_tensors_that_were_adapted():
    plain = {"a": torch.ones(3), "b": torch.arange(4.0)}
    resampled = Digests.of(plain, plain | {"b": torch.arange(2.0)})
    halves = Digests.of({key: tensor.half() for key, tensor in plain.items()}, plain)
    short = Identity("some_vit", "timm", 3, weights=FOREIGN)
    assert resampled.saved == halves.saved
    assert resampled.match(short, downloaded=True)
    assert not resampled.match(short, downloaded=False)
    assert not halves.match(short, downloaded=True)
    assert not resampled.match(replace(short, name=DEFAULT_MODEL), downloaded=True)
    assert not resampled.match(replace(short, weights=2 * FOREIGN), downloaded=True)


@pytest.mark.slow
def test_a_store_of_other_published_weights_is_refused():
    identity = network_card(RESNET).identity
    network_of(replace(identity, weights=short_digest(timm.create_model(RESNET, True))), None)
    with pytest.raises(TypicaError, match="not those of the store"):
        network_of(replace(identity, weights=FOREIGN), None)


@pytest.mark.slow
def test_the_offline_advice_works_for_a_new_store_and_an_old_one(tmp_path, go_offline):
    file, own = published_file(DEFAULT_MODEL), network_card(DEFAULT_MODEL).identity
    old = Store.claim(str(tmp_path / "old"), replace(own, weights=FOREIGN), {})
    expected = features(network_in(old))
    go_offline()
    with pytest.raises(TypicaError, match=f"huggingface.co/timm/{DEFAULT_MODEL}") as refusal:
        choose_model(None, IMAGES, None, None, None)
    model = re.search(r"--model (\S+) --weights FILE", str(refusal.value))[1]
    choice = choose_model(None, IMAGES, model, file, None)
    assert choice.identity.weights == own.weights
    assert choose_model(old, IMAGES, model, file, None).identity == old.identity
    assert choice.identity.framing == "whole view at 224 px"
    cropped = choose_model(None, IMAGES, model, file, None, "crop")
    for store in (old, Store("unused", cropped.identity)):
        np.testing.assert_array_equal(features(network_in(store)), expected)

    state = load_file(file)
    state["pos_embed"][0, 700] += 0.01
    save_file(state, tmp_path / "other")
    with pytest.raises(TypicaError, match="belongs to"):
        choose_model(old, IMAGES, model, str(tmp_path / "other"), None)


@pytest.mark.parametrize("model", [RESNET, "resnet18"])
@pytest.mark.slow
def test_a_copy_of_the_published_file_keeps_the_published_head(model, tmp_path, go_offline):
    file, card = published_file(RESNET), network_card(RESNET)
    store = Store.claim(str(tmp_path / "out"), card.identity, {})
    go_offline()
    assert choose_model(store, IMAGES, model, file, None).identity == store.identity
    weights, _ = pretrained_head(store, ["n02099601"], "auto")
    np.testing.assert_array_equal(weights, card.head()[0][[207]])


def test_a_checkpoint_of_another_size_is_adapted_as_timm_adapts_it(tmp_path):
    state = timm.create_model("test_vit", img_size=96, num_classes=3).state_dict()
    save_file(state, tmp_path / "w")
    overlay = {"state_dict": state, "num_classes": 3}
    theirs = timm.create_model("test_vit", True, pretrained_cfg_overlay=overlay).state_dict()
    network = load_network("test_vit", tmp_path / "w")
    torch.testing.assert_close(network.model.state_dict(), theirs, rtol=0, atol=0)
    assert network.digests.adapted
    assert network.digests.saved == Digests.of(state, state).saved

    del state["norm.weight"]
    save_file(state, tmp_path / "w")
    with pytest.raises(TypicaError, match="do not fit"):
        load_network("test_vit", tmp_path / "w")


def test_other_weights_have_another_identity(tmp_path):
    one, other = (save_random_weights(tmp_path / f"{seed}", seed=seed) for seed in (0, 1))
    choice = choose_model(None, IMAGES, "test_resnet", str(one), None)
    store = Store.claim(str(tmp_path / "out"), choice.identity, choice.files)
    assert choose_model(store, IMAGES, "test_resnet", str(one), None).identity == store.identity
    with pytest.raises(TypicaError, match="belongs to"):
        choose_model(store, IMAGES, "test_resnet", str(other), None)


@pytest.mark.parametrize("name", ["googlenet", "inception_v3"])
@pytest.mark.slow
def test_inceptions_transform_their_input_unless_the_store_began_without(name, tmp_path):
    model = torchvision.models.get_model(name, num_classes=3, init_weights=False).eval()
    for layer in model.modules():  # Under torch's own scale, the input fades from layer to layer.
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    save_file(model.state_dict(), file := tmp_path / "w")
    new = with_weights(name, file.read_bytes())
    old = replace(new.identity, weights=short_digest(model))
    preset = torchvision.models.get_model_weights(name).DEFAULT.transforms()
    model.fc, found = torch.nn.Identity(), []
    for identity, model.transform_input in [(new.identity, True), (old, False)]:
        store = Store.claim(str(tmp_path / identity.key), identity, new.files)
        assert choose_model(store, IMAGES, name, str(file), None).identity == identity
        found.append(features(network_in(store)))
        with torch.no_grad():
            expected = model(preset(photographs(1)[0])[None]).numpy()
        np.testing.assert_allclose(found[-1], expected, atol=1e-3 * expected.max())
    assert not np.allclose(*found, atol=1e-2 * expected.max())


def test_densenets_published_layer_names_are_read(tmp_path):
    model = torchvision.models.densenet121(num_classes=3)
    dotted = {
        re.sub(r"(denselayer\d+\.[a-z]+)(\d)", r"\1.\2", key): tensor
        for key, tensor in model.state_dict().items()
    }
    (tmp_path / "w").write_bytes(save(dotted))
    network = load_network("torchvision/densenet121", tmp_path / "w")
    torch.testing.assert_close(network.model.features.state_dict(), model.features.state_dict())
