"""The store: one model's packs, the runs made from them, and the commits that name those."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from ..errors import DamagedStoreError, TypicaError
from ..vision.identity import PRECOMPUTED, Identity
from .arrays import Group
from .commits import Commit, Split
from .packs import Packs
from .records import (
    PARTIAL,
    REPAIR,
    list_names,
    live_records,
    mark_damaged,
    new_id,
    read_bytes,
    read_records,
    write_bytes,
    write_record,
)
from .urls import absolute, is_local, resolve

FORMAT = 1
ENDED = ".ended"

# Left in an otherwise empty folder by a file manager, a file system or a first run that was killed.
_HARMLESS = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found", ".gitkeep"}
_FROZEN = "typica-frozen"


@dataclass(frozen=True)
class Store:
    url: str
    identity: Identity

    @classmethod
    def find(cls, url: str) -> "Store | None":
        """Open the store at `url`, or return None if the place is free for a new one."""
        url = absolute(url)
        fs, path = resolve(url)
        names = {name for name in list_names(url) if not name.endswith(PARTIAL)}
        if not names - _HARMLESS - {_FROZEN} and not fs.isfile(path):
            return None
        try:
            root = json.loads(read_bytes(f"{url}/zarr.json"))["attributes"]["typica"]
            version = int(root["format"])
        except (TypicaError, ValueError, KeyError, TypeError) as error:
            raise TypicaError(
                f"{url} holds something other than a typica store: name a store, "
                "or a new or empty folder to make one in."
            ) from error
        if version > FORMAT:
            raise TypicaError(
                f"{url} has format {version}, and this typica reads up to {FORMAT}: upgrade typica."
            )
        return cls(url, Identity(**root["model"]))

    @classmethod
    def open(cls, url: str) -> "Store":
        if store := cls.find(url):
            return store
        raise TypicaError(f"There is no store at {url}: make one with `typica run`.")

    @classmethod
    def claim(cls, url: str, identity: Identity, frozen: Mapping[str, bytes]) -> "Store":
        """Open the store for `identity`, making it if need be. `frozen` maps digests to files."""
        url = absolute(url)
        if not cls.find(url):
            for digest, data in frozen.items():
                write_bytes(f"{url}/{_FROZEN}/{digest}", data)
            attributes = {"typica": {"format": FORMAT, "model": asdict(identity)}}
            root = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
            write_bytes(f"{url}/zarr.json", json.dumps(root, indent=1).encode())
        store = cls.open(url)
        store.require(identity)
        return store

    def require(self, identity: Identity) -> None:
        if identity.key != self.identity.key:
            raise TypicaError(
                f"{self.url} belongs to {self.identity}, not {identity}: "
                "leave out the model's options to keep its own, or name another --store."
            )

    @property
    def packs(self) -> Packs:
        return Packs(f"{self.url}/packs", self.identity.key)

    def frozen(self, role: str) -> bytes:
        """The weights or the int8 calibration that the store was made with."""
        digest = self.identity.frozen[role]
        data = read_bytes(f"{self.url}/{_FROZEN}/{digest}")
        if hashlib.sha256(data).hexdigest() != digest:
            raise DamagedStoreError(
                f"{self.url}/{_FROZEN}/{digest} fails its checksum: restore it from a copy."
            )
        return data

    def new_run(self) -> Group:
        """A place for a run's arrays. Its presence tells `prune` that a run may be in progress."""
        return Group(f"{self.url}/runs/{new_id()}").make()

    @contextmanager
    def running(self) -> Iterator[Group]:
        """A new run, marked as ended however the block is left."""
        run = self.new_run()
        try:
            yield run
        finally:
            with suppress(TypicaError):  # The disk may be full, and that error comes first.
                write_bytes(f"{run.url}{ENDED}", b"")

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
        """Newest first."""
        return live_records(f"{self.url}/commits")[::-1]

    def read_commit(self, name: str) -> Commit:
        (record,) = read_records(f"{self.url}/commits", [f"{name}.json"])
        try:
            return Commit.from_record(self.url, record)
        except (ValueError, KeyError, TypeError) as error:
            raise DamagedStoreError(f"Commit {name} of {self.url} is damaged: {REPAIR}") from error

    def history(self) -> Iterator[Commit]:
        """The commits, newest first."""
        return map(self.read_commit, self.commit_names())

    def latest(self) -> Commit:
        if commit := next(self.history(), None):
            return commit
        raise TypicaError(f"No run has finished in {self.url} yet: finish one with `typica run`.")

    def commit(self, commit: Commit, *, after: Commit | None = None) -> Commit:
        """Publish a commit. With `after`, refuse if that one is no longer the latest."""
        Store.open(self.url).require(self.identity)
        if after and self.latest().id != after.id:
            raise TypicaError(f"Another run changed {self.url} meanwhile: repeat the command.")
        if lost := set(commit.packs) - set(self.packs.names()):
            raise DamagedStoreError(f"Pack {min(lost)} of {self.url} is gone: {REPAIR}")
        taken = [name.split("-")[0] for name in list_names(f"{self.url}/commits")]
        number = max((int(n) for n in taken if n.isdigit()), default=0) + 1
        time = datetime.now(UTC).isoformat(timespec="seconds")
        files = {
            f"{group.url.removeprefix(f'{self.url}/')}/{array}": count
            for group in commit.groups()
            for array, count in group.files().items()
        }
        commit = replace(commit, number=number, id=new_id(), time=time, files=files)
        write_record(f"{self.url}/commits/{number:08}-{commit.id}.json", commit.to_record())
        for run in {group.url.rpartition("/")[0] for group in commit.groups()}:
            write_bytes(f"{run}{ENDED}", b"")
        return commit

    def thumbnails(self, split: Split, rows: np.ndarray) -> list[bytes]:
        """A small JPEG for each row; empty where the source had features and no images."""
        rows = np.asarray(rows, np.int64)
        if self.identity.library == PRECOMPUTED:
            return [b""] * len(rows)
        return self.packs.thumbnails(split.read("pack", rows), split.read("row", rows))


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
