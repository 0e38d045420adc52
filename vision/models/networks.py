"""Networks by name, cut off before their last linear layer."""

import difflib
import logging
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torchvision.models
from safetensors.torch import load_file
from timm.data.config import resolve_data_config
from timm.data.imagenet_info import ImageNetInfo, infer_imagenet_subset
from torch import nn

from ...errors import TypicaError
from ..preprocessing import Preprocessing
from .checkpoints import State, filled, filled_timm, filled_torchvision, last_layer, published_timm
from .digests import Digests
from .identity import DEFAULT_MODEL
from .lenet import LENET_PREPROCESSING, lenet

_TORCHVISION = "torchvision/"
_ALIASES = {"vgg16": "vgg16.tv_in1k", "vit_small_patch14_dinov2": DEFAULT_MODEL}

logging.getLogger("huggingface_hub").setLevel(logging.ERROR)


@dataclass(frozen=True)
class _Classifier:
    """A whole model as its library builds it."""

    name: str
    library: Any
    model: Any
    preprocessing: Preprocessing
    wordnet_ids: list[str]
    #: The checkpoint's tensors, before the library adapted any.
    saved: State


class Network(nn.Module):
    """Maps uint8 pixels (image, height, width, 3) to the input of the last linear layer."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, whole: _Classifier) -> None:
        super().__init__()
        self.name, self.library, self.model = whole.name, whole.library, whole.model.eval()
        self.preprocessing, self.wordnet_ids = whole.preprocessing, whole.wordnet_ids
        self.digests = Digests.of(whole.saved, self.model.state_dict())
        for name in ("mean", "std"):
            values = torch.tensor(getattr(self.preprocessing, name))
            self.register_buffer(name, 255 * values.reshape(1, 3, 1, 1))
        self.requires_grad_(False)
        self.width, self.head = self._cut_off_head()

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        images = self._normalise(pixels)
        if self.library == "timm":
            return self.model.forward_head(self.model.forward_features(images), pre_logits=True)
        return self.model(images)

    def _normalise(self, pixels: torch.Tensor) -> torch.Tensor:
        return (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std

    def _cut_off_head(self) -> tuple[int, tuple[np.ndarray, np.ndarray] | None]:
        shape = (1, *self.preprocessing.crop, 3)
        pixels = torch.from_numpy(np.random.default_rng(0).integers(256, size=shape, dtype="u1"))
        logits = self.model(self._normalise(pixels))
        name, last = last_layer(self.model)
        if self.library != "timm":
            self.model.set_submodule(name, nn.Identity())
        features = self(pixels)
        if features.ndim != 2:
            raise TypicaError(f"{self.name} gives no single vector an image: choose another model.")
        weights = last.weight.flatten(1)
        bias = torch.zeros(len(weights)) if last.bias is None else last.bias
        # Some models have no head, two heads, or more than a linear map after their features.
        linear = weights.shape == (logits.shape[1], features.shape[1]) and torch.allclose(
            features @ weights.T + bias, logits, rtol=1e-3, atol=1e-3
        )
        return features.shape[1], (weights.numpy(), bias.numpy()) if linear else None


def load_network(name: str, weights: Path | None = None, published: bool = False) -> Network:
    """Build a network with its published weights, or with those of a safetensors file.

    `published` says that the file is a copy of the published one, whose classes are known.
    """
    state = load_file(weights) if weights else None
    if name == "lenet" and state:
        model = filled(lenet, state)
        return Network(_Classifier(name, "lenet", model, LENET_PREPROCESSING, [], state))
    architecture = name.removeprefix(_TORCHVISION).partition(".")[0]
    builders = [_from_timm] if timm.is_model(name) or name.startswith("hf-hub:") else []
    if architecture in torchvision.models.list_models(torchvision.models):
        # Saved weights of an architecture that both have are most often torchvision's.
        builders.insert(0 if state and "." not in name else len(builders), _from_torchvision)
    if not builders:
        close = difflib.get_close_matches(name, [*timm.list_models(), "lenet", "phog", "gist"], 1)
        raise TypicaError(
            f"There is no model named {name!r}: give a timm name, a torchvision architecture, "
            f"lenet, phog or gist{f' (perhaps {close[0]})' if close else ''}."
        )
    problems = []
    for build in builders if state else builders[:1]:
        try:
            return Network(build(name, state, published or not state))
        except TypicaError:
            raise
        except Exception as error:  # The hubs and the libraries raise errors of many kinds.
            problems.append(" ".join(str(error).split())[:200].rstrip("."))
    if state:
        raise TypicaError(f"The weights do not fit {name} ({problems[0]}): name their own --model.")
    advice = _without_download(name, builders[0] is _from_timm)
    raise TypicaError(f"Cannot load {name} ({problems[0].partition('. ')[0]}): {advice}.")


def _without_download(name: str, is_timm: bool) -> str:
    """The full name is advised, since a bare one with --weights may mean the other library."""
    try:
        if is_timm:
            config: Any = timm.models.get_pretrained_cfg(_ALIASES.get(name, name))
            name, url = f"{config.architecture}.{config.tag}", config.url
            if config.hf_hub_id:
                url = f"the weights of https://huggingface.co/{config.hf_hub_id}"
        else:
            name, _, entry = _torchvision_entry(name)
            url = entry.url
    except (AttributeError, KeyError, RuntimeError):  # The library has no such name or tag.
        return "check the name and the connection"
    if not url:
        return "give your own --weights"
    return (
        f"check the connection, or download {url} elsewhere "
        f"and give `typica run` the options --model {name} --weights FILE"
    )


def _from_timm(name: str, state: State | None, published: bool) -> _Classifier:
    name = _ALIASES.get(name, name)
    # DINOv2 is published at 518 px, which costs six times as much.
    options: dict[str, Any] = {"img_size": 224} if name == DEFAULT_MODEL else {}
    if state and not published:
        model = filled_timm(name, options, state)
    else:
        model, state = published_timm(name, options, state)
    if tag := "." not in name and ":" not in name and model.pretrained_cfg.get("tag"):
        name = f"{name}.{tag}"
    config = resolve_data_config(options, model=model)
    crop = list(config["input_size"][1:])
    preprocessing = Preprocessing(
        resize=[math.floor(side / config["crop_pct"]) for side in crop],
        crop=crop,
        mode=config["crop_mode"],
        interpolation=config["interpolation"],
        mean=list(config["mean"]),
        std=list(config["std"]),
    )
    # A head of 1,000 rows that somebody else trained need not be in ImageNet's order.
    subset = infer_imagenet_subset(model) if published and ":" not in name else None
    ids = ImageNetInfo(subset).label_names() if subset else []
    return _Classifier(name, "timm", model, preprocessing, list(ids), state)


def _torchvision_entry(name: str) -> tuple[str, str, Any]:
    """The full name, the architecture, and torchvision's record of the published weights."""
    architecture, _, tag = name.removeprefix(_TORCHVISION).partition(".")
    entry = torchvision.models.get_model_weights(architecture)[tag or "DEFAULT"]
    return f"{_TORCHVISION}{architecture}.{entry.name}", architecture, entry


def _from_torchvision(name: str, state: State | None, published: bool) -> _Classifier:
    full_name, architecture, entry = _torchvision_entry(name)
    if state:
        model = filled_torchvision(architecture, entry, state, bare=name == architecture)
    else:
        # Reading the download once as plain tensors proves that it holds no code.
        state = dict(entry.get_state_dict(progress=False, check_hash=True, weights_only=True))
        model = torchvision.models.get_model(architecture, weights=entry, progress=False)
    preset = entry.transforms()
    preprocessing = Preprocessing(
        resize=preset.resize_size * 2,
        crop=preset.crop_size * 2,
        mode="center",
        interpolation=preset.interpolation.value,
        mean=list(preset.mean),
        std=list(preset.std),
    )
    ids = list(ImageNetInfo().label_names()) if published else []
    return _Classifier(full_name, "torchvision", model, preprocessing, ids, state)
