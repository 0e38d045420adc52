"""The settings of one run: what it was given, and otherwise what the store remembers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

from ...analysis.diff import is_gone
from ...errors import DamagedStoreError, TypicaError
from ...methods.zeroshot.hierarchy import Hierarchy
from ...phrases import listed
from ...storage.store.commits import TRAIN, Commit
from ...storage.store.settings import Settings
from ...storage.tables import read_hierarchy
from ...storage.urls import absolute
from .diff import Diff
from .model import read_head_option
from .prepare import Preparation


@dataclass(frozen=True)
class Plan:
    """What a run is to compute."""

    settings: Settings
    #: Whether the results must be computed again even if no image has changed.
    changed: bool
    #: Whether to fit a zero-shot model, and whether this run asked for it with a new hierarchy.
    zeroshot: bool
    new_hierarchy: bool
    notes: list[str]


def settle(state: Diff, found: Preparation, parameters: Mapping[str, Any]) -> Plan:
    """Each option stays as the last commit has it, unless it is given or cleared."""
    previous, notes, cleared = state.previous, [], parameters["clear"] or ()
    try:
        before = Settings.of(previous)
    except DamagedStoreError:
        if not (previous and parameters["verify"]):
            raise
        before = Settings.of(replace(previous, zeroshot=None))
        notes.append("The zero-shot settings were lost to damage: repeat `typica zeroshot fit`.")
    if not parameters["labels"] and "labels" not in cleared:
        _refuse_forgotten_table(state, before)

    head = "auto" if "head" in cleared else before.head
    labels = {name: url for name, url in before.labels.items() if name in state.carried}
    settings = replace(
        before.reading(*state.listing.tables.values()),
        typica=version("typica"),
        head=read_head_option(parameters["head"]) if parameters["head"] else head,
        labels=labels | state.listing.tables,
        tree=_tree(state, before, whole=parameters["split"] is None),
    )
    if "hierarchy" in cleared:
        zeroshot = settings.zeroshot if settings.tree else None
        settings = replace(settings, hierarchy=None, use_tree=True, zeroshot=zeroshot)
    if found.hierarchy:
        settings = settings.with_hierarchy(found.hierarchy, absolute(parameters["hierarchy"]))
    elif settings.tree and settings.use_tree and not settings.hierarchy:
        settings = settings.with_hierarchy(Hierarchy(settings.tree), None)

    new = found.hierarchy not in (None, before.zeroshot and before.zeroshot.hierarchy)
    fit = settings.zeroshot is not None
    try:
        if settings.zeroshot:
            splits = [*state.table["split"].unique(), *state.carried]
            settings.zeroshot.check(state.classes(state.table), splits, strict=new)
    except TypicaError as error:
        if new:
            raise
        fit = False
        notes.append(without_zeroshot(error))
    changed = settings != before or fit != bool(previous and previous.zeroshot)
    if previous:
        changed |= any(name in previous.splits for name in parameters["drop_split"] or ())
        notes += _split_notes(state, previous, parameters["drop_split"] or ())
    return Plan(settings, changed, fit, new, notes)


def without_zeroshot(error: TypicaError) -> str:
    """The note of a run that goes on although the remembered zero-shot model cannot be fitted."""
    return f"No zero-shot model was fitted, but its settings are kept. {error}"


def _tree(state: Diff, before: Settings, whole: bool) -> Mapping[str, list[str]] | None:
    """A run that sees only a part of the collection sees only a part of its tree."""
    tree = state.listing.groups
    if not tree:
        return before.tree
    return tree if whole and TRAIN not in state.carried else {**(before.tree or {}), **tree}


def _split_notes(state: Diff, previous: Commit, dropped: Sequence[str]) -> list[str]:
    notes = [
        f"There is no split {name} to drop." for name in dropped if name not in previous.splits
    ]
    for name in state.carried:
        if name != TRAIN and is_gone(source := previous.splits[name].source):
            notes.append(
                f"The split {name} is kept, though its source {source} is gone: "
                f"--drop-split {name} removes it."
            )
    return notes


def _refuse_forgotten_table(state: Diff, before: Settings) -> None:
    """typica 0.1 recorded which tables it had read, but not whether one gave a split its labels."""
    if state.stored is None or not before.inputs:
        return
    unknown = state.stored[~state.stored["split"].isin(list(before.labels))]
    if unknown.empty:
        return
    keys = ["split", "path"]
    pairs = state.table[[*keys, "label"]].astype("str").merge(unknown[[*keys, "label"]], on=keys)
    undone = (pairs["label_x"] != pairs["label_y"]).sum()
    if undone and (tables := [url for url in before.inputs if not _is_hierarchy(url)]):
        raise TypicaError(
            f"This run would change {undone:,} labels that may have come from {listed(tables)}: "
            "give the table once more with --labels, or add --clear labels to do without it."
        )


def _is_hierarchy(url: str) -> bool:
    try:
        return "://" not in url and bool(read_hierarchy(url))
    except TypicaError:
        return False
