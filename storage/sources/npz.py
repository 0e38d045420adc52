"""NumPy's .npz files as collections, with the rows of the large array left where they are."""

import io
import math
import zipfile
from dataclasses import replace
from functools import lru_cache
from typing import IO

import numpy as np
import pandas as pd
from numpy.lib import format as npy
from pandas.util import hash_array

from ...errors import TypicaError
from ..files import most_expanded
from .entries import MAX_FILE_BYTES, Origin, join, mix, printable, table_of, to_frame
from .streams import DAMAGE, open_stream
from .zips import zip_data_start

_HEADER_BYTES = 2**14  # NumPy refuses a longer header, but only after reading it
_BLOCK_BYTES = 4 * 2**20
_ALWAYS_ROWS = 2**20


def list_npz(origin: Origin) -> pd.DataFrame:
    """Return an entry with a `label` for each row of the file's `images`, or else `features`."""
    where = printable(join(origin.url, origin.file))
    try:
        return _list(replace(origin, version=origin.current_version()), where)
    except (ValueError, *DAMAGE) as error:
        raise TypicaError(
            f"{where} is cut short, damaged or not a .npz file ({error}): "
            "save it again with numpy.savez."
        ) from error


def list_rows(origin: Origin, rows: int, start: int, stamp: int) -> pd.DataFrame:
    """Return entries, named by number, for an array whose first row lies at `start`."""
    size = math.prod(origin.shape) * np.dtype(origin.dtype).itemsize
    numbers = np.arange(rows)
    table = table_of(
        rows,
        name=pd.Series(numbers).astype("str"),
        origin=origin.pack(),
        size=size,
        stamp=hash_array(numbers.astype(np.uint64) + np.uint64(stamp)),
        offset=start + size * numbers,
        sequence=numbers,
    )
    return to_frame(table)


def parse_row(origin: Origin, data: bytes) -> np.ndarray:
    """Return float32 features, or a uint8 image with its channels last."""
    row = np.frombuffer(data, origin.dtype).reshape(origin.shape)
    if origin.array != "features":
        return np.moveaxis(row, 0, -1).copy() if row.ndim == 3 and row.shape[2] > 4 else row
    with np.errstate(over="ignore"):
        row = row.astype(np.float32).ravel()
    if not np.isfinite(row).all():
        raise ValueError("the features hold NaN or infinity")
    return row


@lru_cache(maxsize=1)
def load_by_columns(origin: Origin) -> bytes:
    """Return the rows of an array that was saved column by column, as pandas leaves them."""
    with open_stream(origin) as file, np.load(file) as arrays:
        return arrays[origin.array].tobytes()


def _list(origin: Origin, where: str) -> pd.DataFrame:
    with open_stream(origin) as file, zipfile.ZipFile(file) as archive:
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
        labels, names = (
            _strings(archive, name, shape[0], where) if name in keys else None
            for name in ("labels", "names")
        )
        if by_columns:
            if info.file_size > MAX_FILE_BYTES:
                raise TypicaError(
                    f"'{key}' in {where} is stored by columns, and is too large to be read "
                    f"whole: save numpy.ascontiguousarray({key})."
                )
            access, start = "columns", 0
        elif info.compress_type == zipfile.ZIP_STORED:
            file.seek(info.header_offset)
            access, start = "range", start + info.header_offset + zip_data_start(file.read(30))
        else:
            access = "deflated"
    origin = replace(origin, access=access, array=key, dtype=dtype.str, shape=shape[1:])
    items = list_rows(origin, shape[0], start, mix(info.CRC, info.file_size))
    if names is not None:
        items["name"] = names.where(names != "", items["name"])
    return items.assign(label="" if labels is None else labels.astype("category"))


def _open(archive: zipfile.ZipFile, key: str) -> IO[bytes]:
    """zipfile sets no bound on what other methods expand to, and NumPy writes only these."""
    info = archive.getinfo(f"{key}.npy")
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"'{key}' is not compressed as NumPy would")
    return archive.open(info)


def _header(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    """An array's shape, whether it is stored by columns, its type, and where its values start."""
    head = io.BytesIO(member.read(_HEADER_BYTES))
    old = npy.read_magic(head) == (1, 0)
    return *(npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(head), head.tell()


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
        for first in range(0, rows, step := _BLOCK_BYTES // max(dtype.itemsize, 64)):
            count = min(step, rows - first)
            values = np.frombuffer(member.read(count * dtype.itemsize), dtype, count)
            distinct, places = np.unique(values, return_inverse=True)
            texts = pd.array([_text(value) for value in distinct.tolist()], "str")
            parts.append(pd.Series(texts.take(places)))
            if (room := room - parts[-1].str.len().sum()) < 0:
                raise _too_packed(key, where)
    return pd.concat(parts, ignore_index=True)


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float):
        return "" if math.isnan(value) else str(int(value) if value.is_integer() else value)
    return printable(str(value))
