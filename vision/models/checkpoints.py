"""A user's checkpoint, as plain tensors."""

import io
import re
import threading
import warnings
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import timm
import torch
import torchvision.models
from safetensors.torch import load, save
from timm.models import load_pretrained
from torch import nn

from ...errors import TypicaError

_NESTS = ("state_dict", "model_state_dict", "model", "state_dict_ema", "model_ema", "encoder")

# Left on the keys by DataParallel, torch.compile and Lightning.
_WRAPPERS = ("module.", "_orig_mod.", "model.")


def to_safetensors(data: bytes, name: str) -> bytes:
    """Convert a safetensors file or a torch state dict, without running any code in it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            is_safetensors = data[8:9] == b"{"
            found: Any = (
                load(data)
                if is_safetensors
                else torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
            )
        state: Any = next((found[nest] for nest in _NESTS if nest in found), found)
        for wrapper in _WRAPPERS:
            if all(key.startswith(wrapper) for key in state):
                state = {key.removeprefix(wrapper): tensor for key, tensor in state.items()}
        return save({key: tensor.contiguous().clone() for key, tensor in state.items()})
    except Exception as error:  # Unpickling fails in many ways.
        raise TypicaError(
            f"{name} is not a file of plain tensors: save the model's state_dict(), "
            "with torch.save or safetensors."
        ) from error


State = dict[str, torch.Tensor]


_patching = threading.Lock()


def published_timm(name: str, options: dict[str, Any], state: State | None) -> tuple[Any, State]:
    """Build a timm model with its published weights.

    Parameters
    ----------
    name : str
        The model's name in timm.
    options : dict
        Further arguments of `timm.create_model`.
    state : dict of str to torch.Tensor, or None
        The tensors of the published file. If None, timm downloads them.

    Returns
    -------
    model : torch.nn.Module
        The filled model.
    saved : dict of str to torch.Tensor
        The tensors as they were before timm adapted them. Empty for a file that is not torch's.
    """
    saved: State = {}

    def load(model: Any, pretrained_cfg: dict[str, Any], filter_fn: Any, **rest: Any) -> None:
        def noting(found: State, model: Any) -> State:
            saved.update(found)
            return _filtered(filter_fn, found, model)

        source = pretrained_cfg | ({"state_dict": state, "source": ""} if state else {})
        load_pretrained(model, source, filter_fn=noting, **rest)

    return _create(name, options, load), saved


def filled_timm(name: str, options: dict[str, Any], state: State) -> Any:
    """Build a timm model from a checkpoint, which timm adapts if it does not fit as it is.

    Parameters
    ----------
    name : str
        The model's name in timm.
    options : dict
        Further arguments of `timm.create_model`.
    state : dict of str to torch.Tensor
        The checkpoint.

    Returns
    -------
    torch.nn.Module
        The filled model. Unlike timm's own loader, this leaves no layer with random weights.
    """

    def build(classes: int) -> Any:
        return timm.create_model(name, num_classes=classes, **options)

    try:
        return filled(build, state)
    except RuntimeError:
        rules: dict[str, Any] = {}
        blank = _create(name, options | {"num_classes": 2}, lambda _, **given: rules.update(given))
    adapted = _filtered(rules["filter_fn"], state, blank)
    if not rules["strict"]:  # The architecture's files hold layers that timm leaves out.
        wanted = blank.state_dict()
        adapted = {key: tensor for key, tensor in adapted.items() if key in wanted}
    return filled(build, adapted)


def filled_torchvision(architecture: str, published: Any, state: State, bare: bool) -> Any:
    """Build a torchvision model from a checkpoint, as it is built for its published weights.

    Parameters
    ----------
    architecture : str
        The model's name in torchvision.
    published : torchvision.models.WeightsEnum
        The published weights whose settings apply.
    state : dict of str to torch.Tensor
        The checkpoint.
    bare : bool
        Whether the user named no library, so that the checkpoint may as well be timm's.

    Returns
    -------
    torch.nn.Module
        The filled model.
    """
    options: dict[str, Any] = {}
    if architecture in ("inception_v3", "googlenet"):
        # Only its auxiliary head tells torchvision's Inception from timm's.
        auxiliary = architecture == "inception_v3" and (bare or "AuxLogits.fc.bias" in state)
        options = {"transform_input": True, "init_weights": False, "aux_logits": auxiliary}
        state = {k: t for k, t in state.items() if not k.startswith(("aux1.", "aux2."))}
    elif architecture.startswith("vit_"):
        options = {"image_size": published.meta["min_size"][0]}
    elif architecture.startswith("densenet"):  # Its published files have "norm.1" for "norm1".
        state = {re.sub(r"(norm|conv)\.([12])\.", r"\1\2.", k): t for k, t in state.items()}
    build = torchvision.models.get_model_builder(architecture)
    return filled(lambda classes: build(num_classes=classes, **options), state)


def filled(build: Callable[[int], Any], state: State) -> Any:
    """Build a model with as many classes as a checkpoint has, and load that.

    Parameters
    ----------
    build : callable
        Makes the model for a number of classes.
    state : dict of str to torch.Tensor
        The checkpoint. It may lack the head, which is then zero.

    Returns
    -------
    torch.nn.Module
        The filled model.
    """
    name, _ = last_layer(build(2))
    head = state.get(f"{name}.weight")
    model = build(1 if head is None else len(head))
    if head is None:
        blank = model.get_submodule(name).state_dict(prefix=f"{name}.")
        state = state | {key: torch.zeros_like(tensor) for key, tensor in blank.items()}
    model.load_state_dict(state)
    return model


def last_layer(model: nn.Module) -> tuple[str, Any]:
    """Find the layer that gives a classifier's logits.

    Parameters
    ----------
    model : torch.nn.Module
        The classifier.

    Returns
    -------
    name : str
        The name of its last linear or convolutional layer.
    layer : torch.nn.Module
        That layer.
    """
    layers = [(n, m) for n, m in model.named_modules() if isinstance(m, nn.Linear | nn.Conv2d)]
    return layers[-1]


def _create(name: str, options: dict[str, Any], load: Callable[..., None]) -> Any:
    """timm shows an architecture's checkpoint filter only to its loader, so `load` stands in."""
    with _patching, patch("timm.models._builder.load_pretrained", load):
        return timm.create_model(name, pretrained=True, **options)


def _filtered(filter_fn: Any, state: State, model: Any) -> State:
    """Filters change the dict that they are given, and some take no model."""
    if filter_fn is None:
        return dict(state)
    try:
        return filter_fn(dict(state), model)
    except TypeError:
        return filter_fn(dict(state))
