"""Digests of a network's tensors, and whether they are those that an identity records.

typica 0.1 recorded a short digest, of the tensors after loading them. The two functions that have
"short_digest" in their names are all that its stores need.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .identity import DEFAULT_MODEL, DEFAULT_WEIGHTS, Identity

_SHORT = 32  # The characters of a short digest. A full one has 64.


@dataclass(frozen=True)
class Digests:
    """A network's tensors before and after its library has loaded them.

    Attributes
    ----------
    saved : str
        The digest of the checkpoint's tensors. It is the same on every CPU, so a new identity
        records it.
    loaded : str
        The digest of the built model's tensors. A short digest is its first half.
    adapted : bool
        Whether the library computed a tensor on loading, as when it resamples position
        embeddings. The last bits of such a tensor, and so `loaded`, depend on the CPU.
    """

    saved: str
    loaded: str
    adapted: bool

    @classmethod
    def of(cls, saved: Mapping[str, Any] | None, loaded: Mapping[str, Any]) -> "Digests":
        """Hash a checkpoint and the model that was filled from it.

        Parameters
        ----------
        saved : mapping of str to torch.Tensor, or None
            The checkpoint, which may be nested. None if it is not made of torch tensors.
        loaded : mapping of str to torch.Tensor
            The model's state dict.

        Returns
        -------
        Digests
            They ignore the tensors' names and order, which change with a library's releases.
        """
        after = _hashes(loaded)
        before = _hashes(saved) if saved else after
        known = set(before)
        pairs = zip(after, loaded.values(), strict=True)
        adapted = any(part not in known and tensor.any() for part, tensor in pairs)
        return cls(_joined(before), _joined(after), adapted)

    def match(self, identity: Identity, downloaded: bool) -> bool:
        """Tell whether these are the published weights that a store was made with.

        Parameters
        ----------
        identity : Identity
            The store's identity.
        downloaded : bool
            Whether the library fetched these weights by the identity's name.

        Returns
        -------
        bool
            True if the store's features can be made with these weights.
        """
        if len(identity.weights) == _SHORT:
            return _match_short_digest(self, identity, downloaded)
        return identity.weights == self.saved


def adapt_to_short_digest(model: Any, identity: Identity) -> bool:
    """Make a model behave as it did in typica 0.1, if that made the store from a user's weights.

    Such a store's Inception or GoogLeNet features were made without the input transform, and new
    ones must be comparable with them.

    Parameters
    ----------
    model : torch.nn.Module
        The model that was built from the store's weights. It is changed in place.
    identity : Identity
        The store's identity.

    Returns
    -------
    bool
        Whether the store is of that kind. If so, the checksum of the file that it keeps vouches
        for the weights, and their digest need not match.
    """
    applies = len(identity.weights) == _SHORT and "weights" in identity.frozen
    if applies:
        model.transform_input = False
    return applies


def _match_short_digest(digests: Digests, identity: Identity, downloaded: bool) -> bool:
    if identity.weights in (digests.saved[:_SHORT], digests.loaded[:_SHORT]):
        return True
    # A digest of adapted tensors cannot be made again on another CPU. It is taken to mean the
    # file that is published under the identity's name.
    if identity.name == DEFAULT_MODEL:
        return digests.saved == DEFAULT_WEIGHTS
    return digests.adapted and downloaded


def _hashes(state: Mapping[str, Any]) -> list[bytes]:
    parts = []
    for value in state.values():
        if isinstance(value, Mapping):
            parts += _hashes(value)
        elif hasattr(value, "is_floating_point"):
            tensor = value.detach().float() if value.is_floating_point() else value
            parts.append(hashlib.sha256(tensor.contiguous().numpy().data).digest())
    return parts


def _joined(parts: list[bytes]) -> str:
    return hashlib.sha256(b"".join(sorted(parts))).hexdigest()
