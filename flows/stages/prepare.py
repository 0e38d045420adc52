"""All that a flow can know before any work: the store, the collection, the model, the settings.

Nothing here writes, or imports Prefect or Dask. The API therefore calls it while the server and the
cluster are starting, and bad input is refused without waiting for them.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...analysis.diff import list_as_before
from ...errors import TypicaError
from ...methods.zeroshot.hierarchy import Hierarchy
from ...methods.zeroshot.settings import ZeroShotSettings
from ...storage.class_lists import described, read_class_list
from ...storage.decisions.record import Record
from ...storage.decisions.rules import Rules
from ...storage.files import require_not_input
from ...storage.sources.listing import Listing
from ...storage.sources.parallel import Mapper, map_locally
from ...storage.store.commits import RESERVED, TRAIN, Commit, Split
from ...storage.store.health import require_whole
from ...storage.store.root import Store, require_writable
from ...storage.store.settings import Settings
from ...storage.store.zeroshot.selection import labelled_splits
from ...storage.tables import read_hierarchy
from ...storage.text import require_images
from ...storage.urls import is_local, resolve
from ..options import EvaluationOptions, FitOptions, RunOptions
from .model import Choice, choose_model

MAX_TRIALS = 1_000

_ahead: ContextVar[list["Preparation"]] = ContextVar("ahead")


@dataclass(frozen=True)
class Preparation:
    """What a run has found before it starts to work.

    Attributes
    ----------
    listing : Listing
        The collection as it is now.
    store : Store or None
        None if there is no store yet, or if this run is free to give it another model.
    previous : Commit or None
        The commit that the run builds on.
    choice : Choice
        The model.
    hierarchy : Hierarchy or None
        The content of the hierarchy file, if this run was given one.
    """

    listing: Listing
    store: Store | None
    previous: Commit | None
    choice: Choice
    hierarchy: Hierarchy | None


def prepare_run(options: RunOptions, mapper: Mapper = map_locally) -> Preparation:
    """List the source, open the store and choose the model.

    Parameters
    ----------
    options : RunOptions
    mapper : Mapper
        Shares out the listing of a source that is not on this machine's disk.

    Returns
    -------
    Preparation

    Raises
    ------
    TypicaError
        If an option, the source or the store is not usable.
    """
    if waiting := _ahead.get(None):
        return waiting.pop()
    split = options.split
    if split is not None and (not re.fullmatch(r"\w[\w.-]{0,63}", split) or split in RESERVED):
        raise TypicaError(
            f"A split cannot be called {split!r}: use letters, digits, '.', '-' and '_', "
            f"and none of {', '.join(RESERVED)}."
        )
    store = Store.find(options.store)
    previous = store.newest(skip_damaged=options.verify) if store else None
    hierarchy = read_hierarchy(options.hierarchy) if options.hierarchy else None
    require_writable(options.store)
    listing = list_as_before(
        options.source,
        previous,
        split=split,
        labels=options.labels,
        clear_labels="labels" in options.cleared(),
        exclude=[options.store],
        mapper=map_locally if _is_local(options) else mapper,
    )
    model = options.model, options.weights, options.precision, options.view, options.size
    if store and store.only_refused() and not _worth_resuming(store, listing, model):
        store = None
    return Preparation(listing, store, previous, choose_model(store, listing, *model), hierarchy)


@contextmanager
def prepared_ahead(options: RunOptions) -> Iterator[bool]:
    """Prepare a run now, if its source is local, for the flow that starts in this block.

    Prefect would store a flow's parameters on its server, so the listing cannot go as one of them.

    Yields
    ------
    bool
        Whether the run is likely to need workers, which are then best started at once.
    """
    found = [prepare_run(options)] if _is_local(options) else []
    token = _ahead.set(found)
    try:
        yield not found or options.verify or not _looks_unchanged(found[0])
    finally:
        _ahead.reset(token)


def _looks_unchanged(found: Preparation) -> bool:
    """Whether a collection has the very files of its last commit, to judge by their stamps."""
    previous, items = found.previous, found.listing.items
    if not previous or previous.lacks_columns or found.hierarchy:
        return False
    names = items["split"].unique()
    try:
        stored = [previous.split(name).read("stamp") for name in names]
    except TypicaError:  # The split is new or damaged, and the flow deals with either.
        return False
    return np.array_equal(np.sort(np.concatenate(stored)), np.sort(items["stamp"].to_numpy()))


def _is_local(options: RunOptions) -> bool:
    """Whether the source is on this machine's own disk, where one process lists it fastest."""
    return not options.scheduler and is_local(resolve(options.source)[0])


