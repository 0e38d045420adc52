"""Tables of text, as spreadsheets and data frames save them: CSV, TSV and Parquet.

Labels and class hierarchies both come in such tables.
"""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute
import pyarrow.parquet as pq

from ..errors import TypicaError
from ..methods.zeroshot.hierarchy import Hierarchy
from .files import most_expanded, read_input

Aliases = Mapping[str, Sequence[str]]

_HEADER_WITHIN = 50  # rows

# A line of ImageNet's wordnet.is_a.txt: a parent, and then its child.
_EDGE = re.compile(r"(n\d{8})\s+(n\d{8})")

_HIERARCHY_ALIASES = {
    "class": ["fine class", "fine label", "fine", "label"],
    "group": ["coarse class", "coarse label", "coarse", "superclass"],
}


def parse_table(
    data: bytes,
    where: str,
    columns: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Aliases | None = None,
) -> pd.DataFrame:
    """Read some columns of a table as text.

    Case, spaces and punctuation in the header do not matter.

    Parameters
    ----------
    data : bytes
        The content of a CSV, TSV or Parquet file, such as `read_input` returns.
    where : str
        Its name, for messages.
    columns : sequence of str
        The columns that it must have.
    optional : sequence of str, optional
        Further columns, which are all "" if the table lacks them.
    aliases : mapping, optional
        A column's other names, best first.

    Returns
    -------
    DataFrame
        Stripped strings, indexed by line number, without empty rows. An empty cell is "".

    Raises
    ------
    TypicaError
        If the table is malformed or too large, or lacks one of `columns`.
    """
    names = {name: (name, *(aliases or {}).get(name, ())) for name in (*columns, *optional)}
    parse = _parse_parquet if data.startswith(b"PAR1") else _parse_text
    found = parse(data, where, names, columns)
    # Text that was pasted from a page brings no-break spaces, which would make a second class.
    table = pd.DataFrame({name: found[name].str.replace("\xa0", " ").str.strip() for name in found})
    table = table.reindex(columns=list(names), fill_value="").astype("str")
    return table.loc[table.ne("").any(axis="columns")]


def _positions(header: Sequence[str], names: Aliases, where: str) -> dict[str, int]:
    """Return the position in the header of each column that it has under any of its names."""

    def plain(name: str) -> str:
        return re.sub(r"[\W_]+", "", name).casefold()

    cells, positions = [plain(cell) for cell in header], {}
    for column, spellings in names.items():
        if name := next((plain(name) for name in spellings if plain(name) in cells), None):
            positions[column] = cells.index(name)
    twice = [column for column, i in positions.items() if cells[i] in cells[i + 1 :]]
    if twice and len(positions) > 1:
        raise TypicaError(f"{where} has two columns named {twice[0]!r}: remove one of them.")
    return positions


def _no_header(where: str, required: Sequence[str], seen: str) -> TypicaError:
    return TypicaError(
        f"{where} has no header with the columns {' and '.join(map(repr, required))} "
        f"(it starts with {seen[:80]!r}): name the columns so."
    )


def _parse_parquet(
    data: bytes, where: str, names: Aliases, required: Sequence[str]
) -> pd.DataFrame:
    try:
        header = pq.read_schema(pa.BufferReader(data)).names
        positions = _positions(header, names, where)
        if not set(required) <= set(positions):
            raise _no_header(where, required, ", ".join(header))
        table = _read_columns(data, [header[i] for i in positions.values()], where)
        texts = {name: table[header[i]].cast(pa.large_string()) for name, i in positions.items()}
    except (pa.ArrowException, OSError) as error:
        raise TypicaError(
            f"{where} cannot be read as Parquet with columns of text ({error}): save it again."
        ) from error
    frame = pa.table(texts).to_pandas().fillna("")
    return frame.set_axis(frame.index + 1)


def _read_columns(data: bytes, columns: list[str], where: str) -> pa.Table:
    """Parquet stores a repeated text once, so a small file can stand for any amount of it."""

    def require_room(size: int) -> None:
        if size > (most := most_expanded(len(data))):
            raise TypicaError(f"{where} expands to over {most >> 20:,} MB: save it as CSV.")

    meta = pq.read_metadata(pa.BufferReader(data))
    groups = map(meta.row_group, range(meta.num_row_groups))
    chunks = [group.column(i) for group in groups for i in range(meta.num_columns)]
    wanted = [chunk for chunk in chunks if chunk.path_in_schema in columns]
    require_room(8 * meta.num_rows + sum(chunk.total_uncompressed_size for chunk in wanted))
    table = pq.ParquetFile(pa.BufferReader(data), read_dictionary=columns).read(columns)
    pc: Any = pyarrow.compute  # Its functions are generated on import.
    require_room(
        sum(
            pc.sum(pc.binary_length(part.dictionary).take(part.indices), min_count=0).as_py()
            for column in table.columns
            for part in column.chunks
            if pa.types.is_dictionary(part.type)
        )
    )
    return table


