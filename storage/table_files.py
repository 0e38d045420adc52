"""Blocks of rows as CSV and Parquet files, in which users' text stays text."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .outputs import replacing

#: A block of a table: one array or list for each column, all of one length.
Columns = Mapping[str, Any]

# What a spreadsheet would evaluate. Leading apostrophes count, so that the escape can be undone.
_FORMULA = r"^['\s]*[-+=@]"
_NUMBER = r"^[-+]\d+(\.\d+)?$"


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
