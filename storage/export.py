"""Exports: splits, or any table, written block by block in a format of the user's choice."""

import json
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

import numpy as np
import zarr

from ..errors import TypicaError
from .files import replacing, require_suffix, staged
from .store.arrays import ALL, Group, Rows
from .store.commits import Commit, Split
from .store.schema import COLUMNS, Column, exported_columns, table_columns
from .urls import holds_arrays, is_local, move, resolve

if TYPE_CHECKING:
    import pandas as pd

#: A block of a table: one array or list for each column, all of one length.
Columns = Mapping[str, Any]

#: Stands for every split where one is to be named.
ALL_SPLITS = "all"

# The attribute by which a Zarr export is known as one, and so may be replaced.
_MARK = "typica_export"
_TABLE_ROWS = 1 << 16

# What a spreadsheet would evaluate. Leading apostrophes count, so that the escape can be undone.
_FORMULA = r"^['\s]*[-+=@]"
_NUMBER = r"^[-+]\d+(\.\d+)?$"
#: Matches the apostrophe that `write_csv` puts before such text.
ESCAPE = r"^'(?=['\s]*[-+=@])"


@dataclass(frozen=True)
class Exported:
    """One split or several, laid end to end, which read as one `Split` does.

    Attributes
    ----------
    name : str
        The split's name, or `ALL_SPLITS`.
    parts : tuple of Split
    """

    name: str
    parts: tuple[Split, ...]

    @classmethod
    def of(cls, commit: Commit, name: str) -> "Exported":
        """The split that a user has named, or all of them unless one is itself called so."""
        if name == ALL_SPLITS and name not in commit.splits:
            return cls(name, tuple(commit.splits.values()))
        return cls(name, (commit.split(name),))

    @property
    def rows(self) -> int:
        """The number of images."""
        return sum(part.rows for part in self.parts)

    @property
    def chunk_rows(self) -> int:
        """The number of rows in each of the `blocks`."""
        return self.parts[0].chunk_rows

    def blocks(self) -> list[slice]:
        """Cut the rows into chunks."""
        return [slice(at, at + self.chunk_rows) for at in range(0, self.rows, self.chunk_rows)]

    def shape(self, column: str) -> tuple[int, ...]:
        """The shape of a whole column."""
        return (self.rows, *self.parts[0].shape(column)[1:])

    def read(self, column: str, rows: Rows = ALL) -> np.ndarray:
        """Read some rows of a column, in the order given."""
        wanted = np.arange(*rows.indices(self.rows)) if isinstance(rows, slice) else rows
        values, start = np.empty((len(wanted), *self.shape(column)[1:]), COLUMNS[column].dtype), 0
        for part in self.parts:
            inside = (start <= wanted) & (wanted < start + part.rows)
            if column == "split":  # Format 1 has no such column.
                values[inside] = part.name
            elif len(own := wanted[inside] - start):
                in_a_row = bool((np.diff(own) == 1).all())
                values[inside] = part.read(column, slice(own[0], own[-1] + 1) if in_a_row else own)
            start += part.rows
        return values


def export_split(split: Exported, url: str) -> tuple[str, ...]:
    """Write a split's exported columns to a file that appears only once it is whole.

    Parameters
    ----------
    split : Exported
        What to write.
    url : str
        A path or URL that ends in .csv, .parquet, .npz or .zarr. Only the last two formats hold
        the columns that have several values for each image.

    Returns
    -------
    tuple of str
        The names of the columns written.

    Raises
    ------
    TypicaError
        If `url` names no format, or cannot be written.
    """
    match PurePosixPath(url).suffix.lower():
        case ".csv" | ".parquet":
            write_table(url, _table_blocks(split))
            return table_columns()
        case ".npz":
            _write_npz(split, url)
        case ".zarr":
            _write_zarr(split, url.rstrip("/"))
        case _:
            raise TypicaError(f"{url} names no format: end it in .csv, .parquet, .npz or .zarr.")
    return tuple(column.name for column in exported_columns())


def read_table(split: Exported) -> "pd.DataFrame":
    """Return the columns that a CSV export of `split` would hold, with a row for each image."""
    return as_frame({name: split.read(name) for name in table_columns()})


def as_frame(table: Columns) -> "pd.DataFrame":
    """Return a table as a DataFrame, with the types that a Parquet file of it would have."""
    return _as_arrow(table).to_pandas()


def write_table(url: str, blocks: Iterable[Columns]) -> None:
    """Write a table to a file that appears only once it is whole.

    Parameters
    ----------
    url : str
        A path or URL that ends in .csv or .parquet.
    blocks : iterable of dict
        The table, some rows at a time, as for `write_csv`. There must be at least one block.

    Raises
    ------
    TypicaError
        If `url` names neither format, or cannot be written.
    """
    require_suffix(url, ".csv", ".parquet")
    (write_csv if url.lower().endswith(".csv") else _write_parquet)(url, blocks)


