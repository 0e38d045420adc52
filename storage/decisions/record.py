"""The store's append-only record of decisions.

Each batch of decisions is one small file with a name of its own, so any number of reviewers and
runs can work at once. No file here is ever changed or deleted.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ...errors import DamagedStoreError
from ..store.records import (
    list_names,
    live_records,
    make_durable,
    mark_damaged,
    new_id,
    read_records,
    write_record,
)

KEEP, DROP, RELABEL, UNDO = DECISIONS = ("keep", "drop", "relabel", "undo")
#: What a run records when the source itself has given a whole class another name.
RENAMED = "renamed"
#: What a run records when the source has carried out the decisions about a class itself.
ADOPTED = "adopted"


class File(NamedTuple):
    """An image's place and label, as its source has them.

    Attributes
    ----------
    split, path, label : str
    """

    split: str
    path: str
    label: str


class ImageDecision(NamedTuple):
    """One decision about one image.

    Attributes
    ----------
    digest : str
        The digest of the image's content, in hexadecimal.
    file : int
        Which of the files with that content is meant, as a place in `Batch.files`.
    decision : str
        One of `DECISIONS`.
    label : str
        The new label of a "relabel".
    kind : str
        The kind of finding that a "keep" or an "undo" is about. It is empty for all kinds.
    joins : bool
        Whether a "relabel" also moves the image into `train`, where it founds a class.
    """

    digest: str
    file: int
    decision: str
    label: str = ""
    kind: str = ""
    joins: bool = False


class ClassDecision(NamedTuple):
    """One decision about a whole class.

    Attributes
    ----------
    name : str
        The class.
    decision : str
        One of `DECISIONS`, `RENAMED` or `ADOPTED`.
    label : str
        The class's new name. For a "keep" of two overlapping classes, it is the other class.
    kind : str
        The kind of finding that a "keep" is about. It is empty for all kinds.
    merges : bool
        Whether the new name was that of another class at the time.
    """

    name: str
    decision: str
    label: str = ""
    kind: str = ""
    merges: bool = False


@dataclass(frozen=True)
class Batch:
    """Decisions that were made together, and are recorded whole or not at all.

    Attributes
    ----------
    classes : sequence of ClassDecision
        They take effect first.
    images : sequence of ImageDecision
    files : dict of str to sequence of File
        For each digest in `images`, all the files that had that content at the time.
    reverts : str
        The name of an earlier batch that this one takes back, if any.
    name : str
        The stem of its record. Names sort in the order of the decisions.
    time : str
        When it was recorded, in ISO 8601.
    """

    classes: Sequence[ClassDecision] = ()
    images: Sequence[ImageDecision] = ()
    files: Mapping[str, Sequence[File]] = field(default_factory=dict)
    reverts: str = ""
    name: str = ""
    time: str = ""

    def to_record(self) -> dict[str, Any]:
        """Return the record to store."""
        return {
            "time": self.time,
            "reverts": self.reverts,
            "classes": [decision._asdict() for decision in self.classes],
            "images": [decision._asdict() for decision in self.images],
            "files": self.files,
        }

    @classmethod
    def from_record(cls, name: str, record: dict[str, Any]) -> "Batch":
        """Return the batch that a stored record called `name` holds."""
        classes = [ClassDecision(**decision) for decision in record["classes"]]
        images = [ImageDecision(**decision) for decision in record["images"]]
        files = {key: [File(*file) for file in each] for key, each in record["files"].items()}
        return cls(classes, images, files, record["reverts"], name, record["time"])


class Record:
    """The batches of one store, as far as they have been read.

    Parameters
    ----------
    store : str
        The store's absolute path or URL.

    Attributes
    ----------
    batches : list of Batch
        The oldest comes first. It is empty until `read_new` is called.
    """

    def __init__(self, store: str) -> None:
        self._store, self._folder = store, f"{store}/decisions"
        self.batches: list[Batch] = []

    def read_new(self) -> list[Batch]:
        """Read the batches that have been recorded since the last call, and return them in order.

        Raises
        ------
        DamagedStoreError
            If one of them cannot be read.
        """
        known = {batch.name for batch in self.batches}
        new = self._read([name for name in self._names() if name not in known])
        if new:
            self.batches = sorted([*self.batches, *new], key=lambda batch: batch.name)
        return new

    def append(self, batch: Batch) -> str:
        """Record a batch durably, after all that have been read, and return its name.

        Raises
        ------
        TypicaError
            If the store cannot be written to.
        """
        # Another reviewer's clock may be ahead of this one.
        last = int(self.batches[-1].name.partition("-")[0]) if self.batches else 0
        name = f"{max(time.time_ns(), last + 1):020}-{new_id()}"
        batch = replace(batch, time=datetime.now(UTC).isoformat(timespec="seconds"))
        write_record(url := f"{self._folder}/{name}.json", batch.to_record())
        if not self.batches:  # The folder itself is new.
            make_durable(self._store, [url])
        return name

    def withdraw_damaged(self) -> list[str]:
        """Mark the batches that cannot be read, which stay on the disk, and return their URLs."""
        damaged = []
        for name in self._names():
            try:
                self._read([name])
            except DamagedStoreError as error:
                mark_damaged(self._folder, name, str(error))
                damaged.append(f"{self._folder}/{name}.json")
        return damaged

    def _names(self) -> list[str]:
        return live_records(list_names(self._folder))

    def _read(self, names: list[str]) -> list[Batch]:
        batches: list[Batch] = []
        try:
            for record in read_records(self._folder, [f"{name}.json" for name in names]):
                batches.append(Batch.from_record(names[len(batches)], record))
        except (DamagedStoreError, KeyError, TypeError) as error:
            raise DamagedStoreError(
                f"The decisions in {self._folder}/{names[len(batches)]}.json are damaged: restore "
                "the file from a copy, or repeat `typica run` with --verify to go on without them."
            ) from error
        return batches
