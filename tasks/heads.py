"""The network's own head, for the classes of a collection."""

import re
from collections.abc import Sequence

import numpy as np

from ..errors import TypicaError
from ..storage.records import read_bytes
from ..storage.store import Store
from ..vision.cards import network_card
from ..vision.copies import published_copy
from .models import frozen_file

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
        kept = "weights" in identity.frozen
        weights = frozen_file(store, "weights") if kept else published_copy(identity)
        card = network_card(identity.name, weights, published=bool(weights) and not kept)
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