def write_csv(url: str, blocks: Iterable[Columns]) -> None:
    """Write a table as one UTF-8 CSV file, with text quoted and NaN left empty.

    Text that a spreadsheet would run as a formula gets an apostrophe in front.

    Parameters
    ----------
    url : str
        The file's path or URL.
    blocks : iterable of dict
        The table, some rows at a time. Each block maps the columns' names to their values.
    """
    from pyarrow import csv

    with replacing(url) as file:
        for number, block in enumerate(blocks):
            table = _as_arrow(block)
            for index, column in enumerate(table.columns):
                if column.type == "string":
                    table = table.set_column(index, table.field(index), _escape_formulas(column))
            csv.write_csv(table, file, csv.WriteOptions(include_header=number == 0))  # pyright: ignore[reportPrivateImportUsage]


def _as_arrow(block: Columns) -> Any:
    """Return a block as an Arrow table, with nulls for NaN."""
    import pyarrow as pa

    def convert(values: Any) -> Any:
        if isinstance(values, np.ndarray) and values.dtype.kind in "TUO":
            return pa.array(values.tolist(), pa.string())
        return pa.array(values, from_pandas=True)

    return pa.table({name: convert(values) for name, values in block.items()})


def _escape_formulas(column: Any) -> Any:
    import pyarrow.compute

    pc: Any = pyarrow.compute  # Its functions are generated on import.
    risky = pc.and_not(
        pc.match_substring_regex(column, _FORMULA), pc.match_substring_regex(column, _NUMBER)
    )
    return pc.if_else(risky, pc.binary_join_element_wise("'", column, ""), column)


def _table_blocks(split: Exported) -> Iterator[Columns]:
    names = table_columns()
    for start in range(0, max(split.rows, 1), _TABLE_ROWS):
        yield {name: split.read(name, slice(start, start + _TABLE_ROWS)) for name in names}


def _write_parquet(url: str, blocks: Iterable[Columns]) -> None:
    from pyarrow import parquet

    tables = map(_as_arrow, blocks)
    first = next(tables)
    with replacing(url) as file, parquet.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _write_npz(split: Exported, url: str) -> None:
    with replacing(url) as file, zipfile.ZipFile(file, "w") as archive:
        for column in exported_columns():
            name, dtype = column.name, _fixed_dtype(split, column)
            header = {
                "descr": np.lib.format.dtype_to_descr(dtype),
                "fortran_order": False,
                "shape": split.shape(name),
            }
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                for block in split.blocks():
                    member.write(split.read(name, block).astype(dtype, copy=False).tobytes())


def _fixed_dtype(split: Exported, column: Column) -> np.dtype:
    """Text gets a fixed width, because NumPy would pickle any other kind."""
    name, dtype = column.name, np.dtype(column.dtype)
    if dtype.kind != "T":
        return dtype
    longest = (np.strings.str_len(split.read(name, block)).max() for block in split.blocks())
    return np.dtype(f"U{max(longest, default=0) or 1}")


def _write_zarr(split: Exported, url: str) -> None:
    if not holds_arrays(url):
        raise TypicaError(f"{url} cannot hold Zarr arrays: name a .npz file, a disk or a bucket.")
    fs, path = resolve(url)
    with staged(url) as (_, draft), staged(url) as (_, earlier):
        _require_free(url)
        group = Group(draft if is_local(fs) else fs.unstrip_protocol(draft))
        group.make({_MARK: 1, "split": split.name})
        for column in exported_columns():
            name = column.name
            group.create(name, split.shape(name), column.dtype, column.dims, split.chunk_rows)
            for block in split.blocks():
                group.write(name, block.start, split.read(name, block))
        with warnings.catch_warnings():
            # xarray asks for this extension of the format, and an export never goes stale.
            warnings.filterwarnings("ignore", "Consolidated metadata")
            zarr.consolidate_metadata(group.url)
        _require_free(url)
        if fs.exists(path):
            move(fs, path, earlier)
        move(fs, draft, path)


def _require_free(url: str) -> None:
    """Only an empty folder or an earlier export may be replaced."""
    fs, path = resolve(url)
    if not fs.exists(path) or (fs.isdir(path) and not fs.ls(path)):
        return
    try:
        root = json.loads(fs.cat_file(f"{path}/zarr.json"))
        names = {entry.rpartition("/")[2] for entry in fs.ls(path, detail=False)}
        exported = {column.name for column in exported_columns()}
        ours = _MARK in root["attributes"] and names <= {*exported, "zarr.json"}
    except (OSError, ValueError, KeyError, TypeError):
        ours = False
    if not ours:
        raise TypicaError(f"{url} holds something other than an earlier export: name a new folder.")
