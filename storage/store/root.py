"""The store: one model's packs, the runs made from them, and the commits that name those."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

import numpy as np

from ...errors import DamagedStoreError, RefusedError, SupersededError, TypicaError
from ...vision.models.identity import Identity
from ..files import PARTIAL
from ..urls import absolute, is_local, require_store_support, resolve
from . import upgrade
from .arrays import Group
from .commits import Commit, Split
from .health import require_whole
from .packs import Packs
from .records import (
    REPAIR,
    list_names,
    live_records,
    make_durable,
    mark_damaged,
    new_id,
    read_bytes,
    read_records,
    write_bytes,
    write_record,
)
from .schema import FORMAT, MODEL_FIELDS, ROOT_FIELDS

#: The marks beside a run's folder: it finished, it was cut short, or a guard refused it.
ENDED, STOPPED, REFUSED = ".ended", ".stopped", ".refused"
#: The folder of the model's files that no hub has.
FROZEN = "typica-frozen"

Result = TypeVar("Result")
_ATTEMPTS = 20

# Left in an otherwise empty folder by a file manager, a file system or a first run that was killed.
_HARMLESS = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found", ".gitkeep"}


@dataclass(frozen=True)
class Store:
    """A picklable handle on a store. `open`, `find` and `claim` make one.

    Attributes
    ----------
    url : str
        The store's absolute path or URL.
    identity : Identity
        The one model that it belongs to.
    """

    url: str
    identity: Identity

    @classmethod
    def find(cls, url: str) -> "Store | None":
        """Open the store at `url`, or return None if the place is free for a new one.

        Raises
        ------
        TypicaError
            If the place holds something else, or a store of a newer format.
        """
        require_store_support(url)
        url = absolute(url)
        fs, path = resolve(url)
        names = {name for name in list_names(url) if not name.endswith(PARTIAL)}
        if not names - _HARMLESS - {FROZEN} and not fs.isfile(path):
            return None
        try:
            root = json.loads(read_bytes(f"{url}/zarr.json"))["attributes"]["typica"]
        except (TypicaError, ValueError, KeyError, TypeError) as error:
            raise _not_a_store(url) from error
        try:
            model = upgrade.root_record(root, url)["model"]
            return cls(url, Identity(**{name: model[name] for name in MODEL_FIELDS}))
        except (ValueError, KeyError, TypeError) as error:
            raise _not_a_store(url) from error

    @classmethod
    def open(cls, url: str) -> "Store":
        """Open the store at `url`, and raise a TypicaError if there is none."""
        if store := cls.find(url):
            return store
        raise TypicaError(f"There is no store at {url}: make one with `typica run`.")

    @classmethod
    def claim(cls, url: str, identity: Identity, frozen: Mapping[str, bytes]) -> "Store":
        """Open the store for a model, and make it first if the place is free.

        Parameters
        ----------
        url : str
            The store's path or URL.
        identity : Identity
            The model.
        frozen : dict of str to bytes
            The files that `identity.frozen` names, by their digests.

        Raises
        ------
        TypicaError
            If the store belongs to another model.
        """
        url = absolute(url)
        found = cls.find(url)
        if not found or (found.identity.key != identity.key and found.only_refused()):
            for digest, data in frozen.items():
                write_bytes(f"{url}/{FROZEN}/{digest}", data)
            write_bytes(f"{url}/zarr.json", _root_metadata(identity), exclusive=not found)
            make_durable(url, [])
        store = cls.open(url)
        store.require(identity)
        return store

    def only_refused(self) -> bool:
        """Whether a guard has refused every run so far. Such a store is free for another model."""
        if list_names(f"{self.url}/commits"):
            return False
        names = set(list_names(f"{self.url}/runs"))
        if not names:  # `prune` has removed them, and what they extracted if it was old enough.
            return not self.packs.names()
        return all(f"{name.split('.')[0]}{REFUSED}" in names for name in names)

    def require(self, identity: Identity) -> None:
        """Raise a TypicaError unless the store belongs to the model `identity`."""
        if identity.key != self.identity.key:
            raise TypicaError(
                f"{self.url} belongs to {self.identity}, not {identity}: "
                "leave out the model's options to keep its own, or name another --store."
            )

    @property
    def packs(self) -> Packs:
        """The store's packs of features and thumbnails."""
        return Packs(f"{self.url}/packs", self.identity.key)

    def unmeasured_packs(self, names: Sequence[str]) -> frozenset[str]:
        """Those of some live packs whose images a run must read again, to measure them."""
        return self.packs.unmeasured(names) if self.identity.family.reads_images else frozenset()

    def frozen_url(self, role: str) -> str:
        """Where the store keeps its "weights" or its "int8" calibration."""
        return f"{self.url}/{FROZEN}/{self.identity.frozen[role]}"

    def frozen(self, role: str) -> bytes:
        """The weights or the int8 calibration that the store was made with."""
        url = self.frozen_url(role)
        try:
            data = read_bytes(url)
        except TypicaError as error:
            raise DamagedStoreError(f"{url} cannot be read: restore it from a copy.") from error
        if hashlib.sha256(data).hexdigest() != self.identity.frozen[role]:
            raise DamagedStoreError(f"{url} fails its checksum: restore it from a copy.")
        return data

    def new_run(self) -> Group:
        """A place for a run's arrays. Its presence tells `prune` that a run may be in progress."""
        return Group(f"{self.url}/runs/{new_id()}").make()

    @contextmanager
    def running(self) -> Iterator[Group]:
        """A new run, with a mark of how it ended, by which `prune` knows what it may still need."""
        run, mark = self.new_run(), STOPPED
        try:
            yield run
            mark = ENDED
        except RefusedError:
            mark = REFUSED
            raise
        finally:
            with suppress(TypicaError):  # The disk may be full, and that error comes first.
                write_bytes(f"{run.url}{mark}", b"")

    @contextmanager
    def building_on(self, base: Commit | None) -> Iterator[None]:
        """Work that reads `base`. Once newer commits exist, `prune` may delete its arrays."""
        try:
            yield
        except DamagedStoreError:
            self.require_latest(base)
            raise

    def withdraw_damaged_commits(self) -> list[str]:
        """Mark the commits whose records cannot be read, and name them."""
        damaged = []
        for name in self.commit_names():
            try:
                self.read_commit(name)
            except DamagedStoreError as error:
                mark_damaged(f"{self.url}/commits", name, str(error))
                damaged.append(f"commit {name} could not be read")
        return damaged

    def commit_names(self) -> list[str]:
        """Return the names of the commits that have not been withdrawn, the newest first."""
        return live_records(list_names(f"{self.url}/commits"))[::-1]

    def read_commit(self, name: str) -> Commit:
        """Read the commit called `name`, or raise DamagedStoreError."""
        (record,) = read_records(f"{self.url}/commits", [f"{name}.json"])
        try:
            return Commit.from_record(self.url, record)
        except (ValueError, KeyError, TypeError) as error:
            raise DamagedStoreError(f"Commit {name} of {self.url} is damaged: {REPAIR}") from error

    def history(self) -> Iterator[Commit]:
        """The commits, newest first."""
        return map(self.read_commit, self.commit_names())

    def newest(self, skip_damaged: bool = False) -> Commit | None:
        """The latest commit, if there is one; with `skip_damaged`, the latest that can be read."""
        for name in self.commit_names():
            try:
                return self.read_commit(name)
            except DamagedStoreError:
                if not skip_damaged:
                    raise
        return None

    def latest(self) -> Commit:
        """Return the latest commit, and raise a TypicaError if no run has finished yet."""
        if commit := self.newest():
            return commit
        raise TypicaError(f"No run has finished in {self.url} yet: finish one with `typica run`.")

    def require_latest(self, base: Commit | None) -> int:
        """Raise SupersededError unless `base` is the latest commit, or there is none and no base.

        Returns
        -------
        int
            The number of the next commit, which comes after those of withdrawn commits too.
        """
        names = list_names(f"{self.url}/commits")
        latest = max(live_records(names), default=None)
        if latest != (base.name if base else None):
            raise self._superseded()
        taken = [name.split("-")[0] for name in names if not name.endswith(PARTIAL)]
        return max((int(number) for number in taken if number.isdigit()), default=0) + 1

    def commit(self, draft: Commit, *, after: Commit | None) -> Commit:
        """Publish a draft, once it is whole and on the disk.

        Parameters
        ----------
        draft : Commit
            What a run has produced. It may share groups with `after`.
        after : Commit or None
            The commit that the run built on, or None if the store had none.

        Returns
        -------
        Commit
            The draft with its number, its time and the count of its files.

        Raises
        ------
        SupersededError
            If another writer has committed since `after`.
        DamagedStoreError
            If a file that the draft relies on is missing or empty.
        """
        Store.open(self.url).require(self.identity)
        self.require_latest(after)
        draft = replace(draft, files=_count_files(draft, after))
        require_whole(self, draft)
        inherited = after.groups() if after else []
        make_durable(self.url, [group.url for group in draft.groups() if group not in inherited])
        self._raise_format()
        return self._publish(draft, number=self.require_latest(after))

    def stored_format(self) -> int:
        """Read the store's format, which is an older one until this version first commits."""
        return int(
            json.loads(read_bytes(f"{self.url}/zarr.json"))["attributes"]["typica"]["format"]
        )

    def _raise_format(self) -> None:
        """Make older versions refuse the store, since they would misread what comes next."""
        metadata = json.loads(read_bytes(f"{self.url}/zarr.json"))
        if metadata["attributes"]["typica"]["format"] < FORMAT:
            metadata["attributes"]["typica"]["format"] = FORMAT
            write_bytes(f"{self.url}/zarr.json", json.dumps(metadata, indent=1).encode())

    def _publish(self, draft: Commit, number: int) -> Commit:
        # The name follows from the number alone, so rivals try to create the same file.
        digest = hashlib.sha256(str(number).encode()).hexdigest()
        time = datetime.now(UTC).isoformat(timespec="seconds")
        commit = replace(draft, number=number, id=digest[:16], time=time)
        url = f"{self.url}/commits/{commit.name}.json"
        if not write_record(url, commit.to_record(), exclusive=True):
            raise self._superseded()
        make_durable(self.url, [f"{self.url}/commits"])
        # A writer that was suspended just now may have taken a name that `prune` had freed.
        self.require_latest(commit)
        return commit

    def _superseded(self) -> SupersededError:
        return SupersededError(f"Other runs keep changing {self.url}: repeat the command.")

    def thumbnails(self, split: Split, rows: np.ndarray) -> list[bytes]:
        """A small JPEG for each row; empty where the source had features and no images."""
        rows = np.asarray(rows, np.int64)
        if not self.identity.family.reads_images:
            return [b""] * len(rows)
        return self.packs.thumbnails(split.read("pack", rows), split.read("row", rows))


