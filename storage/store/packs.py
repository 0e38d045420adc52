"""Packs: what one extraction job produced, known by content alone and free of labels."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import DamagedStoreError
from ...methods.keys import DIGEST_BYTES
from ...vision.quality import FACTS, thumbnail_facts
from .arrays import Group
from .records import (
    REPAIR,
    list_names,
    live_records,
    make_durable,
    mark_damaged,
    new_id,
    read_records,
    write_record,
)
from .schema import PACK_FIELDS

# Small chunks, because a split takes a few rows from each of many packs.
_CHUNK_BYTES = 1 << 19


@dataclass(frozen=True)
class Packs:
    """The `packs/` folder of a store. A pack is a Zarr group, with a record that makes it count.

    Attributes
    ----------
    url : str
        The folder.
    model : str
        The key of the store's identity, with which each pack is tagged.
    """

    url: str
    model: str

    def write(
        self,
        digests: Sequence[bytes],
        features: np.ndarray,
        thumbnails: Sequence[bytes],
        made_by: dict[str, str],
        facts: Sequence[Sequence[float]] = (),
    ) -> str:
        """Store a new pack durably.

        Parameters
        ----------
        digests : sequence of bytes
            The digest of each image's content.
        features : ndarray of shape (n_images, n_features)
            Each image's features.
        thumbnails : sequence of bytes
            A JPEG of each image, or none at all if the source has only features.
        made_by : dict of str to str
            The engine and the libraries' versions, for the record.
        facts : sequence of sequences of float
            The `FACTS` of each image, or none at all if the source has only features.

        Returns
        -------
        str
            The pack's name.
        """
        name = new_id()
        pack = self._group(name).make()
        chunk_rows = max(_CHUNK_BYTES // features[0].nbytes, 1)
        pack.put("features", features, ("image", "feature"), chunk_rows)
        if jpegs := b"".join(thumbnails):
            pack.put("thumbnails", np.frombuffer(jpegs, np.uint8), ("byte",), _CHUNK_BYTES)
            pack.put("thumbnail_ends", np.cumsum([len(t) for t in thumbnails]), ("image",))
        if facts:
            pack.put("facts", np.array(facts, np.float64), ("image", "fact"))
        make_durable(self.url, [pack.url])
        record = {"model": self.model, "digests": b"".join(digests).hex(), "made_by": made_by}
        self._write_record(name, record | {"files": pack.files()})
        return name

    def names(self) -> list[str]:
        """Return the sorted names of the packs that are finished and have not been withdrawn."""
        return live_records(list_names(self.url))

    def digests(self, names: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each pack's name and the digests of its rows, shape (rows, 16)."""
        for name, record in zip(names, self._records(names), strict=True):
            # Two first runs with different models may race to claim an empty folder.
            if record["model"] == self.model:
                flat = np.frombuffer(bytes.fromhex(record["digests"]), np.uint8)
                yield name, flat.reshape(-1, DIGEST_BYTES)

    def unmeasured(self, names: Sequence[str]) -> frozenset[str]:
        """Return those of some packs that have no `facts`, as none of format 1 has."""
        records = zip(names, self._records(names), strict=True)
        return frozenset(name for name, record in records if "facts" not in record["files"])

    def facts(self, packs: np.ndarray, rows: np.ndarray, unmeasured: Collection[str]) -> np.ndarray:
        """Read some images' sizes and measures of quality.

        Parameters
        ----------
        packs, rows : ndarray of shape (n_images,)
            The name of each image's pack, and its row there.
        unmeasured : collection of str
            The packs that have no facts. Their thumbnails are measured in place of the images.

        Returns
        -------
        ndarray of shape (n_images, n_facts)
            The `FACTS` of each image, in the order given.
        """
        facts = np.empty((len(rows), len(FACTS)))
        for pack, places in self._by_pack(packs):
            if packs[places[0]] in unmeasured:
                jpegs = self.thumbnails(packs[places], rows[places])
                facts[places] = [thumbnail_facts(jpeg) for jpeg in jpegs]
            else:
                facts[places] = pack.read("facts", rows[places])
        return facts

    def features(self, packs: np.ndarray, rows: np.ndarray, width: int) -> np.ndarray:
        """Read some images' features.

        Parameters
        ----------
        packs, rows : ndarray of shape (n_images,)
            The name of each image's pack, and its row there.
        width : int
            The number of features of an image.

        Returns
        -------
        ndarray of shape (n_images, width)
            In the order given.
        """
        features = np.empty((len(rows), width), np.float32)
        for pack, places in self._by_pack(packs):
            features[places] = pack.read("features", rows[places])
        return features

    def thumbnails(self, packs: np.ndarray, rows: np.ndarray) -> list[bytes]:
        """Read a JPEG for each image, given as in `features`. An erased one is empty."""
        thumbnails = [b""] * len(rows)
        for pack, places in self._by_pack(packs):
            edges = np.append(0, pack.read("thumbnail_ends"))
            starts, stops = edges[rows[places]], edges[rows[places] + 1]
            first = starts.min()
            jpegs = pack.read("thumbnails", slice(first, stops.max()))
            for place, start, stop in zip(places, starts - first, stops - first, strict=True):
                if jpegs[start:stop].any():
                    thumbnails[place] = jpegs[start:stop].tobytes()
        return thumbnails

    def erase_thumbnails(self, name: str, rows: np.ndarray) -> None:
        """Blank some rows' thumbnails, and their digests, so that no run reuses those rows."""
        (record,) = self._records([name])
        pack = self._group(name)
        edges = np.append(0, pack.read("thumbnail_ends"))
        pack.erase("thumbnails", map(slice, edges[rows], edges[rows + 1]))
        digests = np.frombuffer(bytearray.fromhex(record["digests"]), np.uint8)
        digests.reshape(-1, DIGEST_BYTES)[rows] = 0
        self._write_record(name, record | {"digests": digests.tobytes().hex()})

    def check(self, name: str) -> None:
        """Read all of a pack, and raise DamagedStoreError unless it is whole."""
        (record,) = self._records([name])
        pack = self._group(name)
        for array in record["files"]:
            pack.check(array)

    def files(self, names: Sequence[str]) -> dict[str, int]:
        """How many files each array of these packs should have, by its name under `packs/`."""
        return {
            f"{name}/{array}": count
            for name, record in zip(names, self._records(names), strict=True)
            for array, count in record["files"].items()
        }

    def withdraw(self, name: str, reason: str) -> None:
        """Mark a pack as damaged, so that its images are extracted again."""
        mark_damaged(self.url, name, reason)

    def _records(self, names: Sequence[str]) -> Iterator[dict[str, Any]]:
        for record in read_records(self.url, [f"{name}.json" for name in names]):
            yield {field: record[field] for field in PACK_FIELDS}

    def _write_record(self, name: str, values: dict[str, Any]) -> None:
        write_record(f"{self.url}/{name}.json", {field: values[field] for field in PACK_FIELDS})

    def _group(self, name: str) -> Group:
        if not name.isalnum():
            raise DamagedStoreError(f"{name!r} is not the name of a pack in {self.url}: {REPAIR}")
        return Group(f"{self.url}/{name}")

    def _by_pack(self, packs: np.ndarray) -> Iterator[tuple[Group, np.ndarray]]:
        """Yield each pack that is named in `packs`, with the places where it is named."""
        names, codes = np.unique(packs, return_inverse=True)
        for code, name in enumerate(names):
            yield self._group(str(name)), np.flatnonzero(codes == code)
