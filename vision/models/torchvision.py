"""The family of torchvision's classifiers, named as in "torchvision/resnet50.IMAGENET1K_V2"."""

import re
from typing import Any

from .base import Classifier, NetworkFamily, State

_PREFIX = "torchvision/"


def _takes(name: str) -> bool:
    from torchvision import models

    return name.removeprefix(_PREFIX).partition(".")[0] in models.list_models(models)


def _look_up(name: str) -> tuple[str, str, Any]:
    """Return the full name, the architecture, and torchvision's record of the published weights."""
    from torchvision import models

    architecture, _, tag = name.removeprefix(_PREFIX).partition(".")
    entry = models.get_model_weights(architecture)[tag or "DEFAULT"]
    return f"{_PREFIX}{architecture}.{entry.name}", architecture, entry


def _download(name: str) -> tuple[str, str]:
    full_name, _, entry = _look_up(name)
    return full_name, entry.url


def _build(name: str, state: State | None, published: bool, feed: object) -> Classifier:
    from timm.data.imagenet_info import ImageNetInfo
    from torchvision import models

    full_name, architecture, entry = _look_up(name)
    if state:
        model = _with_checkpoint(architecture, entry, state, bare=name == architecture)
    else:
        # Reading the download once as plain tensors proves that it holds no code.
        state = dict(entry.get_state_dict(progress=False, check_hash=True, weights_only=True))
        model = models.get_model(architecture, weights=entry, progress=False)
    preset = entry.transforms()
    preprocessing = {
        "resize": preset.resize_size * 2,
        "crop": preset.crop_size * 2,
        "mode": "center",
        "interpolation": preset.interpolation.value,
        "mean": list(preset.mean),
        "std": list(preset.std),
    }
    ids = list(ImageNetInfo().label_names()) if published else []
    return Classifier(full_name, model, preprocessing, state, ids)


def _with_checkpoint(architecture: str, entry: Any, state: State, bare: bool) -> Any:
    """Build a model from a checkpoint, with the settings of the published weights in `entry`.

    `bare` says that the user named no library, so that the checkpoint may as well be timm's.
    """
    from torchvision import models

    from .networks import load_checkpoint

    options: dict[str, Any] = {}
    if architecture in ("inception_v3", "googlenet"):
        # Only its auxiliary head tells torchvision's Inception from timm's.
        auxiliary = architecture == "inception_v3" and (bare or "AuxLogits.fc.bias" in state)
        options = {"transform_input": True, "init_weights": False, "aux_logits": auxiliary}
        state = {k: t for k, t in state.items() if not k.startswith(("aux1.", "aux2."))}
    elif architecture.startswith("vit_"):
        options = {"image_size": entry.meta["min_size"][0]}
    elif architecture.startswith("densenet"):  # Its published files have "norm.1" for "norm1".
        state = {re.sub(r"(norm|conv)\.([12])\.", r"\1\2.", k): t for k, t in state.items()}
    build = models.get_model_builder(architecture)
    return load_checkpoint(lambda classes: build(num_classes=classes, **options), state)


FAMILY = NetworkFamily(
    name="torchvision",
    listed_as="a torchvision architecture",
    takes=_takes,
    build=_build,
    download=_download,
    # Saved weights of an architecture that timm also has are most often torchvision's.
    prefers_checkpoint=lambda name: "." not in name,
    packages=("torchvision",),
)
