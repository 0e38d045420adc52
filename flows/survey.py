"""All that a run can know before any work: the collection, the store and the model."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from ..errors import TypicaError
from ..methods.hierarchy import Hierarchy
from ..storage.commits import RESERVED
from ..storage.hierarchy import read_hierarchy
from ..storage.sources.listing import Listing, list_collection
from ..storage.sources.spreading import Spread, here
from ..storage.store import Store, require_writable
from ..storage.urls import absolute, is_local, resolve
from ..tasks.choosing import Choice, choose_model


@dataclass(frozen=True)
class Survey:
    listing: Listing
    #: None if there is none yet.
    store: Store | None
    choice: Choice
    hierarchy: Hierarchy | None
    #: The tables that the options name, which no output may replace.
    inputs: list[str]


_ahead: ContextVar[Survey | None] = ContextVar("survey", default=None)


def survey(parameters: Mapping[str, Any], spread: Spread = here) -> Survey:
    """Look at the parameters of `describe`. Refuses bad input, and changes nothing."""
    if ahead := _ahead.get():
        return ahead
    source, store, split, labels = (parameters[n] for n in ("source", "store", "split", "labels"))
    if split is not None and (not re.fullmatch(r"\w[\w.-]{0,63}", split) or split in RESERVED):
        raise TypicaError(
            f"A split cannot be called {split!r}: use letters, digits, '.', '-' and '_', "
            f"and none of {', '.join(RESERVED)}."
        )
    found = Store.find(store)
    hierarchy = read_hierarchy(parameters["hierarchy"]) if parameters["hierarchy"] else None
    require_writable(store)
    spread = here if is_near(parameters) else spread
    listing = list_collection(source, split=split, labels=labels, exclude=[store], spread=spread)
    model = (parameters[name] for name in ("model", "weights", "precision"))
    inputs = [absolute(url) for url in (labels, parameters["hierarchy"]) if url]
    return Survey(listing, found, choose_model(found, listing, *model), hierarchy, inputs)


def is_near(parameters: Mapping[str, Any]) -> bool:
    """Whether the source is on this machine's own disk, where one process lists it fastest."""
    return not parameters["scheduler"] and is_local(resolve(parameters["source"])[0])


@contextmanager
def surveyed(done: Survey | None) -> Iterator[None]:
    """Hand the flow in this block a survey that was made while its server was starting."""
    token = _ahead.set(done)
    try:
        yield
    finally:
        _ahead.reset(token)
