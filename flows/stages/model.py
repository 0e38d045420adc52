"""From the user's options to the store's model and head."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from ...errors import TypicaError
from ...storage.sources.listing import Listing
from ...storage.sources.reading import read_items
from ...storage.store.extractors import frozen_file, local_copy
from ...storage.store.records import read_bytes
from ...storage.store.root import Store
from ...vision.cache import cached
from ...vision.models import precomputed
from ...vision.models.cards import identify, keep_published_copy, local_weights, network_card
from ...vision.models.identity import DEFAULT_MODEL, Identity, Precision

_FIDELITY = {"auto": "default", "float32": "float32", "int8": "int8"}


@dataclass(frozen=True)
class Choice:
    """An identity, and by digest the files that a new store must keep for it."""

    identity: Identity
    files: dict[str, bytes] = field(default_factory=dict)

    def with_file(self, role: str, data: bytes) -> "Choice":
        digest = hashlib.sha256(data).hexdigest()
        identity = replace(self.identity, frozen=self.identity.frozen | {role: digest})
        return Choice(identity, self.files | {digest: data})


def choose_model(
    store: Store | None,
    listing: Listing,
    model: str | None,
    weights: str | None,
    precision: Precision | None,
) -> Choice:
    """What is left out is the store's own, or else the default. Another model is refused.

    The store's own model, under whatever name or in whatever file, gives the store's identity.
    For a new store, a LeNet still has to be trained, and int8 to be calibrated.
    """
    own = store.identity if store else None
    if listing.kind == "features":
        if weights or not precomputed.takes(model):
            raise TypicaError("The source holds features, not images: leave out --model.")
        choice = Choice(precomputed.identity_of(_width(listing)))
    elif own and own.family.reads_images and not weights and model in (None, own.name):
        choice = Choice(own)
    elif weights and not model:
        raise TypicaError("--weights needs --model, to say which architecture they belong to.")
    else:
        model = model or DEFAULT_MODEL
        choice = (
            with_weights(model, _plain_tensors(weights)) if weights else Choice(identify(model))
        )
        if own and own.is_network and _is_same_network(own, model, choice):
            choice = Choice(own)
    identity = choice.identity
    if identity.is_network:
        kept = own.fidelity if own and own.is_network else "default"
        fidelity = _FIDELITY[precision] if precision else kept
        calibration = {"int8": own.frozen["int8"]} if own and "int8" in own.frozen else {}
        identity = replace(identity, fidelity=fidelity, frozen=identity.frozen | calibration)
    elif precision == "int8":
        raise TypicaError(f"{identity.name} is not a network: leave out --precision int8.")
    if store:
        store.require(identity)
    return replace(choice, identity=identity)


def _is_same_network(own: Identity, model: str, choice: Choice) -> bool:
    """If a file holds what the store would download, this machine keeps it for the workers."""
    named = choice.identity
    given = named.frozen.get("weights")
    # With a file, a bare name may have been taken for the other library's architecture.
    if named.name != own.name and not (given and model == own.name.partition(".")[0]):
        return False
    if "weights" in own.frozen:
        return given == own.frozen["weights"] if given else named.weights == own.weights
    path = local_copy(given, lambda: choice.files[given]) if given else None
    try:
        card = network_card(own.name, path, published=True) if path else network_card(model)
    except TypicaError:  # The file has another head than the published one.
        return False
    same = card.digests.match(own, downloaded=not path)
    if same and path:
        keep_published_copy(own, path)
    return same


def with_weights(model: str, tensors: bytes) -> Choice:
    """A network with the weights of a safetensors file, which the store will keep."""
    path = local_copy(hashlib.sha256(tensors).hexdigest(), lambda: tensors)
    return Choice(network_card(model, path).identity).with_file("weights", tensors)


def _plain_tensors(url: str) -> bytes:
    data = read_bytes(url)

    def convert(folder: Path) -> None:
        from ...vision.models.checkpoints import to_safetensors

        (folder / "tensors").write_bytes(to_safetensors(data, url))

    return (cached(f"weights-{hashlib.sha256(data).hexdigest()}", convert) / "tensors").read_bytes()


def _width(listing: Listing) -> int:
    rows = (row for row in read_items(listing.items) if isinstance(row, np.ndarray))
    if (row := next(rows, None)) is None:
        raise TypicaError("No row of the source's features can be used: they must be finite.")
    return len(row)


_WORDNET_ID = re.compile(r"n\d{8}")


def read_head_option(head: str) -> str | list[str]:
    """Return "auto" or "fitted" as they are, and for a file the classes that it lists."""
    if head in ("auto", "fitted"):
        return head
    lines = read_bytes(head).decode("utf-8-sig", errors="replace").splitlines()
    return [line.strip() for line in lines if line.strip()]


def pretrained_head(
    store: Store, classes: Sequence[str], head: str | list[str]
) -> tuple[np.ndarray, np.ndarray] | None:
    """The network's own weights and bias for `classes`, or None if a head is to be fitted.

    Rows are found by WordNet id or in the user's list, never by position or by a word.
    """
    identity, listed = store.identity, isinstance(head, list)
    by_id = head == "auto" and identity.is_network and all(map(_WORDNET_ID.fullmatch, classes))
    if not classes or not (listed or by_id):
        return None
    own, names = None, []
    if identity.is_network:
        card = network_card(identity.name, *local_weights(identity, partial(frozen_file, store)))
        own, names = card.head(), list(head) if listed else card.wordnet_ids
    rows = {name: row for row, name in enumerate(names)}
    missing = [name for name in classes if name not in rows]
    if own and not missing and len(rows) == len(names) == len(own[1]):
        chosen = [rows[name] for name in classes]
        return own[0][chosen], own[1][chosen]
    if not listed:
        return None
    if not own:
        raise TypicaError(f"{identity.name} has no head of its own: leave out --head.")
    problem = f"lacks the class {missing[0]!r}" if missing else f"names {len(rows)} classes"
    raise TypicaError(
        f"The --head file {problem}: list the head's {len(own[1])} classes, one a line, in order."
    )
