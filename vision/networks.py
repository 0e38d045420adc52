"""Networks by name, cut off before their last linear layer."""

import difflib
import hashlib
import logging
import math
from collections.abc import Callable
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

from ..errors import TypicaError
from .identity import DEFAULT_MODEL
from .lenet import LENET_PREPROCESSING, lenet
from .preprocessing import Preprocessing

State = dict[str, torch.Tensor]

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


class Network(nn.Module):
    """Maps uint8 pixels (image, height, width, 3) to the input of the last linear layer."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, whole: _Classifier) -> None:
        super().__init__()
        self.name, self.library, self.model = whole.name, whole.library, whole.model.eval()
        self.preprocessing, self.wordnet_ids = whole.preprocessing, whole.wordnet_ids
        self.digest = _digest(self.model.state_dict())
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
        name, last = _last_layer(self.model)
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


def load_network(name: str, weights: Path | None = None) -> Network:
    """Build a network with its published weights, or with those of a safetensors file."""
    state = load_file(weights) if weights else None
    if name == "lenet" and state:
        model = _filled(lenet, state)
        return Network(_Classifier(name, "lenet", model, LENET_PREPROCESSING, []))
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
            return Network(build(name, state))
        except TypicaError:
            raise
        except Exception as error:  # The hubs and the libraries raise errors of many kinds.
            problems.append(" ".join(str(error).split())[:200].rstrip("."))
    if state:
        raise TypicaError(f"The weights do not fit {name} ({problems[0]}): name their own --model.")
    raise TypicaError(
        f"Cannot load {name} ({problems[0]}): check the name and the connection, or give --weights."
    )


def _from_timm(name: str, state: State | None) -> _Classifier:
    name = _ALIASES.get(name, name)
    # DINOv2 is published at 518 px, which costs six times as much.
    options: dict[str, Any] = {"img_size": 224} if name == DEFAULT_MODEL else {}
    if state:
        model: Any = _filled(lambda n: timm.create_model(name, num_classes=n, **options), state)
    else:
        model = timm.create_model(name, pretrained=True, **options)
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
    subset = None if state or ":" in name else infer_imagenet_subset(model)
    ids = ImageNetInfo(subset).label_names() if subset else []
    return _Classifier(name, "timm", model, preprocessing, list(ids))


def _from_torchvision(name: str, state: State | None) -> _Classifier:
    architecture, _, tag = name.removeprefix(_TORCHVISION).partition(".")
    published: Any = torchvision.models.get_model_weights(architecture)[tag or "DEFAULT"]
    if state:
        build = torchvision.models.get_model_builder(architecture)
        model = _filled(lambda n: build(num_classes=n), state)
    else:
        # Reading the download once as plain tensors proves that it holds no code.
        published.get_state_dict(progress=False, check_hash=True, weights_only=True)
        model = torchvision.models.get_model(architecture, weights=published, progress=False)
    preset = published.transforms()
    preprocessing = Preprocessing(
        resize=preset.resize_size * 2,
        crop=preset.crop_size * 2,
        mode="center",
        interpolation=preset.interpolation.value,
        mean=list(preset.mean),
        std=list(preset.std),
    )
    ids = [] if state else list(ImageNetInfo().label_names())
    name = f"{_TORCHVISION}{architecture}.{published.name}"
    return _Classifier(name, "torchvision", model, preprocessing, ids)


def _filled(build: Callable[[int], Any], state: State) -> Any:
    """Build a model with as many classes as `state` has, and load that."""
    name, _ = _last_layer(build(2))
    head = state.get(f"{name}.weight")
    model = build(1 if head is None else len(head))
    if head is None:  # a backbone that was saved without its head
        blank = model.get_submodule(name).state_dict(prefix=f"{name}.")
        state = state | {key: torch.zeros_like(tensor) for key, tensor in blank.items()}
    model.load_state_dict(state)
    return model


def _last_layer(model: nn.Module) -> tuple[str, Any]:
    layers = [(n, m) for n, m in model.named_modules() if isinstance(m, nn.Linear | nn.Conv2d)]
    return layers[-1]


def _digest(state: State) -> str:
    """Of the tensors alone: libraries rename and reorder layers from release to release."""
    parts = (hashlib.sha256(t.contiguous().numpy().data).digest() for t in state.values())
    return hashlib.sha256(b"".join(sorted(parts))).hexdigest()[:32]