def _worth_resuming(store: Store, listing: Listing, model: tuple[Any, ...]) -> bool:
    """Whether a refused first run left features to reuse. What it learnt is never kept."""
    learnt = store.identity.family.learns_from_labels or store.identity.fidelity == "int8"
    if store.packs.names() and not learnt:
        with suppress(TypicaError):
            choose_model(store, listing, *model)
            return True
    return False


def as_decided(
    settings: ZeroShotSettings, store: str, classes: Collection[str]
) -> ZeroShotSettings:
    """Make zero-shot settings follow the classes that the owner has renamed, merged or dropped.

    Without this, a hierarchy's former name for a class would count as an unseen class.

    Parameters
    ----------
    settings : ZeroShotSettings
        As the store remembers them. They stay so there, since a decision can be undone.
    store : str
        The store's URL.
    classes : collection of str
        The classes of `train`, as decided.

    Returns
    -------
    ZeroShotSettings
    """
    record = Record(store)
    rules = Rules(record.read_new())
    changes = [change.decision for change in rules.classes if change.decision.name not in classes]
    fates = {change.name: rules.fate(change.name) for change in changes}
    # A class that was asked for as unseen stays so, and must not hide the one it was merged into.
    merged = {change.name for change in changes if change.merges}
    for name in settings.unseen:
        if name in merged or fates.get(name, (name, False))[1]:
            del fates[name]
    names = {name: now for name, (now, dropped) in fates.items() if now in classes and not dropped}
    dropped = [name for name, (_, dropped) in fates.items() if dropped]
    return settings.renamed(names, dropped) if names or dropped else settings


def with_list_read(options: FitOptions) -> FitOptions:
    """Move the classes of `unseen_list` to `unseen`, so that a pipe is read only once."""
    if not options.unseen_list:
        return options
    commit = Store.open(options.store).latest()
    known = _known_classes(commit, _with_hierarchy(commit, options.hierarchy)[0].zeroshot)
    unseen = [*(options.unseen or ()), *read_class_list(options.unseen_list, known)]
    return replace(options, unseen=unseen, unseen_list=None)


def prepare_fit(options: FitOptions) -> tuple[Store, Commit, Settings]:
    """Work out the settings of a zero-shot fit.

    Parameters
    ----------
    options : FitOptions

    Returns
    -------
    store : Store
    commit : Commit
        The commit to build on.
    settings : Settings
        That commit's settings, with what `options` give or clear.

    Raises
    ------
    TypicaError
        If the store is not whole, or the settings do not fit its classes.
    """
    store = Store.open(options.store)
    require_writable(store.url)
    commit = store.latest()
    with store.building_on(commit):
        require_whole(store, commit)
    options = with_list_read(options)
    settings, is_new = _with_hierarchy(commit, options.hierarchy)
    if not (settings.zeroshot or options.unseen):
        raise _no_model(commit)
    hierarchy = settings.zeroshot.hierarchy if settings.zeroshot else None
    defaults = ZeroShotSettings(hierarchy, "prototypes" if hierarchy else "names")
    changes = {name: getattr(defaults, name) for name in options.cleared()} | options.given()
    if "unseen" in changes:
        texts = described(changes["unseen"], _known_classes(commit, settings.zeroshot))
        changes |= {"unseen": list(texts), "descriptions": {n: t for n, t in texts.items() if t}}
    zeroshot = replace(settings.zeroshot or defaults, **changes)
    try:
        _check(store, commit, zeroshot, is_new)
    except TypicaError as error:
        kept = [f"--{name}" for name in zeroshot.options().keys() - changes.keys() - {"method"}]
        if not kept:
            raise
        raise TypicaError(
            f"{error} The store remembers {', '.join(sorted(kept))}, which --clear resets."
        ) from error
    return store, commit, replace(settings, zeroshot=zeroshot)