def _not_a_store(url: str) -> TypicaError:
    return TypicaError(
        f"{url} holds something other than a typica store: name a store, "
        "or a new or empty folder to make one in."
    )


def _root_metadata(identity: Identity) -> bytes:
    """The content of the store's `zarr.json`, which makes the whole store a Zarr group."""
    values = {"format": FORMAT, "model": {name: getattr(identity, name) for name in MODEL_FIELDS}}
    attributes = {"typica": {name: values[name] for name in ROOT_FIELDS}}
    metadata = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    return json.dumps(metadata, indent=1).encode()


def _count_files(draft: Commit, after: Commit | None) -> dict[str, int]:
    """The number of files in each of the draft's arrays, by its name within the store."""
    files = {}
    for group in draft.groups():
        prefix = f"{draft.relative(group)}/"
        if after and group in after.groups():  # Listing it again would hide what it has lost.
            files |= {name: n for name, n in after.files.items() if name.startswith(prefix)}
        else:
            files |= {prefix + name: n for name, n in group.files().items()}
    return files


def until_committed(attempt: Callable[[], Result]) -> Result:
    """Call `attempt`, which builds on a store's latest commit, again if another writer wins."""
    for _ in range(_ATTEMPTS - 1):
        with suppress(SupersededError):
            return attempt()
    return attempt()


def require_writable(url: str) -> None:
    """Refuse a local store that cannot be written, before any work and without touching it."""
    fs, path = resolve(url)
    if is_local(fs):
        nearest = next(p for p in (Path(path), *Path(path).parents) if os.path.lexists(p))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise TypicaError(
                f"Cannot write to {url}, because {nearest} is not a writable folder: "
                "give --store a place that you can write to."
            )
