"""Pruning, which is the only code that deletes from a store.

Runs take no locks, so pruning tells from the files alone which of them a run may still need.
"""

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...errors import DamagedStoreError, TypicaError
from ...methods.keys import digest_keys
from ...phrases import counted
from ..decisions.applied import Applied
from ..urls import delete, is_local, resolve
from .commits import Commit
from .records import list_names
from .root import ENDED, FROZEN, REFUSED, STOPPED, Store

GRACE_HOURS = 24.0
KEPT_COMMITS = 2


@dataclass(frozen=True)
class Pruned:
    """What `prune` deleted, and why it kept more than the last two commits need, if it did.

    Attributes
    ----------
    commits : int
        The number of old commits that were deleted.
    runs : int
        The number of runs whose arrays were deleted.
    packs : int
        The number of packs of features and thumbnails that were deleted.
    bytes : int
        The space that was freed.
    busy : bool
        Whether all packs were kept, because a run may be in progress.
    resumable : bool
        Whether the packs that no commit uses were kept, for an unfinished run to resume from.
    thumbnails : int
        The number of thumbnails that were erased from packs still in use, because their images
        have left the collection.
    """

    commits: int
    runs: int
    packs: int
    bytes: int
    busy: bool
    resumable: bool
    thumbnails: int

    def line(self) -> str:
        """The result in a sentence or two."""
        line = (
            f"Freed {self.bytes / 1e6:,.1f} MB: {counted(self.commits, 'commit')}, "
            f"{counted(self.runs, 'run')} and {counted(self.packs, 'pack')}."
        )
        if self.thumbnails:
            line += f" Erased {counted(self.thumbnails, 'thumbnail')} that no image uses."
        if self.busy:
            line += " All packs were kept, as a run may be in progress."
        elif self.resumable:
            line += " The work of an unfinished run was kept, so that it can resume."
        return line


@dataclass
class _Item:
    """All the files of one commit, run or pack."""

    sizes: dict[str, int] = field(default_factory=dict)
    #: Whether any of them was written within the grace period.
    recent: bool = False

    def marks(self, *suffixes: str) -> set[str]:
        """The paths of its files that end in one of `suffixes`."""
        return {path for path in self.sizes if path.endswith(suffixes)}


def prune_store(store: Store, grace_hours: float) -> Pruned:
    """Delete what neither the last two commits nor an unfinished run needs.

    Parameters
    ----------
    store : Store
        The store to prune. Runs may be writing to it.
    grace_hours : float
        How long the work of an unfinished run is kept after its last write. The thumbnails of the
        images that the latest commit removed are kept for as long, in case the images come back.

    Returns
    -------
    Pruned
        What was deleted.

    Raises
    ------
    TypicaError
        If `grace_hours` is negative.
    """
    if not grace_hours >= 0:
        raise TypicaError(f"The grace period is {grace_hours} hours: give 0 or more.")
    cutoff = datetime.now(UTC) - timedelta(hours=min(grace_hours, 1e6))
    # Files are listed before commits are read, so whatever lands in between is safe either way.
    commits, runs, packs, frozen = (
        _list_items(f"{store.url}/{folder}", cutoff)
        for folder in ("commits", "runs", "packs", FROZEN)
    )
    names = store.commit_names()
    kept = [store.read_commit(name) for name in names[:KEPT_COMMITS]]
    used_packs = {pack for commit in kept for pack in commit.packs}
    uncommitted = packs.keys() - used_packs - _packs_of(store, names[KEPT_COMMITS:])
    # A long extraction shows that it is alive by its packs alone.
    extracted_lately = any(packs[pack].recent for pack in uncommitted)
    running, stopped, old_runs = _classify_runs(runs, kept, extracted_lately)
    resumable = bool(uncommitted) and (extracted_lately or bool(stopped))

    def is_busy() -> bool:
        """Whether a run may be reusing any pack, as one that began after the listing may too."""
        now = {name.split(".")[0] for name in list_names(f"{store.url}/runs")}
        return bool(running or now - runs.keys() - {""})

    old_commits = commits.keys() - set(names[:KEPT_COMMITS])
    if running:  # A recent record that is not live may be one that a run is writing.
        old_commits -= {name for name, item in commits.items() if item.recent} - set(names)
    freed = _delete(store, [commits[name].sizes for name in old_commits])
    freed += _delete(store, [runs[name].sizes for name in old_runs])
    # A stopped run resumes from its packs. Of its own files only the mark matters, for its time.
    freed += _delete(store, [_unmarked(runs[name]) for name in stopped])

    busy = is_busy()
    old_packs = set() if busy else packs.keys() - used_packs
    if resumable:
        old_packs -= uncommitted
    freed += _delete(store, [packs[name].sizes for name in old_packs])

    erased = 0
    if kept and not busy and not resumable:
        unused = frozen.keys() - set(store.identity.frozen.values())
        freed += _delete(store, [frozen[name].sizes for name in unused])
        # A commit that the listing missed has only just been made.
        recent = kept[0].name not in commits or commits[kept[0].name].recent
        shown = kept if recent else kept[:1]
        for pack, rows in _unused_thumbnails(store, used_packs, shown).items():
            if not is_busy():
                store.packs.erase_thumbnails(pack, rows)
                erased += len(rows)
    return Pruned(len(old_commits), len(old_runs), len(old_packs), freed, busy, resumable, erased)


