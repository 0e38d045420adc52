"""Checks the options of the zero-shot flows. It is light, so it can run before they are loaded."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from ..errors import TypicaError
from ..methods.zeroshot_settings import ZeroShotSettings
from ..storage.commits import TRAIN, Commit, Split
from ..storage.hierarchy import read_hierarchy
from ..storage.outputs import require_not_input
from ..storage.selection import labelled_splits
from ..storage.store import Store, require_writable
from ..storage.zeroshot import settings_for

MAX_TRIALS = 1_000
_SETTINGS = [field.name for field in fields(ZeroShotSettings) if field.name != "hierarchy"]


@dataclass(frozen=True)
class EvaluationPlan:
    store: Store
    commit: Commit
    settings: ZeroShotSettings
    #: Where the test images are. `train` means a fifth of its images, left out of each fit.
    split: Split
    #: How many classes to hold out of each group, and the seed. With none, the stored model.
    trials: list[tuple[int, int]]


def fit_settings(options: Mapping[str, Any]) -> tuple[Store, Commit, ZeroShotSettings]:
    store = Store.open(options["store"])
    require_writable(store.url)
    commit = store.latest()
    settings = _changed(ZeroShotSettings(_settings(commit, options).hierarchy), options)
    settings.check(commit.classes, list(commit.splits))
    return store, commit, settings


def plan_evaluation(options: Mapping[str, Any]) -> EvaluationPlan:
    store = Store.open(options["store"])
    commit = store.latest()
    if options["pictures"]:
        require_not_input(f"{options['pictures']}/confusion.png", commit)
    named = [commit.split(options["split"])] if options["split"] else labelled_splits(commit)
    split = next(iter(named), commit.splits[TRAIN])
    refits = any(options.get(name) is not None for name in ("hierarchy", "seeds", *_SETTINGS))
    held_out = options["held_out"] or ([1] if refits or split.name == TRAIN else [])
    if not held_out:
        return EvaluationPlan(store, commit, _settings(commit, {}), split, [])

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
    settings = _settings(commit, options)
    if options["method"] not in (None, settings.method):
        settings = ZeroShotSettings(settings.hierarchy)
    settings = _changed(replace(settings, unseen=()), options)
    settings.check(commit.classes, list(commit.splits))
    trials = [(q, seed) for q in dict.fromkeys(held_out) for seed in range(first, first + seeds)]
    return EvaluationPlan(store, commit, settings, split, trials)


def _settings(commit: Commit, options: Mapping[str, Any]) -> ZeroShotSettings:
    url = options.get("hierarchy")
    settings = settings_for(read_hierarchy(url) if url else None, commit.zeroshot)
    if not settings:
        raise TypicaError(
            f"{commit.store} has no zero-shot model yet: name a table of classes and groups with "
            "--hierarchy FILE."
        )
    return settings


def _changed(settings: ZeroShotSettings, options: Mapping[str, Any]) -> ZeroShotSettings:
    given = {name: options.get(name) for name in _SETTINGS}
    return replace(settings, **{name: value for name, value in given.items() if value is not None})
