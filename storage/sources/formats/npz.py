"""NumPy's .npz files, with the rows of the large array left where they are.

A file holds `images` or `features`, and may hold `labels` and `names` beside them. In a folder,
each .npz file is a split. A file that `typica export` wrote has its own keys for those, and may
hold several splits.
"""

import io
import math
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from typing import IO

import numpy as np
import pandas as pd
from numpy.lib import format as npy
from pandas.util import hash_array

from ....errors import TypicaError
from ...files import most_expanded
from ..entries import IMAGE, MAX_FILE_BYTES, Entry, Origin, is_loose, mix, printable, repeated
from ..layout import split_named, split_names
from ..ranges import DAMAGE, Content, Item, Place, open_file, read_forward, read_range
from . import Dataset, Source
from .zip import data_start

# The ways in which an array can be stored: as it is, compressed, or column by column.
_PLAIN, _DEFLATED, _COLUMNS = "rows", "deflated", "columns"

_HEADER_BYTES = 2**14  # NumPy refuses a longer header, but only after reading it
_BLOCK_BYTES = 4 * 2**20
_ALWAYS_ROWS = 2**20
_OF_AN_EXPORT = {"path", "label", "predicted", "typicality"}


def claim(files: pd.DataFrame, url: str) -> pd.Series:
    """Mark the .npz files at the top of a source. Beside images, they need a split's name."""
    names = files["name"]
    own = names.str.contains(r"(?i)^[^/]*\.npz$") & is_loose(files, url) & (files["problem"] == "")
    if own.any() and names.str.contains(IMAGE).any():
        own &= names.isin([name for name in names[own] if split_named(name[:-4])])
    return own


def list_items(source: Source) -> Iterator[pd.DataFrame]:
    """Yield the labelled rows of each file's `images`, or else of its `features`."""
    stems = [name[:-4] for name in source.files["name"]]
    splits = split_names(stems)
    for stem, member in zip(stems, source.files["member"], strict=True):
        # A lone file has no split, unless it lies in a folder and is named after one.
        alone = len(splits) == 1 and not (member and split_named(stem))
        split = "" if alone else splits[stem]
        if split in source.folder_splits:
            source.diagnostics.ignore(".npz files beside a folder of the same split")
            continue
        origin = Origin.of_file(source.url, member)
        try:
            rows = _list(replace(origin, version=origin.current_version()))
        except (ValueError, KeyError, *DAMAGE) as error:
            raise TypicaError(
                f"{origin.name} is cut short, damaged or not a .npz file ({error}): "
                "save it again with numpy.savez."
            ) from error
        if not (len(splits) == 1 and "split" in rows and rows["split"].nunique() > 1):
            rows = rows.assign(split=pd.Categorical([split]).repeat(len(rows)))
        yield rows


def read(place: Place, items: Sequence[Item]) -> Iterator[Content]:
    """Fetch neighbouring rows at once, and return each as an array."""
    origin = place.origin
    fetchers = {
        _PLAIN: place.fetch,
        _DEFLATED: partial(read_forward, _open_array, origin),
        _COLUMNS: lambda start, stop: _load_by_columns(origin)[start:stop],
    }
    return read_range(place, items, partial(parse_row, origin), fetchers[origin.access])


def list_rows(origin: Origin, rows: int, start: int, stamp: int) -> pd.DataFrame:
    """Return entries, named by number, for an array whose first row lies at `start`."""
    size = math.prod(origin.shape) * np.dtype(origin.dtype).itemsize
    numbers = np.arange(rows)
    return repeated(Entry("", origin.pack(), size, stamp), rows).assign(
        name=pd.Series(numbers).astype("str"),
        stamp=hash_array(numbers.astype(np.uint64) + np.uint64(stamp)),
        offset=start + size * numbers,
        sequence=numbers,
    )


def parse_row(origin: Origin, item: Item, data: bytes) -> np.ndarray:
    """Return float32 features, or a uint8 image with its channels last."""
    row = np.frombuffer(data, origin.dtype).reshape(origin.shape)
    if not origin.features:
        return np.moveaxis(row, 0, -1).copy() if row.ndim == 3 and row.shape[2] > 4 else row
    with np.errstate(over="ignore"):
        row = row.astype(np.float32)
    if not np.isfinite(row).all():
        raise ValueError("the features hold NaN or infinity")
    return row


@contextmanager
def _open_array(origin: Origin) -> Iterator[IO[bytes]]:
    with open_file(origin) as file, zipfile.ZipFile(file) as npz, _open(npz, origin.array) as array:
        yield array


@lru_cache(maxsize=1)
def _load_by_columns(origin: Origin) -> bytes:
    """Return the rows of an array that was saved column by column, as pandas leaves them."""
    with open_file(origin) as file, np.load(file) as arrays:
        return arrays[origin.array].tobytes()