def decode_text(data: bytes, where: str) -> str:
    """Decode the file `where` as UTF-8 or UTF-16, or raise a TypicaError that says what it is."""
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise TypicaError(f"{where} is a workbook or an archive: save the sheet as 'CSV UTF-8'.")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TypicaError(
            f"Line {line} of {where} is not UTF-8: save it as 'CSV UTF-8'."
        ) from error


def _parse_text(data: bytes, where: str, names: Aliases, required: Sequence[str]) -> pd.DataFrame:
    lines = io.StringIO(decode_text(data, where).rstrip("\x1a"), newline=None)
    while (start := lines.tell()) < _HEADER_WITHIN * 2**10 and (line := lines.readline(2**16)):
        for delimiter in ",;\t|":
            header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            positions = _positions(header, names, where)
            if set(required) <= set(positions):
                above = lines.getvalue().count("\n", 0, start) + 1
                return _parse_rows(lines, delimiter, header, positions, above, where)
    lines.seek(0)
    first = next((line.strip() for line in islice(lines, _HEADER_WITHIN) if line.strip()), "")
    raise _no_header(where, required, first)


def _parse_rows(
    lines: io.StringIO,
    delimiter: str,
    header: list[str],
    positions: dict[str, int],
    above: int,
    where: str,
) -> pd.DataFrame:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    columns: dict[str, list[str]] = {name: [] for name in positions}
    numbers, number = [], above + 1
    remedy = "put double quotes around each cell that holds"
    try:
        for row in reader:
            if any(cell.strip() for cell in row[len(header) :]):
                raise TypicaError(
                    f"Line {number} of {where} has more cells than the header: "
                    f"{remedy} {delimiter!r}."
                )
            # Neither a second header, where tables were joined, nor the end of a Markdown block.
            if row not in (header, ["```"]):
                numbers.append(number)
                for name, position in positions.items():
                    cell = row[position] if position < len(row) else ""
                    if "\n" in cell.strip() and delimiter in cell:
                        raise csv.Error("a quote is not closed")
                    columns[name].append(cell)
            number = above + reader.line_num + 1
    except csv.Error as error:
        raise TypicaError(f"Line {number} of {where} cannot be read ({error}): mend it.") from error
    return pd.DataFrame(columns, index=numbers, dtype="str")


def read_hierarchy(url: str) -> Hierarchy:
    """Read which classes belong to which groups.

    Parameters
    ----------
    url : str
        A table with the columns `class`, `group` and perhaps `like`, or a file with a parent's and
        a child's WordNet id on each line.

    Returns
    -------
    Hierarchy
        The classes with their groups, whatever the order of the rows.

    Raises
    ------
    TypicaError
        If the file cannot be read, lists no classes, or has a line that is not valid.
    """
    data = read_input(url)
    edges = _EDGE.match(data[:64].decode("utf-8-sig", "replace").lstrip())
    return _read_edges(data, url) if edges else _read_groups(data, url)


def _read_groups(data: bytes, url: str) -> Hierarchy:
    table = parse_table(data, url, ["class", "group"], ["like"], _HIERARCHY_ALIASES)
    blank = table.index[table["class"] == ""]
    if len(blank):
        raise TypicaError(f"Line {blank[0]} of {url} has no class: name one, or remove the line.")
    if table.empty:
        raise TypicaError(f"{url} lists no classes: give a row for each class and its group.")
    likes = zip(table["class"], table["like"], strict=True)
    return Hierarchy(
        _collected(zip(table["class"], table["group"], strict=True)),
        _collected(
            (name, other.strip()) for name, like in likes if like for other in like.split("|")
        ),
    )


def _read_edges(data: bytes, url: str) -> Hierarchy:
    pairs = []
    for number, line in enumerate(data.decode("utf-8-sig", "replace").splitlines(), 1):
        if edge := _EDGE.fullmatch(line.strip()):
            pairs.append((edge[2], edge[1]))
        elif line.strip():
            raise TypicaError(
                f"Line {number} of {url} is {line[:40]!r}: write a parent's WordNet id, a space "
                "and its child's."
            )
    return Hierarchy(_collected(pairs), nested=True)


def _collected(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Each key's distinct values, without empty ones. The order of rows does not matter."""
    found: dict[str, set[str]] = {}
    for key, value in pairs:
        found.setdefault(key, set()).add(value)
    return {key: sorted(found[key] - {""}) for key in sorted(found)}
