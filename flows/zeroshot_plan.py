"""Checks the options of the zero-shot flows. It is light, so it can run before they are loaded."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..errors import TypicaError
from ..methods.zeroshot.hierarchy import Hierarchy
from ..methods.zeroshot.settings import OPTIONS, ZeroShotSettings
from ..storage.files import require_not_input
from ..storage.store.commits import TRAIN, Commit, Split
from ..storage.store.health import require_whole
from ..storage.store.root import Store, require_writable
from ..storage.store.selection import labelled_splits
from ..storage.store.settings import Settings
from ..storage.tables import read_hierarchy
from ..storage.urls import absolute
from .options import cleared_options

MAX_TRIALS = 1_000


@dataclass(frozen=True)
class EvaluationPlan:
    store: Store
    commit: Commit
    settings: ZeroShotSettings
    #: Where the test images are. `train` means a fifth of its images, left out of each fit.
    split: Split
    #: How many classes to hold out of each group, and the seed. With none, the stored model.
    trials: list[tuple[int, int]]


def fit_settings(options: Mapping[str, Any]) -> tuple[Store, Commit, Settings]:
    """The commit to build on, and its settings with what `options` give or clear."""
    cleared = cleared_options(options, OPTIONS)
    store = Store.open(options["store"])
    require_writable(store.url)
    commit = store.latest()
    with store.building_on(commit):
        require_whole(store, commit)
    settings, zeroshot, new = _settings(commit, options.get("hierarchy"))
    defaults = ZeroShotSettings(zeroshot.hierarchy)
    changes = {name: getattr(defaults, name) for name in cleared} | _given(options)
    zeroshot = replace(zeroshot, **changes)
    try:
        zeroshot.check(commit.classes, list(commit.splits), strict=new)
    except TypicaError as error:
        kept = [f"--{name}" for name in zeroshot.options().keys() - changes.keys() - {"method"}]
        if not kept:
            raise
        raise TypicaError(
            f"{error} The store remembers {', '.join(sorted(kept))}, which --clear resets."
        ) from error
    return store, commit, replace(settings, zeroshot=zeroshot)


def plan_evaluation(options: Mapping[str, Any]) -> EvaluationPlan:
    store = Store.open(options["store"])
    commit = store.latest()
    if options["pictures"]:
        require_not_input(f"{options['pictures']}/confusion.png", commit)
    named = [commit.split(options["split"])] if options["split"] else labelled_splits(commit)
    split = next(iter(named), commit.splits[TRAIN])
    refits = any(options.get(name) is not None for name in ("hierarchy", "seeds", *OPTIONS))
    held_out = options["held_out"] or ([1] if refits or split.name == TRAIN else [])
    if not held_out:
        return EvaluationPlan(store, commit, _settings(commit, None)[1], split, [])

    if store.identity.library == "lenet":
        raise TypicaError(
            f"The LeNet of {store.url} was trained on every class, so none can be held out: "
            "make a store with another --model."
        )
    seeds, first = 5 if options["seeds"] is None else options["seeds"], options["first_seed"]
    if min(*held_out, first, seeds - 1) < 0 or seeds * len(held_out) > MAX_TRIALS:
        raise TypicaError(
            f"Cannot hold out {list(held_out)} classes with {seeds} seeds from seed {first}: "
            f"give no negative numbers, and from 1 to {MAX_TRIALS:,} trials in all."
        )
    require_writable(store.url)
    _, settings, new = _settings(commit, options["hierarchy"])
    if options["method"] not in (None, settings.method):
        settings = ZeroShotSettings(settings.hierarchy)
    settings = replace(settings, unseen=(), **_given(options))
    settings.check(commit.classes, list(commit.splits), strict=new)
    trials = [(q, seed) for q in dict.fromkeys(held_out) for seed in range(first, first + seeds)]
    return EvaluationPlan(store, commit, settings, split, trials)


def _settings(commit: Commit, url: str | None) -> tuple[Settings, ZeroShotSettings, bool]:
    """A commit's settings with the hierarchy at `url`, their zero-shot part, and if it is new."""
    settings = before = Settings.of(commit)
    if url:
        settings = before.with_hierarchy(read_hierarchy(url), absolute(url))
    elif before.tree and not before.zeroshot:
        settings = before.with_hierarchy(Hierarchy(before.tree), None)
    if not settings.zeroshot:
        raise TypicaError(
            f"{commit.store} has no zero-shot model yet: name a table of classes and groups with "
            "--hierarchy FILE."
        )
    known = before.zeroshot.hierarchy if before.zeroshot else None
    return settings, settings.zeroshot, bool(url) and settings.zeroshot.hierarchy != known


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name in OPTIONS if (value := options.get(name)) not in (None, [])}
