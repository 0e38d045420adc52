"""Turns the options --model, --weights, --precision, --view, --size and --head into a model."""

import hashlib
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
from ...vision.models.cards import identify, keep_published_copy, local_weights, network_card
from ...vision.models.identity import (
    DEFAULT_MODEL,
    DEFAULT_WEIGHTS,
    PRECOMPUTED,
    Identity,
    Precision,
    View,
)
from ...vision.preprocessing import Preprocessing
from ...wordnet import WORDNET_ID

_FIDELITY = {"auto": "default", "float32": "float32", "int8": "int8"}


@dataclass(frozen=True)
class Choice:
    """The model that a run has chosen.

    Attributes
    ----------
    identity : Identity
        The model's identity.
    files : dict of str to bytes
        The files that a new store must keep for it, by their digests.
    """

    identity: Identity
    files: dict[str, bytes] = field(default_factory=dict)

    def with_file(self, role: str, data: bytes) -> "Choice":
        """Add a file for the store to keep, in the role "weights" or "int8"."""
        digest = hashlib.sha256(data).hexdigest()
        identity = replace(self.identity, frozen=self.identity.frozen | {role: digest})
        return Choice(identity, self.files | {digest: data})

    def file(self, role: str) -> Path:
        """Return the path of a copy, in this machine's cache, of the file that has this role."""
        digest = self.identity.frozen[role]
        return local_copy(digest, lambda: self.files[digest])


def choose_model(
    store: Store | None,
    listing: Listing,
    model: str | None,
    weights: str | None,
    precision: Precision | None,
    view: View | None = None,
    size: int | None = None,
) -> Choice:
    """Choose a run's model. An option that is left out is the store's own, or else the default.

    Parameters
    ----------
    store : Store or None
        The store, if there is one yet.
    listing : Listing
        The collection.
    model : str or None
        The model's name.
    weights : str or None
        The URL of the user's weights for it.
    precision : {"auto", "float32", "int8"} or None
        The precision that was asked for.
    view : {"crop", "whole"}, optional
        What the network is to see of each image.
    size : int, optional
        The long side of its input, in pixels.

    Returns
    -------
    Choice
        The store's own model gives the store's identity, under whatever name or in whatever file
        it is given. For a new store, `claim_store` may still have to train or calibrate the model.

    Raises
    ------
    TypicaError
        If the options name no model, do not suit the source, or name another than the store's.
    """
    own = store.identity if store else None
    choice = _named_model(own, listing, model, weights)
    identity = choice.identity
    if identity.is_network:
        identity = replace(identity, options=_preprocessing(store, choice, view, size).options())
        kept = own.fidelity if own and own.is_network else "default"
        fidelity = _FIDELITY[precision] if precision else kept
        calibration = {"int8": own.frozen["int8"]} if own and "int8" in own.frozen else {}
        identity = replace(identity, fidelity=fidelity, frozen=identity.frozen | calibration)
    elif precision == "int8":
        raise TypicaError(f"{identity.name} is not a network: leave out --precision int8.")
    elif size or view == "crop" or (view and not identity.family.reads_images):
        raise TypicaError(f"{identity.name} is not a network: leave out --view and --size.")
    if store:
        store.require(identity)
    return replace(choice, identity=identity)


def with_weights(model: str, tensors: bytes) -> Choice:
    """Choose a network with weights that the store will keep.

    Parameters
    ----------
    model : str
        The network's name.
    tensors : bytes
        A safetensors file.

    Returns
    -------
    Choice
        The network, at float32 fidelity.

    Raises
    ------
    TypicaError
        If the weights do not fit it.
    """
    path = local_copy(hashlib.sha256(tensors).hexdigest(), lambda: tensors)
    return Choice(network_card(model, path).identity).with_file("weights", tensors)


def read_head_option(head: str) -> str | list[str]:
    """Read the option --head.

    Parameters
    ----------
    head : str
        "auto", "fitted", or the URL of a file that lists the head's classes, one a line.

    Returns
    -------
    str or list of str
        "auto" or "fitted" as they are, and for a file the classes that it lists.
    """
    if head in ("auto", "fitted"):
        return head
    lines = read_bytes(head).decode("utf-8-sig", errors="replace").splitlines()
    return [line.strip() for line in lines if line.strip()]


