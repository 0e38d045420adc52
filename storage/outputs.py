"""Files written for the user. Each appears whole or not at all."""

import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO, Any

from fsspec import AbstractFileSystem

from ..errors import TypicaError
from .commits import Commit
from .urls import absolute, resolve

Columns = Mapping[str, Any]
"""A block of a table: one array or list for each column, all of one length."""

# What a spreadsheet would evaluate. Leading apostrophes count, so that the escape can be undone.
_FORMULA = r"^['\s]*[-+=@]"
_NUMBER = r"^[-+]\d+(\.\d+)?$"


@contextmanager
def staged(url: str) -> Iterator[tuple[AbstractFileSystem, str]]:
    """Yield a temporary path beside `url`, for the caller to fill and move. Leftovers go."""
    fs, path = resolve(url)
    draft = f"{path.rstrip('/')}.{uuid.uuid4().hex[:8]}.partial"
    try:
        yield fs, draft
    except OSError as error:
        raise TypicaError(
            f"Cannot write {url} ({error.strerror or error}): free some space or write elsewhere."
        ) from error
    finally:
        with suppress(OSError):
            fs.rm(draft, recursive=True)


@contextmanager
def replacing(url: str) -> Iterator[IO[bytes]]:
    """Open a binary file that takes the place of `url` once it is complete."""
    fs, path = resolve(url)
    if fs.isdir(path):
        raise TypicaError(f"{url} is a folder: name a file to write.")
    with staged(url) as (_, draft):
        file: Any
        with fs.open(draft, "wb") as file:
            yield file
        fs.mv(draft, path)


def require_suffix(url: str, *suffixes: str) -> None:
    if not url.lower().endswith(suffixes):
        raise TypicaError(f"{url} has the wrong ending: name a {suffixes[0]} file.")


def require_not_input(url: str, commit: Commit, *others: str) -> None:
    """Refuse to replace `others`, a table that the run read, or a file of the source."""

    def real(location: str) -> str:
        return location if "://" in location else os.path.realpath(location)

    target, sources = (
        real(absolute(url)),
        [real(s.source) for s in commit.splits.values() if s.source],
    )
    named = [real(name) for name in (*others, *commit.settings.values()) if isinstance(name, str)]
    # A picture inside the source would replace one of its images, or become one.
    image = target.lower().endswith(".png") and target.startswith(tuple(f"{s}/" for s in sources))
    if image or target in (*sources, *named):
        raise TypicaError(
            f"{url} is part of the input, which typica never writes: name another file."
        )


def write_csv(url: str, blocks: Iterable[Columns]) -> None:
    """Write blocks of rows as one UTF-8 CSV file, with text quoted and NaN left empty.

    Text that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    from pyarrow import csv

    with replacing(url) as file:
        for number, block in enumerate(blocks):
            table = as_table(block)
            for index, column in enumerate(table.columns):
                if column.type == "string":
                    table = table.set_column(index, table.field(index), _as_text(column))
            csv.write_csv(table, file, csv.WriteOptions(include_header=number == 0))  # pyright: ignore[reportPrivateImportUsage]


def write_parquet(url: str, blocks: Iterable[Columns]) -> None:
    """Write blocks of rows, at least one, as the row groups of a Parquet file."""
    from pyarrow import parquet

    tables = map(as_table, blocks)
    first = next(tables)
    with replacing(url) as file, parquet.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def as_table(block: Columns) -> Any:
    """Return a block as an Arrow table, with nulls for NaN."""
    import numpy as np
    import pyarrow as pa

    def convert(values: Any) -> Any:
        if isinstance(values, np.ndarray) and values.dtype.kind in "TUO":
            return pa.array(values.tolist(), pa.string())
        return pa.array(values, from_pandas=True)

    return pa.table({name: convert(values) for name, values in block.items()})


def _as_text(column: Any) -> Any:
    import pyarrow.compute

    pc: Any = pyarrow.compute  # Its functions are generated on import.
    risky = pc.and_not(
        pc.match_substring_regex(column, _FORMULA), pc.match_substring_regex(column, _NUMBER)
    )
    return pc.if_else(risky, pc.binary_join_element_wise("'", column, ""), column)
