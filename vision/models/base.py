"""What a model family states about itself, and the three kinds of family that read images."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ...errors import TypicaError
from .identity import Identity

if TYPE_CHECKING:
    import numpy as np

    from ..preprocessing import Preprocessing

#: A checkpoint: torch tensors by the names of their layers.
State = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Family:
    """Models that are named and loaded in the same way, and what other layers ask about them.

    Attributes
    ----------
    name : str
        The name of the family's module, which stores record as `Identity.library`.
    listed_as : str
        Its part of the list of what `--model` takes. It is empty if `--model` takes nothing of it.
    reads_images : bool
        Whether it makes features from images. If not, its stores have no thumbnails, and cannot
        score a new image.
    shares_units : bool
        Whether all its features are in the same units. If not, each may be scaled on its own.
    may_be_trained : bool
        Whether it may have been trained on images, of this collection or any other. If so, it may
        already know the classes that zero-shot recognition treats as unseen.
    learns_from_labels : bool
        Whether it is trained on the collection's own labels, when a store is made.
    cpu_rate : int
        Roughly how many images one CPU thread handles in a second. It sets the size of jobs.
    title : str
        What messages and stages call a family that learns from labels, such as "LeNet".
    """

    name: str
    listed_as: str
    reads_images: bool = True
    shares_units: bool = True
    may_be_trained: bool = True
    learns_from_labels: bool = False
    cpu_rate: int = 200
    title: str = ""

    def identify(self, model: str) -> Identity | None:
        """Make a model's identity from its name, without loading a network.

        Parameters
        ----------
        model : str
            The value of `--model`.

        Returns
        -------
        Identity or None
            None if the name is not this family's, or if only the loaded network can tell.
        """
        return None


@dataclass(frozen=True, kw_only=True)
class DescriptorFamily(Family):
    """A hand-made descriptor, which has no weights. It is named as in "phog:levels=2,bins=20".

    Attributes
    ----------
    describe : callable
        Takes an upright RGB Pillow image and the settings as keywords. Returns the features, of
        shape (n_features,).
    settings : dict of str to (int, range)
        The default and the allowed values of each setting.
    sample_width : str
        The setting that gives `Identity.sample_width`, if there is one.
    """

    describe: Callable[..., "np.ndarray"]
    settings: dict[str, tuple[int, range]] = field(default_factory=dict)
    sample_width: str = ""
    may_be_trained: bool = False

    def identify(self, model: str) -> Identity | None:
        """Read the settings in the name, and raise `TypicaError` for one that is not allowed."""
        name, _, given = model.partition(":")
        if name != self.name:
            return None
        from PIL import Image

        options = {setting: default for setting, (default, _) in self.settings.items()}
        options.update(map(self._read_setting, filter(None, given.split(","))))
        width = len(self.describe(Image.new("RGB", (32, 32)), **options))
        full = f"{name}:{','.join(f'{key}={value}' for key, value in options.items())}".rstrip(":")
        sample_width = options.get(self.sample_width)
        return Identity(full, name, width, options=options, sample_width=sample_width)

    def _read_setting(self, text: str) -> tuple[str, int]:
        match = re.match(r" *(\w+)=(\d+)$", text)
        if match and match[1] in self.settings and int(match[2]) in self.settings[match[1]][1]:
            return match[1], int(match[2])
        ranges = [f"{key}={span[0]} to {span[-1]}" for key, (_, span) in self.settings.items()]
        raise TypicaError(
            f"{self.name} has no setting {text!r}: it takes {', '.join(ranges) or 'none'}."
        )


@dataclass(frozen=True)
class Classifier:
    """A whole network with its head, as its family builds it.

    Attributes
    ----------
    name : str
        The full name, from which the same network is built again.
    model : torch.nn.Module
        Maps normalised images, of shape (n_images, 3, height, width), to logits.
    preprocessing : dict
        The arguments of the `Preprocessing` that its weights were published with.
    saved : dict of str to torch.Tensor
        The checkpoint's tensors, before the library adapted any.
    wordnet_ids : list of str
        The head's classes, row by row. It is empty unless they are known to be WordNet ids.
    features : callable or None
        Takes `model` and normalised images, and returns their features. By default the features
        are what `model` returns once its last layer has been removed.
    patch : int
        The side of its patches, if it can be built to take any grid of them. It is otherwise 0.
    """

    name: str
    model: Any
    preprocessing: dict[str, Any]
    saved: State
    wordnet_ids: list[str] = field(default_factory=list)
    features: Callable[[Any, Any], Any] | None = None
    patch: int = 0


@dataclass(frozen=True, kw_only=True)
class NetworkFamily(Family):
    """Torch networks. A network's identity is read from it once it is loaded, and then cached.

    Attributes
    ----------
    takes : callable
        Tells whether a value of `--model` names one of these networks.
    build : callable
        Takes a name, a checkpoint (None for the published weights), whether the weights are the
        published ones, and the `Preprocessing` that will feed it (None for its own). Returns the
        `Classifier`.
    download : callable
        Takes a name, and returns the full name and the address of its published weights, for a
        user who has no connection. The address is empty if nothing is published.
    prefers_checkpoint : callable
        Tells whether this family should try a user's checkpoint first, for a name that another
        family also takes.
    suggestions : callable
        Lists the names that are offered in place of a misspelt one.
    packages : tuple of str
        The packages whose upgrade may change an identity, and so makes the cached ones stale.
    """

    takes: Callable[[str], bool]
    build: Callable[[str, State | None, bool, "Preprocessing | None"], Classifier]
    download: Callable[[str], tuple[str, str]] = lambda name: (name, "")
    prefers_checkpoint: Callable[[str], bool] = lambda name: False
    suggestions: Callable[[], list[str]] = list
    packages: tuple[str, ...] = ()
    cpu_rate: int = 20


@dataclass(frozen=True, kw_only=True)
class TrainedFamily(NetworkFamily):
    """A network that is trained on the collection when a store is made, and then never changes.

    Attributes
    ----------
    width : int
        The number of features of one image.
    preprocessing : dict
        The arguments of its `Preprocessing`.
    train : callable
        Takes uint8 pixels of shape (n_images, height, width, 3) and class numbers of shape
        (n_images,). Returns a safetensors file, which `build` is given as the checkpoint.
    """

    width: int
    preprocessing: dict[str, Any]
    train: Callable[["np.ndarray", "np.ndarray"], bytes]
    learns_from_labels: bool = True

    def identify(self, model: str) -> Identity | None:
        """Make the identity that stands for the network until it has been trained."""
        if not self.takes(model):
            return None
        return Identity(
            model, self.name, self.width, weights="untrained", options=self.preprocessing
        )
