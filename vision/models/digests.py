"""Digests of a network's tensors, and whether they are those that an identity records."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .identity import DEFAULT_MODEL, Identity

#: Of the default model's published file.
DEFAULT_WEIGHTS = "d4beb1360dfcd99a14d0b06416bc128677c582027b6f902b4234caf3bd3bfd5c"

_SHORT = 32


@dataclass(frozen=True)
class Digests:
    """A network's tensors before and after its library has loaded them.

    Attributes
    ----------
    saved : str
        The digest of the checkpoint's tensors. It is the same on every CPU, so a new identity
        records it.
    loaded : str
        The digest of the built model's tensors. A short identity records its first half.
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
            Of the tensors alone: libraries rename and reorder layers from release to release.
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
            A short digest of adapted tensors cannot be made again on another CPU. It is taken
            to mean the file that is published under the identity's name.
        """
        if not has_short_digest(identity):
            return identity.weights == self.saved
        if identity.weights in (self.saved[:_SHORT], self.loaded[:_SHORT]):
            return True
        if identity.name == DEFAULT_MODEL:
            return self.saved == DEFAULT_WEIGHTS
        return self.adapted and downloaded


def has_short_digest(identity: Identity) -> bool:
    """Tell whether an identity is from typica 0.1.0, which hashed tensors after loading them.

    Parameters
    ----------
    identity : Identity
        A store's identity.

    Returns
    -------
    bool
        True if its digest has 32 characters, and not 64.
    """
    return len(identity.weights) == _SHORT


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
