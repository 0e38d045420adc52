"""The checks of whether a commit is whole, and a store's size. Nothing here writes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...errors import DamagedStoreError
from ..urls import resolve
from .arrays import Group
from .commits import Commit
from .records import REPAIR, find_files
from .schema import COLUMNS

if TYPE_CHECKING:
    from .root import Store


def find_damage(store: "Store", commit: Commit, read_all: bool = False) -> Iterator[str]:
    """Look for what a commit has lost.

    Parameters
    ----------
    store : Store
        The store that holds the commit.
    commit : Commit
        The commit, or a draft whose `files` have been counted.
    read_all : bool
        Whether to read every chunk and test its checksum. Otherwise one listing finds the files
        that are missing or empty.

    Yields
    ------
    str
        A sentence for each array or record that is not whole.
    """
    root, live = Group(store.url), set(store.packs.names())
    needed: dict[str, int] = {}
    for pack in sorted(set(commit.packs) - live):
        yield f"Pack {pack} of {store.url} is gone: {REPAIR}"
    try:
        packs = store.packs.files([pack for pack in commit.packs if pack in live])
        needed |= {f"packs/{array}": count for array, count in packs.items()}
        if read_all:
            for role in store.identity.frozen:
                store.frozen(role)
    except DamagedStoreError as error:
        yield str(error)
    for url in map(store.frozen_url, store.identity.frozen):
        fs, path = resolve(url)
        if not (fs.exists(path) and fs.size(path)):
            yield f"{url} is missing or empty: restore it from a copy."
    for name in _contents(commit):
        try:
            needed[name] = root.files_needed(name)
        except DamagedStoreError as error:
            yield str(error)
    found = root.files()
    for array, count in needed.items():
        # A group has one file, and no chunks to read.
        if count > 1 and (read_all or found[array] < count):
            try:
                root.check(array)
            except DamagedStoreError as error:
                yield str(error)


def _contents(commit: Commit) -> list[str]:
    """The groups and arrays under `runs/` that a commit must have, by their names in the store."""
    # The schema names the columns too, because `files` may have been counted after one was lost.
    columns = [
        f"{commit.relative(split.group)}/{column}"
        for split in commit.splits.values()
        for column in COLUMNS
        if column not in split.absent
    ]
    return list(dict.fromkeys([*map(commit.relative, commit.groups()), *commit.files, *columns]))


def require_whole(store: "Store", commit: Commit) -> None:
    """Raise DamagedStoreError for the first file of `commit` that is missing or empty."""
    if problem := next(find_damage(store, commit), None):
        raise DamagedStoreError(problem)


def stored_bytes(store: "Store") -> int:
    """Return the size of all the store's files."""
    # `fs.du` would send an object store one more request for each file.
    return sum(info["size"] for info in find_files(store.url).values())
