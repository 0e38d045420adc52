"""From a model's name to its identity and head. Cached, so that most runs never import torch."""

import hashlib
import json
import re
import shutil
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
from PIL import Image

from ...errors import TypicaError
from ..cache import cache_folder, cached
from .digests import Digests
from .handmade import DESCRIPTORS, descriptor
from .identity import Identity


@dataclass(frozen=True)
class Card:
    #: At float32 fidelity, and with nothing frozen.
    identity: Identity
    #: The published head's classes, row by row. Empty unless they are known to be WordNet ids.
    wordnet_ids: list[str]
    digests: Digests
    folder: Path

    def head(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The last linear layer: weights (class, feature) and bias (class,)."""
        if not (self.folder / "head.npz").exists():
            return None
        with np.load(self.folder / "head.npz") as head:
            return head["weights"], head["bias"]


def network_card(name: str, weights: Path | None = None, published: bool = False) -> Card:
    """`weights` is a safetensors file, named by its digest. See `load_network`."""

    def make(folder: Path) -> None:
        from .networks import load_network

        network = load_network(name, weights, published)
        options, digests = asdict(network.preprocessing), network.digests
        identity = Identity(
            network.name, network.library, network.width, weights=digests.saved, options=options
        )
        card = {"identity": asdict(identity), "wordnet_ids": network.wordnet_ids}
        (folder / "card.json").write_text(json.dumps(card | {"digests": asdict(digests)}))
        if network.head:
            np.savez(folder / "head.npz", weights=network.head[0], bias=network.head[1])

    versions = map(version, ("typica", "timm", "torchvision"))
    key = repr([name, weights and weights.name, published, *versions])
    folder = cached(f"card-{hashlib.sha256(key.encode()).hexdigest()[:24]}", make)
    card = json.loads((folder / "card.json").read_text())
    return Card(
        Identity(**card["identity"]), card["wordnet_ids"], Digests(**card["digests"]), folder
    )


def descriptor_identity(name: str) -> Identity | None:
    """Read a name such as "gist" or "phog:levels=2,bins=20". None if it is a network's."""
    kind, _, given = name.partition(":")
    if kind not in ("phog", "gist"):
        return None
    options = {option: allowed[0] for option, allowed in DESCRIPTORS[kind].items()}
    for setting in filter(None, given.split(",")):
        option, value = match.groups() if (match := re.match(r" *(\w+)=(\d+)$", setting)) else "??"
        if option not in options or int(value) not in DESCRIPTORS[kind][option][1]:
            ranges = [f"{o}={r[0]} to {r[-1]}" for o, (_, r) in DESCRIPTORS[kind].items()]
            raise TypicaError(
                f"{kind} has no setting {setting!r}: it takes {', '.join(ranges) or 'none'}."
            )
        options[option] = int(value)
    width = len(descriptor(kind, options)(Image.new("RGB", (32, 32))))
    full = f"{kind}:{','.join(f'{o}={v}' for o, v in options.items())}".rstrip(":")
    return Identity(full, kind, width, options=options, sample_width=options.get("bins"))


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


def published_copy(identity: Identity) -> Path | None:
    """Find the file that `keep_published_copy` kept.

    Parameters
    ----------
    identity : Identity
        A store's identity.

    Returns
    -------
    Path or None
        The file, or None if this machine was given none.
    """
    return next((cache_folder() / _folder_name(identity)).glob("*"), None)


def _folder_name(identity: Identity) -> str:
    return f"published-{identity.key}"
