"""The family of timm's networks, which includes the default model."""

import logging
import math
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..text import IMAGE_TOWER
from .base import Classifier, NetworkFamily, State
from .identity import DEFAULT_MODEL

if TYPE_CHECKING:
    from ..preprocessing import Preprocessing

_ALIASES = {"vgg16": "vgg16.tv_in1k", "vit_small_patch14_dinov2": DEFAULT_MODEL}
# timm would download another file than the one in which open_clip finds the text tower.
_HUB_FILES = {IMAGE_TOWER: "open_clip_model.safetensors"}

_patching = threading.Lock()


def _timm() -> Any:
    import timm.data

    # Only now, because importing the hub's client resets its level.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    return timm


def _download(name: str) -> tuple[str, str]:
    config = _timm().models.get_pretrained_cfg(_ALIASES.get(name, name))
    on_hub = f"the weights of https://huggingface.co/{config.hf_hub_id}"
    return f"{config.architecture}.{config.tag}", on_hub if config.hf_hub_id else config.url


def _build(
    name: str, state: State | None, published: bool, feed: "Preprocessing | None"
) -> Classifier:
    data, name = _timm().data, _ALIASES.get(name, name)

    def create(options: dict[str, Any]) -> tuple[Any, State]:
        if state and not published:
            return _with_checkpoint(name, options, state), state
        return _with_published_weights(name, options, state)

    # DINOv2 is published at 518 px, which costs six times as much.
    options: dict[str, Any] = {"img_size": 224} if name == DEFAULT_MODEL else {}
    model, saved = create(options)
    config = data.resolve_data_config(options, model=model)
    crop = list(config["input_size"][1:])
    # A network of a fixed size is built again, so that timm adapts the published tensors to it.
    if feed and feed.patch:
        model, saved = create({"img_size": feed.crop, "dynamic_img_size": True})
    elif feed and feed.crop != crop and model.pretrained_cfg.get("fixed_input_size"):
        model, saved = create({"img_size": feed.crop})
    tag = model.pretrained_cfg.get("tag")
    if tag and "." not in name and ":" not in name:
        name = f"{name}.{tag}"
    preprocessing = {
        "resize": [math.floor(side / config["crop_pct"]) for side in crop],
        "crop": crop,
        "mode": config["crop_mode"],
        "interpolation": config["interpolation"],
        "mean": list(config["mean"]),
        "std": list(config["std"]),
    }
    # A head of 1,000 rows that somebody else trained need not be in ImageNet's order.
    subset = data.infer_imagenet_subset(model) if published and ":" not in name else None
    ids = list(data.ImageNetInfo(subset).label_names()) if subset else []
    return Classifier(name, model, preprocessing, saved, ids, _features, _patch(model))


def _patch(model: Any) -> int:
    """The side of a plain vision transformer's square patches, and 0 for any other network."""
    plain = type(model) is _timm().models.VisionTransformer
    if not plain or type(model.patch_embed) is not _timm().layers.PatchEmbed:
        return 0
    height, width = model.patch_embed.patch_size
    return height if height == width and len(set(model.patch_embed.grid_size)) == 1 else 0


def _features(model: Any, images: Any) -> Any:
    return model.forward_head(model.forward_features(images), pre_logits=True)


def _with_published_weights(
    name: str, options: dict[str, Any], state: State | None
) -> tuple[Any, State]:
    """Build a model from the published file's `state`, which timm downloads if it is None.

    This also returns the tensors as they were before timm adapted them. There are none for a file
    that is not in torch's format.
    """
    saved: State = {}

    def load(model: Any, pretrained_cfg: dict[str, Any], filter_fn: Any, **rest: Any) -> None:
        def record_and_filter(found: State, model: Any) -> State:
            saved.update(found)
            return _apply_filter(filter_fn, found, model)

        source = pretrained_cfg | ({"state_dict": state, "source": ""} if state else {})
        source |= {"hf_hub_filename": _HUB_FILES[name]} if name in _HUB_FILES else {}
        _timm().models.load_pretrained(model, source, filter_fn=record_and_filter, **rest)

    return _create(name, options, load), saved


def _with_checkpoint(name: str, options: dict[str, Any], state: State) -> Any:
    """Build a model from a user's checkpoint, which timm adapts if it does not fit as it is.

    Unlike timm's own loader, this leaves no layer with random weights.
    """
    from .networks import load_checkpoint

    def build(classes: int) -> Any:
        return _timm().create_model(name, num_classes=classes, **options)

    try:
        return load_checkpoint(build, state)
    except RuntimeError:
        rules: dict[str, Any] = {}
        blank = _create(name, options | {"num_classes": 2}, lambda _, **given: rules.update(given))
    adapted = _apply_filter(rules["filter_fn"], state, blank)
    if not rules["strict"]:  # The architecture's files hold layers that timm leaves out.
        wanted = blank.state_dict()
        adapted = {key: tensor for key, tensor in adapted.items() if key in wanted}
    return load_checkpoint(build, adapted)


def _create(name: str, options: dict[str, Any], load: Callable[..., None]) -> Any:
    """Create a model with `load` as timm's loader, which alone is shown the checkpoint filter."""
    from unittest.mock import patch

    with _patching, patch("timm.models._builder.load_pretrained", load):
        return _timm().create_model(name, pretrained=True, **options)


def _apply_filter(filter_fn: Any, state: State, model: Any) -> State:
    """Filter a copy of `state`, since filters change their argument. Some take no model."""
    if filter_fn is None:
        return dict(state)
    try:
        return filter_fn(dict(state), model)
    except TypeError:
        return filter_fn(dict(state))


FAMILY = NetworkFamily(
    name="timm",
    listed_as="a timm name",
    takes=lambda name: _timm().is_model(name) or name.startswith("hf-hub:"),
    build=_build,
    download=_download,
    suggestions=lambda: _timm().list_models(),
    packages=("timm",),
)
