"""All that a run can know before any work: the collection, the store and the model."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from ..errors import TypicaError
from ..storage.hierarchy import read_hierarchy
from ..storage.sources.listing import Listing, list_collection
from ..storage.store import Store, require_writable
from ..storage.urls import absolute
from ..tasks.choosing import Choice, choose_model

_RESERVED = ("model", "zeroshot", "known")


@dataclass(frozen=True)
class Survey:
    listing: Listing
    #: None if there is none yet.
    store: Store | None
    choice: Choice


_ahead: ContextVar[Survey | None] = ContextVar("survey", default=None)


def survey(parameters: Mapping[str, Any]) -> Survey:
    """Look at the parameters of `describe`. Refuses bad input, and changes nothing."""
    if ahead := _ahead.get():
        return ahead
    source, store, split, labels = (parameters[n] for n in ("source", "store", "split", "labels"))
    if split is not None and (not re.fullmatch(r"\w[\w.-]{0,63}", split) or split in _RESERVED):
        raise TypicaError(
            f"A split cannot be called {split!r}: use letters, digits, '.', '-' and '_', "
            f"and none of {', '.join(_RESERVED)}."
        )
    found = Store.find(store)
    if parameters["hierarchy"]:
        read_hierarchy(parameters["hierarchy"])
    require_writable(store)
    listing = list_collection(source, split=split, labels=labels, exclude=[store])
    model = (parameters[name] for name in ("model", "weights", "precision"))
    return Survey(listing, found, choose_model(found, listing, *model))


@contextmanager
def surveyed(done: Survey) -> Iterator[None]:
    """Hand the flow in this block a survey that was made while its server was starting."""
    token = _ahead.set(done)
    try:
        yield
    finally:
        _ahead.reset(token)


def flow_parameters(options: dict[str, Any]) -> dict[str, Any]:
    """Make each location absolute, and refuse one with a secret before a server can store it."""
    keywords = {"head": ("auto", "fitted")}
    return options | {
        name: absolute(os.fspath(options[name]))
        for name in ("source", "store", "weights", "labels", "hierarchy", "head")
        if options.get(name) is not None and options[name] not in keywords.get(name, ())
    }
