"""Whether a store's latest commit is whole. Changes nothing."""

from ..errors import DamagedStoreError
from .arrays import Group
from .commits import Commit
from .records import REPAIR
from .store import Store
from .urls import resolve


def find_damage(store: Store, read_all: bool) -> tuple[Commit | None, list[str]]:
    """Return the latest commit and its problems. One listing finds all the missing files."""
    try:
        commit = next(store.history(), None)
    except DamagedStoreError as error:
        return None, [str(error)]
    if commit is None:
        return None, []
    live = set(store.packs.names())
    problems = [f"Pack {pack} is gone: {REPAIR}" for pack in commit.packs if pack not in live]
    expected = dict(commit.files)
    try:
        packs = store.packs.files([pack for pack in commit.packs if pack in live])
        expected |= {f"packs/{array}": count for array, count in packs.items()}
        for role in store.identity.frozen:
            store.frozen(role)
    except DamagedStoreError as error:
        problems.append(str(error))
    root = Group(store.url)
    found = root.files()
    for array, count in expected.items():
        # A group has one file, and no chunks to read.
        if found[array] < count or (read_all and count > 1):
            try:
                root.check(array)
            except DamagedStoreError as error:
                problems.append(str(error))
    return commit, problems


def stored_bytes(store: Store) -> int:
    fs, path = resolve(store.url)
    return sum(info["size"] for info in dict(fs.find(path, detail=True)).values())  # pyright: ignore
