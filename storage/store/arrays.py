"""Zarr groups and arrays with named dimensions, checksums and no silent gaps."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import zarr
from numpy.typing import ArrayLike, DTypeLike
from zarr.abc.store import ByteRequest
from zarr.abc.store import Store as ZarrStore
from zarr.codecs import Crc32cCodec, ZstdCodec
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from ...errors import DamagedStoreError
from ..urls import delete, is_local, options_for, resolve
from .records import REPAIR, find_files, write_bytes, writing
from .schema import fill_value

#: Which rows to read: a slice, or an array of indices.
Rows = slice | np.ndarray

ALL = slice(None)
CHUNK_BYTES = 8 << 20

# The names of the files that make up an array: its metadata and its chunks.
_KEY = re.compile(r"zarr\.json|c(\.\d+)*")


class _NoGaps(WrapperStore[ZarrStore]):
    """Zarr reads a missing chunk as fill values, and has no option to refuse."""

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        """Return a file's content, or raise FileNotFoundError where Zarr would return None."""
        found = await super().get(key, prototype, byte_range)
        if found is None:
            raise FileNotFoundError(key)
        return found


def _backend(url: str) -> ZarrStore:
    fs, path = resolve(url)
    # LocalStore writes by rename, so a task that runs twice never exposes half a chunk.
    return LocalStore(path) if is_local(fs) else FsspecStore.from_url(url, options_for(url))


@lru_cache(maxsize=4096)
def _open(url: str) -> zarr.Array:
    # Names are unique and metadata never changes, so an open array cannot go stale.
    array = zarr.open_array(_NoGaps(_backend(url)), mode="r+", zarr_format=3)
    return array.with_config({"write_empty_chunks": True})


