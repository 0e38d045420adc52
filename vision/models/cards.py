"""What is known of a network without loading it. It is cached, so most runs never import torch."""

import hashlib
import json
import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

from ..cache import cache_folder, cached
from ..preprocessing import Preprocessing
from .digests import Digests
from .families import FAMILIES, NETWORK_FAMILIES
from .identity import Identity

#: Gives the local path of a file that a store keeps, by its role: "weights" or "int8".
StoredFiles = Callable[[str], Path]


@dataclass(frozen=True)
class ModelCard:
    """What was read from a network when this machine first loaded it.

    Attributes
    ----------
    identity : Identity
        Its identity at float32 fidelity, with no stored files.
    wordnet_ids : list of str
        The head's classes, row by row. It is empty unless they are known to be WordNet ids.
    digests : Digests
        The digests of its tensors.
    patch : int
        The side of its patches if it can take any grid of them, and otherwise 0.
    folder : Path
        Where the cache keeps the card.
    """

    identity: Identity
    wordnet_ids: list[str]
    digests: Digests
    patch: int
    folder: Path

    def head(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Read the network's last linear layer.

        Returns
        -------
        tuple of ndarray, or None
            The weights, of shape (n_classes, n_features), and the bias, of shape (n_classes,).
            None if the logits are not a linear function of the features.
        """
        if not (self.folder / "head.npz").exists():
            return None
        with np.load(self.folder / "head.npz") as head:
            return head["weights"], head["bias"]


def identify(model: str) -> Identity:
    """Make the identity of a model for which the user gave no weights.

    Parameters
    ----------
    model : str
        The value of `--model`.

    Returns
    -------
    Identity
        The identity, at float32 fidelity.

    Raises
    ------
    TypicaError
        If no family takes the name, or the published weights cannot be loaded.
    """
    for family in FAMILIES:
        if identity := family.identify(model):
            return identity
    return network_card(model).identity


def network_card(
    name: str,
    weights: Path | None = None,
    published: bool = False,
    preprocessing: Preprocessing | None = None,
) -> ModelCard:
    """Read a network's card from the cache, loading the network only if it is not there yet.

    Parameters
    ----------
    name : str
        The value of `--model`.
    weights : Path, optional
        A safetensors file, named by its digest. By default the published weights are used.
    published : bool, default=False
        Whether `weights` is a copy of the published file, whose classes are known.
    preprocessing : Preprocessing, optional
        What will feed the network. By default that is the preprocessing of its weights.

    Returns
    -------
    ModelCard
        The network's identity, digests and head.

    Raises
    ------
    TypicaError
        If the network cannot be loaded.
    """

    def make(folder: Path) -> None:
        from .networks import load_network

        network = load_network(name, weights, published, preprocessing)
        options, digests = network.preprocessing.options(), network.digests
        identity = Identity(
            network.name, network.library, network.width, weights=digests.saved, options=options
        )
        card = {"identity": asdict(identity), "wordnet_ids": network.wordnet_ids}
        card |= {"digests": asdict(digests), "patch": network.patch}
        (folder / "card.json").write_text(json.dumps(card))
        if network.head:
            np.savez(folder / "head.npz", weights=network.head[0], bias=network.head[1])

    packages = ["typica", *(package for family in NETWORK_FAMILIES for package in family.packages)]
    key = repr(
        [name, weights.name if weights else None, published, preprocessing, *map(version, packages)]
    )
    folder = cached(f"card-{hashlib.sha256(key.encode()).hexdigest()[:24]}", make)
    card = json.loads((folder / "card.json").read_text())
    identity, digests = Identity(**card["identity"]), Digests(**card["digests"])
    return ModelCard(identity, card["wordnet_ids"], digests, card["patch"], folder)


def local_weights(identity: Identity, files: StoredFiles) -> tuple[Path | None, bool]:
    """Find the weights of a store's network on this machine.

    Parameters
    ----------
    identity : Identity
        The store's identity.
    files : callable
        Gives the local path of a file that the store keeps, by its role.

    Returns
    -------
    weights : Path or None
        The store's own file, or the one that `keep_published_copy` kept. None if the weights are
        left for the library to download.
    published : bool
        Whether that file is a copy of the published one.
    """
    if "weights" in identity.frozen:
        return files("weights"), False
    copy = next((cache_folder() / _folder_name(identity)).glob("*"), None)
    return copy, copy is not None


def keep_published_copy(identity: Identity, weights: Path) -> None:
    """Keep a file in this machine's cache, to be read in place of the download.

    Parameters
    ----------
    identity : Identity
        The identity of a store that keeps no weights of its own.
    weights : Path
        A safetensors file, named by its digest, that is known to hold the store's weights.
    """
    cached(_folder_name(identity), lambda folder: shutil.copy(weights, folder))


def _folder_name(identity: Identity) -> str:
    return f"published-{identity.key}"
