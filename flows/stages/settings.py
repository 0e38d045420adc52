"""The settings of one run: what it was given, and otherwise what the store remembers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version

from ...analysis.diff import is_gone
from ...errors import DamagedStoreError, TypicaError
from ...methods.zeroshot.hierarchy import Hierarchy
from ...methods.zeroshot.settings import ZeroShotSettings
from ...phrases import listed
from ...storage.sources.locating import match_pictures
from ...storage.store.commits import TRAIN, Commit
from ...storage.store.root import Store
from ...storage.store.settings import Settings
from ...storage.tables import read_hierarchy
from ..options import RunOptions
from .decisions import Decided, apply_decisions
from .diff import Diff
from .model import pretrained_head, read_head_option
from .prepare import Preparation, as_decided


@dataclass(frozen=True)
class Plan:
    """What a run is to compute.

    Attributes
    ----------
    settings : Settings
        What the new commit will remember. A stage reads a remembered option from here.
    changed : bool
        Whether the results must be computed again even if no image has changed.
    zeroshot : ZeroShotSettings or None
        The zero-shot model to fit, if there is one and it fits the collection.
    new_hierarchy : bool
        Whether this run was given a new hierarchy. Only then may zero-shot fail the run.
    notes : list of str
        For the run's summary.
    classes : list of str
        The classes that `train` is expected to have, if all its images can be read.
    """

    settings: Settings
    changed: bool
    zeroshot: ZeroShotSettings | None
    new_hierarchy: bool
    notes: list[str]
    classes: list[str]


def plan_run(store: Store, diff: Diff, found: Preparation, options: RunOptions) -> Plan:
    """Settle the run's settings, and check them against the collection.

    Each remembered option stays as the last commit has it, unless it is given or cleared.

    Parameters
    ----------
    store : Store
        It need not have been made yet.
    diff : Diff
    found : Preparation
    options : RunOptions

    Returns
    -------
    Plan

    Raises
    ------
    TypicaError
        If a head or a hierarchy that this run was given does not fit the collection.
    """
    previous, notes = diff.previous, []
    try:
        before = Settings.of(previous)
    except DamagedStoreError:
        if not (previous and options.verify):
            raise
        before = Settings.of(replace(previous, zeroshot=None))
        notes.append("The zero-shot settings were lost to damage: repeat `typica zeroshot fit`.")
    if "labels" not in options.cleared():
        _refuse_forgotten_table(diff, before)
    settings = _updated(before, diff, found.hierarchy, options)

    decided = apply_decisions(store.url, diff.tables(diff.table), {})
    if not found.store and not store.identity.needs_training:
        pretrained_head(store, decided.classes, settings.head)
    is_new = before.is_new(found.hierarchy)
    zeroshot = fitting_zeroshot(store, settings, decided, notes, strict=is_new)

    changed = settings != before
    if previous:
        dropped = options.drop_split or []
        changed |= previous.lacks_columns
        changed |= bool(zeroshot) != bool(previous.zeroshot)
        changed |= any(name in previous.sources for name in dropped)
        notes += _split_notes(diff, previous, dropped)
    return Plan(settings, changed, zeroshot, is_new, notes, decided.classes)


def fitting_zeroshot(
    store: Store, settings: Settings, decided: Decided, notes: list[str], strict: bool = False
) -> ZeroShotSettings | None:
    """Return the zero-shot settings if they fit the collection. Otherwise add to `notes`.

    If `strict`, settings that do not fit raise a TypicaError instead.
    """
    try:
        if settings.zeroshot:
            current = as_decided(settings.zeroshot, store.url, decided.classes)
            current.check(decided.classes, list(decided.tables), strict=strict)
    except TypicaError as error:
        if strict:
            raise
        notes.append(without_zeroshot(error))
        return None
    return settings.zeroshot


def without_zeroshot(error: TypicaError) -> str:
    """The note of a run that goes on although the remembered zero-shot model cannot be fitted."""
    return f"No zero-shot model was fitted, but its settings are kept. {error}"


def _updated(
    before: Settings, diff: Diff, hierarchy: Hierarchy | None, options: RunOptions
) -> Settings:
    """The stored settings, with what this run gives or clears."""
    kept = {name: value for name, value in before.options.items() if name not in options.cleared()}
    given = options.given()
    # The store keeps what these three files say or apply to, and not just the option's value.
    given.pop("labels", None)
    given.pop("hierarchy", None)
    if options.head:
        given["head"] = read_head_option(options.head)
    if options.images:  # Each split remembers its own folder.
        given["images"] = kept.get("images", {}) | match_pictures(options.images, diff.listing)
    partial = bool(options.split) or TRAIN in diff.carried
    tree = diff.listing.groups or before.tree
    if "hierarchy" in options.cleared() and not partial:
        tree = diff.listing.groups
    if tree and partial:
        tree = {**(before.tree or {}), **tree}  # A part of a collection shows a part of its tree.
    labels = {name: url for name, url in before.labels.items() if name in diff.carried}
    settings = replace(
        before.reading(*diff.listing.tables.values()),
        typica=version("typica"),
        options=kept | given,
        labels=labels | diff.listing.tables,
        tree=tree,
    )
    if "hierarchy" in options.cleared():
        zeroshot = settings.zeroshot
        if zeroshot and not tree:
            by_name = zeroshot.reads_names and zeroshot.unseen
            zeroshot = replace(zeroshot, hierarchy=None) if by_name else None
        settings = replace(settings, hierarchy=None, use_tree=True, zeroshot=zeroshot)
    if hierarchy:
        return settings.with_hierarchy(hierarchy, options.hierarchy)
    if tree and settings.use_tree and not settings.hierarchy:
        return settings.with_hierarchy(Hierarchy(tree), None)
    return settings


def _split_notes(diff: Diff, previous: Commit, dropped: Sequence[str]) -> list[str]:
    notes = [
        f"There is no split {name} to drop." for name in dropped if name not in previous.sources
    ]
    for name, table in diff.carried.items():
        source = previous.sources[name]
        if previous.lacks_columns and table["pack"].isin(diff.unmeasured).any():
            notes.append(
                f"The images of {name} were not read, so their sizes and sharpness are unknown: "
                f"run typica on {source} with --split {name} to measure them."
            )
        if name != TRAIN and is_gone(source, diff.source):
            notes.append(
                f"The split {name} is kept, though its source {source} is gone: "
                f"--drop-split {name} removes it."
            )
    return notes


def _refuse_forgotten_table(diff: Diff, before: Settings) -> None:
    """typica 0.1 recorded which tables it had read, but not whether one gave a split its labels."""
    if diff.stored is None or not before.inputs:
        return
    unknown = diff.stored[~diff.stored["split"].isin(list(before.labels))]
    if unknown.empty:
        return
    table, columns = diff.table, ["split", "path", "stamp", "label"]
    if diff.options.labels:
        table = table[table["split"].isin(list(diff.listing.by_folders))]
    now = table[columns].astype({"split": "str", "label": "str"})
    pairs = now.merge(unknown[columns], on="path", suffixes=("", "_before"))
    # The stamp finds an image whose split was renamed.
    same = (pairs["split"] == pairs["split_before"]) | (pairs["stamp"] == pairs["stamp_before"])
    undone = pairs[same & (pairs["label"] != pairs["label_before"])]
    tables = [url for url in before.inputs if url != diff.options.labels] if len(undone) else []
    if tables := [url for url in tables if not _is_hierarchy(url)]:
        raise TypicaError(
            f"This run would change {len(undone):,} labels of {listed(undone['split'].unique())} "
            f"that may have come from {listed(tables)}: give the table once more with --labels "
            "(and --split, if it is for one split), or add --clear labels to do without it."
        )


def _is_hierarchy(url: str) -> bool:
    try:
        return "://" not in url and bool(read_hierarchy(url))
    except TypicaError:
        return False