def _classify_runs(
    runs: dict[str, _Item], kept: list[Commit], extracted_lately: bool
) -> tuple[set[str], set[str], set[str]]:
    """Of the runs that no kept commit uses, those that may be at work, stopped lately, or old."""
    used = {group.url.split("/")[-2] for commit in kept for group in commit.groups()}
    running, stopped, old_runs = set(), set(), set()
    for name in runs.keys() - used:
        run = runs[name]
        if not run.marks(ENDED, STOPPED, REFUSED) and (run.recent or extracted_lately):
            running.add(name)
        elif run.marks(STOPPED, REFUSED) and run.recent:
            stopped.add(name)
        else:
            old_runs.add(name)
    return running, stopped, old_runs


def _list_items(folder: str, cutoff: datetime) -> dict[str, _Item]:
    """The files in one of the store's folders, grouped by the name of what they belong to."""
    fs, root = resolve(folder)
    items: dict[str, _Item] = defaultdict(_Item)
    found: Any = fs.find(root, detail=True)
    for path, info in found.items():
        if name := path.removeprefix(f"{root}/").split("/")[0].split(".")[0]:
            items[name].sizes[path] = info["size"]
            items[name].recent = items[name].recent or _modified(info) > cutoff
    return dict(items)


def _modified(info: dict[str, Any]) -> datetime:
    """File systems name and write this time in different ways."""
    when = next(
        info[key] for key in ("mtime", "LastModified", "updated", "last_modified") if key in info
    )
    if isinstance(when, int | float):
        return datetime.fromtimestamp(when, UTC)
    return pd.to_datetime(when, utc=True)


def _packs_of(store: Store, commits: list[str]) -> set[str]:
    """The packs that some commits use, leaving out any commit that cannot be read."""
    packs: set[str] = set()
    for name in commits:
        with suppress(DamagedStoreError):
            packs.update(store.read_commit(name).packs)
    return packs


def _unmarked(run: _Item) -> dict[str, int]:
    marks = run.marks(STOPPED, REFUSED)
    return {path: size for path, size in run.sizes.items() if path not in marks}


def _delete(store: Store, items: list[dict[str, int]]) -> int:
    """Delete the files of some items, and return their size."""
    fs, root = resolve(store.url)
    sizes = {path: size for item in items for path, size in item.items()}
    # Records go first and marks last, so that a prune which is killed leaves nothing half alive.
    beside = {path for path in sizes if path.removeprefix(f"{root}/").count("/") == 1}
    records = {path for path in beside if path.endswith(".json")}
    for paths in (records, sizes.keys() - beside, beside - records):
        delete(fs, sorted(paths))
    if is_local(fs):
        tops = {Path(root, *Path(path).relative_to(root).parts[:2]) for path in sizes}
        for top in tops:
            for folder, _, _ in os.walk(top, topdown=False):
                with suppress(OSError):  # It is not empty, because a run still writes there.
                    Path(folder).rmdir()
    return sum(sizes.values())


def _unused_thumbnails(
    store: Store, packs: set[str], commits: list[Commit]
) -> dict[str, np.ndarray]:
    """For each of `packs` that has any, the rows with a thumbnail of an image that no commit has.

    An image is known by its content, because it may lie in an older pack as well as in a newer one.
    One that its owner has dropped keeps its thumbnail, since the decision can be undone.
    """
    if not store.identity.family.reads_images:
        return {}
    keys = [commit.keys() for commit in commits]
    keys += [digest_keys(Applied.of(commit).read("digest")) for commit in commits]
    shown = pd.Index(np.unique(np.concatenate(keys)))
    unused = {}
    for pack, digests in store.packs.digests(sorted(packs.intersection(store.packs.names()))):
        absent = shown.get_indexer(pd.Index(digest_keys(digests))) < 0
        unused[pack] = np.flatnonzero(absent & digests.any(axis=1))
    return {pack: rows for pack, rows in unused.items() if len(rows)}