def _list(origin: Origin) -> pd.DataFrame:
    where = origin.name
    with open_file(origin) as file, zipfile.ZipFile(file) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist()]
        key = next((key for key in ("images", "features") if key in keys), None)
        if key is None:
            raise TypicaError(
                f"{where} holds {', '.join(keys) or 'nothing'}: "
                "save the array as 'images' or 'features', with 'labels' beside it."
            )
        info = archive.getinfo(f"{key}.npy")
        with _open(archive, key) as member:
            shape, by_columns, dtype, start = _header(member)
        _check(where, key, shape, dtype)
        if start + math.prod(shape) * dtype.itemsize > info.file_size:
            raise ValueError(f"'{key}' is smaller than its shape, {shape}")
        # Each row takes memory in the listing, and real ones never shrink to under a byte.
        if shape[0] > max(_ALWAYS_ROWS, info.compress_size):
            raise _too_packed(key, where)
        exported = set(keys) >= _OF_AN_EXPORT and not {"labels", "names"} & set(keys)
        labels, names, splits = (
            _strings(archive, name, shape[0], where) if name in keys else None
            for name in (("label", "path", "split") if exported else ("labels", "names", None))
        )
        if by_columns:
            if info.file_size > MAX_FILE_BYTES:
                raise TypicaError(
                    f"'{key}' in {where} is stored by columns, and is too large to be read "
                    f"whole: save numpy.ascontiguousarray({key})."
                )
            access, start = _COLUMNS, 0
        elif info.compress_type == zipfile.ZIP_STORED:
            file.seek(info.header_offset)
            access, start = _PLAIN, start + info.header_offset + data_start(file.read(30))
        else:
            access = _DEFLATED
    row_shape = shape[1:2] if key == "features" else shape[1:]
    origin = replace(origin, access=access, array=key, dtype=dtype.str, shape=row_shape)
    items = list_rows(origin, shape[0], start, mix(info.CRC, info.file_size))
    if names is not None:
        items["name"] = names.where(names != "", items["name"])
    if splits is not None:
        items["split"] = splits.astype("category")
    return items.assign(label="" if labels is None else labels.astype("category"))


def _open(archive: zipfile.ZipFile, key: str) -> IO[bytes]:
    """Open an array. zipfile sets no bound on what methods other than NumPy's expand to."""
    info = archive.getinfo(f"{key}.npy")
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"'{key}' is not compressed as NumPy would")
    return archive.open(info)


def _header(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    """An array's shape, whether it is stored by columns, its type, and where its values start."""
    head = io.BytesIO(member.read(_HEADER_BYTES))
    old = npy.read_magic(head) == (1, 0)
    read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
    return *read_header(head), head.tell()


def _too_packed(key: str, where: str) -> TypicaError:
    return TypicaError(
        f"'{key}' in {where} expands to far more than the file's size: save it with numpy.savez."
    )


def _check(where: str, key: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
    if key == "features":
        fits = dtype.kind in "fiub" and len(shape) >= 2 and math.prod(shape[1:]) == shape[1]
        wanted = "numbers of shape (rows, features)"
    else:
        channels = len(shape) == 3 or (len(shape) == 4 and min(shape[1], shape[3]) <= 4)
        fits = dtype == np.uint8 and channels
        wanted = "uint8, 0 to 255, of shape (rows, height, width) or (rows, height, width, 3)"
    if not fits or 0 in shape[1:]:
        raise TypicaError(f"'{key}' in {where} is {dtype} of shape {shape}: save it as {wanted}.")


def _strings(archive: zipfile.ZipFile, key: str, rows: int, where: str) -> pd.Series:
    """Read a block at a time, as NumPy pads each text to four bytes a letter of the longest."""
    room = most_expanded(sum(info.compress_size for info in archive.infolist()))
    parts = [pd.Series([], dtype="str")]
    with _open(archive, key) as member:
        shape, _, dtype, start = _header(member)
        if dtype.hasobject:
            raise TypicaError(
                f"'{key}' in {where} cannot be read without running pickled code: "
                f"save numpy.asarray({key}, dtype=str)."
            )
        if math.prod(shape) != rows or shape[:1] != (rows,):
            raise TypicaError(
                f"'{key}' in {where} has shape {shape}, but there are {rows} rows: "
                "give one value for each row."
            )
        if not 0 < dtype.itemsize <= _BLOCK_BYTES:
            raise ValueError(f"each of '{key}' takes {dtype.itemsize:,} bytes")
        member.seek(start)
        step = _BLOCK_BYTES // max(dtype.itemsize, 64)
        for first in range(0, rows, step):
            count = min(step, rows - first)
            values = np.frombuffer(member.read(count * dtype.itemsize), dtype, count)
            distinct, places = np.unique(values, return_inverse=True)
            texts = pd.array([_text(value) for value in distinct.tolist()], "str")
            parts.append(pd.Series(texts.take(places)))
            room -= parts[-1].str.len().sum()
            if room < 0:
                raise _too_packed(key, where)
    return pd.concat(parts, ignore_index=True)


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float):
        return "" if math.isnan(value) else str(int(value) if value.is_integer() else value)
    return printable(str(value))


FORMAT = Dataset(
    claim=claim,
    list_items=list_items,
    read=read,
    random_access=(_PLAIN,),
    sequential_access=(_DEFLATED, _COLUMNS),
)