def pretrained_head(
    store: Store, classes: Sequence[str], head: str | list[str]
) -> tuple[np.ndarray, np.ndarray] | None:
    """Take the rows of the network's own head that belong to some classes.

    Rows are found by WordNet id or in the user's list, never by position or by a word.

    Parameters
    ----------
    store : Store
        The store whose network is meant.
    classes : sequence of str
        The collection's classes.
    head : str or list of str
        What `read_head_option` returned.

    Returns
    -------
    tuple of ndarray, or None
        The weights, of shape (n_classes, n_features), and the bias, of shape (n_classes,). None if
        a head is to be fitted.

    Raises
    ------
    TypicaError
        If the user listed classes, but the model has no head or the list does not fit it.
    """
    identity, listed = store.identity, isinstance(head, list)
    by_id = head == "auto" and identity.is_network and all(map(WORDNET_ID.fullmatch, classes))
    if not classes or not (listed or by_id):
        return None
    own, names = None, []
    if identity.is_network:
        card = network_card(identity.name, *local_weights(identity, partial(frozen_file, store)))
        own, names = card.head(), list(head) if listed else card.wordnet_ids
    if not own:
        if listed:
            raise TypicaError(f"{identity.name} has no head of its own: leave out --head.")
        return None
    weights, bias = own
    rows = {name: row for row, name in enumerate(names)}
    missing = [name for name in classes if name not in rows]
    if not missing and len(rows) == len(names) == len(bias):
        chosen = [rows[name] for name in classes]
        return weights[chosen], bias[chosen]
    if not listed:
        return None
    problem = f"lacks the class {missing[0]!r}" if missing else f"names {len(rows)} classes"
    raise TypicaError(
        f"The --head file {problem}: list the head's {len(bias)} classes, one a line, in order. "
        "If the collection has gained a class, also by a decision, run with --clear head."
    )


def _named_model(
    own: Identity | None, listing: Listing, model: str | None, weights: str | None
) -> Choice:
    """Find the model that the options name, whatever its fidelity. `own` is the store's."""
    if listing.kind == "features":
        if weights or model not in (None, PRECOMPUTED):
            raise TypicaError("The source holds features, not images: leave out --model.")
        return Choice(Identity(PRECOMPUTED, PRECOMPUTED, _width(listing)))
    if own and own.family.reads_images and not weights and model in (None, own.name):
        return Choice(own)
    if weights and not model:
        raise TypicaError("--weights needs --model, to say which architecture they belong to.")
    model = model or DEFAULT_MODEL
    choice = with_weights(model, _plain_tensors(weights)) if weights else Choice(identify(model))
    if own and own.is_network and _is_same_network(own, model, choice):
        return Choice(own)
    return choice


def _preprocessing(
    store: Store | None, choice: Choice, view: View | None, size: int | None
) -> Preprocessing:
    """Apply --view and --size to a network. What is left out stays as its store has it."""
    identity, now = choice.identity, choice.identity.preprocessing
    if store and identity == store.identity:
        if view in (None, now.view) and size in (None, now.size):
            return now
        view, size, files = view or now.view, size or now.size, partial(frozen_file, store)
    else:
        view, files = (
            view or ("whole" if identity.weights == DEFAULT_WEIGHTS else None),
            choice.file,
        )
    if identity.family.learns_from_labels:
        if size not in (None, now.size):
            raise TypicaError(f"{identity.name} takes only {now.size} px: leave out --size.")
        return now.reframed(view, None, 0)
    weights = local_weights(identity, files)
    card = network_card(identity.name, *weights)
    own = card.identity.preprocessing
    wanted = own.reframed(view, size, card.patch)
    if wanted.size != own.size:
        try:
            network_card(identity.name, *weights, wanted)
        except TypicaError as error:
            raise TypicaError(
                f"{identity.name} cannot take images of {wanted.size} px: give another --size, "
                f"or leave it out to use {own.size} px."
            ) from error
    return wanted


def _is_same_network(own: Identity, model: str, choice: Choice) -> bool:
    """Tell whether a choice is the store's own network, under another name or in another file.

    If the user's file holds what the store would download, this machine keeps it for the workers.
    """
    named = choice.identity
    given = named.frozen.get("weights")
    # With a file, a bare name may have been taken for the other library's architecture.
    if named.name != own.name and not (given and model == own.name.partition(".")[0]):
        return False
    if "weights" in own.frozen:
        return given == own.frozen["weights"] if given else named.weights == own.weights
    path = choice.file("weights") if given else None
    try:
        card = network_card(own.name, path, published=True) if path else network_card(model)
    except TypicaError:  # The file has another head than the published one.
        return False
    same = card.digests.match(own, downloaded=not path)
    if same and path:
        keep_published_copy(own, path)
    return same


def _plain_tensors(url: str) -> bytes:
    data = read_bytes(url)

    def convert(folder: Path) -> None:
        from ...vision.models.networks import to_safetensors

        (folder / "tensors").write_bytes(to_safetensors(data, url))

    return (cached(f"weights-{hashlib.sha256(data).hexdigest()}", convert) / "tensors").read_bytes()


def _width(listing: Listing) -> int:
    rows = (row for row in read_items(listing.items) if isinstance(row, np.ndarray))
    if (row := next(rows, None)) is None:
        raise TypicaError("No row of the source's features can be used: they must be finite.")
    return len(row)