@contextmanager
def _checked(url: str) -> Iterator[None]:
    """Turn Zarr's errors on reading the array or group at `url` into a DamagedStoreError."""
    try:
        yield
    except FileNotFoundError as error:
        key = str(error) if str(error).startswith("c.") else "zarr.json"
        raise DamagedStoreError(f"{url}/{key} is missing: {REPAIR}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedStoreError(f"{url} is damaged ({error}): {REPAIR}") from error


@dataclass(frozen=True)
class Group:
    """A picklable handle on one Zarr group. Arrays are chunked along their first axis only.

    A method that reads raises DamagedStoreError if a file that it needs is missing or damaged.

    Attributes
    ----------
    url : str
        The group's absolute path or URL. The group need not exist yet.
    """

    url: str

    def child(self, name: str) -> "Group":
        """Return a handle on the group called `name` within this one."""
        return Group(f"{self.url}/{name}")

    def make(self, attrs: Mapping[str, Any] | None = None) -> "Group":
        """Write the group's own metadata, replacing any attributes that it had."""
        with writing(self.url):
            group = zarr.open_group(_backend(self.url), mode="a", zarr_format=3)
            if attrs:
                group.attrs.put(dict(attrs))
        return self

    @property
    def attrs(self) -> dict[str, Any]:
        """The group's attributes, which are read anew each time."""
        with _checked(self.url):
            return dict(zarr.open_group(_backend(self.url), mode="r", zarr_format=3).attrs)

    def has(self, name: str) -> bool:
        """Whether it holds an array or a group called `name`."""
        fs, path = resolve(self.url)
        return fs.exists(f"{path}/{name}/zarr.json")

    def files(self) -> Counter[str]:
        """The number of files in each array at or below this group, by its relative name.

        An empty file, such as a power cut can leave, does not count.
        """
        keys = (key.rpartition("/") for key, info in find_files(self.url).items() if info["size"])
        return Counter(folder for folder, _, name in keys if folder and _KEY.fullmatch(name))

    def files_needed(self, name: str) -> int:
        """The number of files that the metadata of an array, or of a group, calls for."""
        fs, path = resolve(self.url)
        with _checked(f"{self.url}/{name}"):
            metadata = json.loads(fs.cat_file(f"{path}/{name}/zarr.json"))
            if metadata["node_type"] == "group":
                return 1
            chunk = metadata["chunk_grid"]["configuration"]["chunk_shape"]
            return 1 + math.prod(map(math.ceil, np.divide(metadata["shape"], chunk)))

    def create(
        self,
        name: str,
        shape: Sequence[int],
        dtype: DTypeLike,
        dims: Sequence[str],
        chunk_rows: int | None = None,
    ) -> None:
        """Declare an array for tasks to `write`, in place of any that has its name.

        Parameters
        ----------
        name : str
            The array's name within the group.
        shape : sequence of int
            Its shape, which is empty for a single value.
        dtype : data-type
            Its type. Every kind of text is stored with a variable length.
        dims : sequence of str
            A name for each dimension.
        chunk_rows : int, optional
            The rows in a chunk. By default a chunk holds about `CHUNK_BYTES`.
        """
        dtype = np.dtype(dtype)
        text = dtype.kind in "UTO"
        rest = [max(size, 1) for size in shape[1:]]
        if chunk_rows is None:
            chunk_rows = CHUNK_BYTES // (int(np.prod(rest)) * (64 if text else dtype.itemsize))
        # Features and JPEGs barely compress, and trying would cost more than reading.
        compressors = [ZstdCodec(level=1), Crc32cCodec()] if text else [Crc32cCodec()]
        chunks = (max(min(chunk_rows, shape[0]), 1), *rest) if shape else ()
        with writing(self.url):
            if self.has(name):  # Zarr's own `overwrite` takes brackets in the path for a pattern.
                fs, path = resolve(f"{self.url}/{name}")
                delete(fs, list(fs.find(path)))
            zarr.create_array(
                _backend(f"{self.url}/{name}"),
                shape=tuple(shape),
                dtype=str if text else dtype,
                chunks=chunks,
                dimension_names=tuple(dims),
                fill_value=fill_value(dtype),
                compressors=compressors,
                chunk_key_encoding={"name": "default", "separator": "."},
            )

    def write(self, name: str, start: int, values: ArrayLike) -> None:
        """Fill whole chunks from row `start`. Tasks that shared a chunk would lose rows."""
        array, values = self._array(name), np.asarray(values)
        rows: Any = ...
        if array.ndim:
            rows, size = slice(start, start + len(values)), array.chunks[0]
            if start % size or (rows.stop % size and rows.stop != array.shape[0]):
                raise ValueError(f"Rows {start}:{rows.stop} of {name} are not whole chunks.")
        with writing(self.url):
            array[rows] = values

    def put(
        self, name: str, values: ArrayLike, dims: Sequence[str], chunk_rows: int | None = None
    ) -> None:
        """Create an array and write all its `values`. The other parameters are as in `create`."""
        values = np.asarray(values)
        self.create(name, values.shape, values.dtype, dims, chunk_rows)
        _open.cache_clear()  # A stage that is run again may put the same name with another shape.
        self.write(name, 0, values)

    def erase(self, name: str, ranges: Iterable[slice]) -> None:
        """Set some rows to zero. Each chunk is replaced whole and durably, so the rest is safe."""
        array, values, changed = self._array(name), self.read(name), set()
        size = array.chunks[0]
        for rows in ranges:
            values[rows] = 0
            changed.update(range(rows.start // size, math.ceil(rows.stop / size)))
        encoded: dict[str, Any] = {}
        copy = zarr.from_array(encoded, data=array, write_data=False)
        copy.with_config({"write_empty_chunks": True})[:] = values
        for index in sorted(changed):
            key = array.metadata.encode_chunk_key((index, *[0] * (array.ndim - 1)))
            write_bytes(f"{self.url}/{name}/{key}", encoded[key].to_bytes())

    def read(self, name: str, rows: Rows = ALL) -> np.ndarray:
        """Return a slice of rows, or the rows at some indices, in the order given."""
        array = self._array(name)
        if not isinstance(rows, slice) and not len(rows):
            rows = slice(0, 0)
        with _checked(f"{self.url}/{name}"):
            try:
                return np.asarray(array.oindex[rows] if array.ndim else array[...])
            except ValueError:
                self.check(name)  # Zarr does not say which chunk failed its checksum.
                raise

    def check(self, name: str) -> None:
        """Read every chunk of an array, and raise for the first that is missing or damaged."""
        _open.cache_clear()  # Its metadata may have been damaged since this process opened it.
        array = self._array(name)
        for index in np.ndindex(array.cdata_shape if array.ndim else ()):
            with _checked(f"{self.url}/{name}"):
                try:
                    array.blocks[index] if array.ndim else array[...]
                except ValueError as error:
                    key = f"{self.url}/{name}/{array.metadata.encode_chunk_key(index)}"
                    raise DamagedStoreError(f"{key} fails its checksum: {REPAIR}") from error

    def shape(self, name: str) -> tuple[int, ...]:
        """Return the shape of an array."""
        return self._array(name).shape

    def _array(self, name: str) -> zarr.Array:
        with _checked(f"{self.url}/{name}"):
            return _open(f"{self.url}/{name}")