@dataclass(frozen=True)
class EvaluationPlan:
    """What an evaluation is to measure.

    Attributes
    ----------
    store : Store
    commit : Commit
    settings : ZeroShotSettings
    split : Split
        Where the test images are. `train` means a fifth of its images, left out of each fit.
    trials : list of (int, int)
        For each refit, how many classes to hold out of each group, and the seed. If the list is
        empty, the stored model is measured.
    """

    store: Store
    commit: Commit
    settings: ZeroShotSettings
    split: Split
    trials: list[tuple[int, int]]


def prepare_evaluation(options: EvaluationOptions) -> EvaluationPlan:
    """Work out which models an evaluation measures, and on which split.

    Parameters
    ----------
    options : EvaluationOptions

    Returns
    -------
    EvaluationPlan

    Raises
    ------
    TypicaError
        If the options do not fit the store.
    """
    store = Store.open(options.store)
    commit = store.latest()
    if options.pictures:
        require_not_input(f"{options.pictures}/confusion.png", commit)
    named = [commit.split(options.split)] if options.split else labelled_splits(commit)
    split = named[0] if named else commit.splits[TRAIN]
    refits = options.hierarchy or options.seeds is not None or options.given()
    stored = Settings.of(commit).zeroshot
    # A model that learnt from no label can be measured on train, like on any other split.
    learnt_here = split.name == TRAIN and not (stored and set(commit.classes) <= set(stored.unseen))
    held_out = options.held_out or ([1] if refits or learnt_here else [])
    if not held_out:
        if not stored:
            raise _no_model(commit)
        return EvaluationPlan(store, commit, stored, split, [])

    if store.identity.family.learns_from_labels:
        raise TypicaError(
            f"The {store.identity.family.title} of {store.url} was trained on every class, "
            "so none can be held out: make a store with another --model."
        )
    seeds, first = 5 if options.seeds is None else options.seeds, options.first_seed
    if min(*held_out, first, seeds - 1) < 0 or seeds * len(held_out) > MAX_TRIALS:
        raise TypicaError(
            f"Cannot hold out {held_out} classes with {seeds} seeds from seed {first}: "
            f"give no negative numbers, and from 1 to {MAX_TRIALS:,} trials in all."
        )
    require_writable(store.url)
    with_hierarchy, is_new = _with_hierarchy(commit, options.hierarchy)
    if not (with_hierarchy.zeroshot or options.method):
        raise _no_model(commit)
    settings = with_hierarchy.zeroshot or ZeroShotSettings(None)
    if options.method not in (None, settings.method):
        settings = ZeroShotSettings(settings.hierarchy)
    settings = as_decided(
        replace(settings, unseen=(), **options.given()), store.url, commit.classes
    )
    _check(store, commit, settings, is_new)
    trials = [(q, seed) for q in dict.fromkeys(held_out) for seed in range(first, first + seeds)]
    return EvaluationPlan(store, commit, settings, split, trials)


def _with_hierarchy(commit: Commit, url: str | None) -> tuple[Settings, bool]:
    """A commit's settings with the hierarchy at `url`, or else its tree's, and if it is new."""
    before = Settings.of(commit)
    if url:
        hierarchy = read_hierarchy(url)
        return before.with_hierarchy(hierarchy, url), before.is_new(hierarchy)
    if before.tree and not before.zeroshot:
        return before.with_hierarchy(Hierarchy(before.tree), None), False
    return before, False


def _known_classes(commit: Commit, settings: ZeroShotSettings | None) -> set[str]:
    return {
        *commit.classes,
        *(settings.hierarchy.groups if settings and settings.hierarchy else ()),
    }


def _check(store: Store, commit: Commit, settings: ZeroShotSettings, strict: bool) -> None:
    as_decided(settings, store.url, commit.classes).check(
        commit.classes, list(commit.splits), strict
    )
    if settings.reads_names:
        require_images(store)


def _no_model(commit: Commit) -> TypicaError:
    return TypicaError(
        f"{commit.store} has no zero-shot model yet: give `typica zeroshot fit` the classes with "
        "--unseen or --unseen-list, or a table of classes and groups with --hierarchy FILE."
    )
