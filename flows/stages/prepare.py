"""All that a run can know before any work: the collection, the store and the model."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from ...analysis.diff import list_as_before
from ...errors import TypicaError
from ...methods.zeroshot.hierarchy import Hierarchy
from ...storage.sources.listing import Listing
from ...storage.sources.parallel import Mapper, map_locally
from ...storage.store.commits import RESERVED, Commit
from ...storage.store.root import Store, require_writable
from ...storage.tables import read_hierarchy
from ...storage.urls import absolute, is_local, resolve
from ..options import RUN_OPTIONS, cleared_options
from .model import Choice, choose_model


@dataclass(frozen=True)
class Preparation:
    source: str
    listing: Listing
    #: None if there is none yet, or if this run is free to give it another model.
    store: Store | None
    #: The commit that the run builds on.
    previous: Commit | None
    choice: Choice
    hierarchy: Hierarchy | None


_ahead: ContextVar[Preparation | None] = ContextVar("survey", default=None)


def prepare(
    parameters: Mapping[str, Any], mapper: Mapper = map_locally, again: bool = False
) -> Preparation:
    """Look at the parameters of `describe`. Refuses bad input, and changes nothing.

    A survey that was made ahead is used, unless the caller is looking `again`.
    """
    if (ahead := _ahead.get()) and not again:
        return ahead
    source, url, split, labels = (parameters[n] for n in ("source", "store", "split", "labels"))
    if split is not None and (not re.fullmatch(r"\w[\w.-]{0,63}", split) or split in RESERVED):
        raise TypicaError(
            f"A split cannot be called {split!r}: use letters, digits, '.', '-' and '_', "
            f"and none of {', '.join(RESERVED)}."
        )
    cleared = cleared_options(parameters, RUN_OPTIONS)
    store = Store.find(url)
    previous = store.newest(skip_damaged=parameters["verify"]) if store else None
    hierarchy = read_hierarchy(parameters["hierarchy"]) if parameters["hierarchy"] else None
    require_writable(url)
    listing = list_as_before(
        source,
        previous,
        split=split,
        labels=labels,
        clear_labels="labels" in cleared,
        exclude=[url],
        mapper=map_locally if is_near(parameters) else mapper,
    )
    model = [parameters[name] for name in ("model", "weights", "precision")]
    if store and store.only_refused() and not _worth_resuming(store, listing, model):
        store = None
    choice = choose_model(store, listing, *model)
    return Preparation(absolute(source), listing, store, previous, choice, hierarchy)


def _worth_resuming(store: Store, listing: Listing, model: list[Any]) -> bool:
    """Whether a refused first run left features to reuse. What it learnt is never kept."""
    learnt = store.identity.library == "lenet" or store.identity.fidelity == "int8"
    if store.packs.names() and not learnt:
        with suppress(TypicaError):
            return bool(choose_model(store, listing, *model))
    return False


def is_near(parameters: Mapping[str, Any]) -> bool:
    """Whether the source is on this machine's own disk, where one process lists it fastest."""
    return not parameters["scheduler"] and is_local(resolve(parameters["source"])[0])


@contextmanager
def prepared(done: Preparation | None) -> Iterator[None]:
    """Hand the flow in this block a survey that was made while its server was starting."""
    token = _ahead.set(done)
    try:
        yield
    finally:
        _ahead.reset(token)
