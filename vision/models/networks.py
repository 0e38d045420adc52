"""Loads a network of any family, with its published weights or from a user's checkpoint."""

import difflib
import io
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, load_file, save
from torch import nn

from ...errors import TypicaError
from ..preprocessing import Preprocessing
from .base import Classifier, NetworkFamily, State
from .cards import StoredFiles, local_weights
from .digests import Digests, adapt_to_short_digest
from .families import FAMILIES, NETWORK_FAMILIES, model_choices
from .identity import Identity

# The keys under which training scripts nest the model's tensors.
_NESTS = ("state_dict", "model_state_dict", "model", "state_dict_ema", "model_ema", "encoder")

# The prefixes that DataParallel, torch.compile and Lightning leave on the tensors' names.
_WRAPPERS = ("module.", "_orig_mod.", "model.")


class Network(nn.Module):
    """Maps pixels to features, which are the input of a classifier's last linear layer.

    Parameters
    ----------
    whole : Classifier
        The classifier. Its model is changed in place.
    library : str
        The name of the family that built it.
    preprocessing : Preprocessing, optional
        What the classifier was built to be fed by, if that is not its own.

    Attributes
    ----------
    name, model, wordnet_ids, patch
        Those of the classifier.
    preprocessing : Preprocessing
        Makes the pixels of one image.
    digests : Digests
        The digests of the classifier's tensors.
    width : int
        The number of features of one image.
    head : tuple of ndarray, or None
        The last layer's weights, of shape (n_classes, width), and its bias. None if the logits are
        not a linear function of the features.
    """

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(
        self, whole: Classifier, library: str, preprocessing: Preprocessing | None = None
    ) -> None:
        super().__init__()
        self.name, self.library, self.model = whole.name, library, whole.model.eval()
        self.wordnet_ids, self._features, self.patch = (
            whole.wordnet_ids,
            whole.features,
            whole.patch,
        )
        self.preprocessing = preprocessing or Preprocessing(**whole.preprocessing)
        self.digests = Digests.of(whole.saved, self.model.state_dict())
        for name in ("mean", "std"):
            values = torch.tensor(whole.preprocessing[name])
            self.register_buffer(name, 255 * values.reshape(1, 3, 1, 1))
        self.requires_grad_(False)
        self.width, self.head = self._cut_off_head()

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        """Map uint8 pixels of shape (n_images, height, width, 3) to a row of features for each."""
        images = self._normalise(pixels)
        return self._features(self.model, images) if self._features else self.model(images)

    def _normalise(self, pixels: torch.Tensor) -> torch.Tensor:
        return (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std

    def _cut_off_head(self) -> tuple[int, tuple[np.ndarray, np.ndarray] | None]:
        shape = (1, *self.preprocessing.crop, 3)
        pixels = torch.from_numpy(np.random.default_rng(0).integers(256, size=shape, dtype="u1"))
        logits = self.model(self._normalise(pixels))
        name, last = _last_layer(self.model)
        if not self._features:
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


def network_of(identity: Identity, files: StoredFiles) -> Network:
    """Load the network that a store belongs to.

    Parameters
    ----------
    identity : Identity
        The store's identity.
    files : callable
        Gives the local path of a file that the store keeps, by its role.

    Returns
    -------
    Network
        The network, with the weights that the store was made with.

    Raises
    ------
    TypicaError
        If this machine has other weights under that name, or cannot load any.
    """
    weights, published = local_weights(identity, files)
    network = load_network(identity.name, weights, published, identity.preprocessing)
    vouched_for = adapt_to_short_digest(network.model, identity)
    if not vouched_for and not network.digests.match(identity, downloaded=not weights):
        raise TypicaError(
            f"The weights of {identity.name} on this machine are not those of the store: "
            "give every machine the same model cache, or start a new store."
        )
    return network


def load_network(
    name: str,
    weights: Path | None = None,
    published: bool = False,
    preprocessing: Preprocessing | None = None,
) -> Network:
    """Build a network by its name.

    Parameters
    ----------
    name : str
        The value of `--model`.
    weights : Path, optional
        A safetensors file. Every family that takes the name tries it in turn. By default the
        first such family loads its published weights.
    published : bool, default=False
        Whether `weights` is a copy of the published file, whose classes are known.
    preprocessing : Preprocessing, optional
        What will feed the network. By default that is the preprocessing of its weights.

    Returns
    -------
    Network
        The network, on the CPU.

    Raises
    ------
    TypicaError
        If no family takes the name, the weights do not fit, or the download fails.
    """
    state = load_file(weights) if weights else None
    families = [family for family in NETWORK_FAMILIES if family.takes(name)]
    if not families:
        raise TypicaError(f"There is no model named {name!r}: give {model_choices()}{_hint(name)}.")
    if state:
        families.sort(key=lambda family: not family.prefers_checkpoint(name))
    problems = []
    for family in families if state else families[:1]:
        try:
            whole = family.build(name, state, published or not state, preprocessing)
            return Network(whole, family.name, preprocessing)
        except TypicaError:
            raise
        except Exception as error:  # The hubs and the libraries raise errors of many kinds.
            problems.append(" ".join(str(error).split())[:200].rstrip("."))
    if state:
        raise TypicaError(f"The weights do not fit {name} ({problems[0]}): name their own --model.")
    advice = _download_advice(families[0], name)
    raise TypicaError(f"Cannot load {name} ({problems[0].partition('. ')[0]}): {advice}.")


def to_safetensors(data: bytes, name: str) -> bytes:
    """Convert a checkpoint to plain tensors, without running any code in it.

    Parameters
    ----------
    data : bytes
        A safetensors file, or a state dict that `torch.save` wrote.
    name : str
        What a message calls the file.

    Returns
    -------
    bytes
        A safetensors file of the model's own tensors.

    Raises
    ------
    TypicaError
        If the file is neither of these, or holds code or no tensors.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            if data[8:9] == b"{":  # A safetensors file has a length, and then JSON.
                found: Any = load(data)
            else:
                found = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
        state: Any = next((found[nest] for nest in _NESTS if nest in found), found)
        if not state:  # An empty checkpoint would pass for none, and get the published weights.
            raise ValueError("no tensors")
        for wrapper in _WRAPPERS:
            if all(key.startswith(wrapper) for key in state):
                state = {key.removeprefix(wrapper): tensor for key, tensor in state.items()}
        return save({key: tensor.contiguous().clone() for key, tensor in state.items()})
    except Exception as error:  # Unpickling fails in many ways.
        raise TypicaError(
            f"{name} is not a file of plain tensors: save the model's state_dict(), "
            "with torch.save or safetensors."
        ) from error


def load_checkpoint(build: Callable[[int], Any], state: State) -> Any:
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
        The model, with the checkpoint's weights.
    """
    name, _ = _last_layer(build(2))
    head = state.get(f"{name}.weight")
    model = build(1 if head is None else len(head))
    if head is None:
        blank = model.get_submodule(name).state_dict(prefix=f"{name}.")
        state = state | {key: torch.zeros_like(tensor) for key, tensor in blank.items()}
    model.load_state_dict(state)
    return model


def _last_layer(model: nn.Module) -> tuple[str, Any]:
    """Find the linear or convolutional layer that gives a classifier's logits, and its name."""
    layers = [(n, m) for n, m in model.named_modules() if isinstance(m, nn.Linear | nn.Conv2d)]
    return layers[-1]


def _hint(name: str) -> str:
    known = [family.name for family in FAMILIES if family.listed_as == family.name]
    known += [other for family in NETWORK_FAMILIES for other in family.suggestions()]
    close = difflib.get_close_matches(name, known, 1)
    return f" (perhaps {close[0]})" if close else ""


def _download_advice(family: NetworkFamily, name: str) -> str:
    """Advise the full name, since a bare one with --weights may mean another family's network."""
    try:
        full_name, url = family.download(name)
    except (AttributeError, KeyError, RuntimeError):  # The library has no such name or tag.
        return "check the name and the connection"
    if not url:
        return "give your own --weights"
    return (
        f"check the connection, or download {url} elsewhere "
        f"and give `typica run` the options --model {full_name} --weights FILE"
    )
