"""Hierarchy files: a table of classes and groups, or WordNet's is-a edges."""

import re
from collections.abc import Iterable

from ..errors import TypicaError
from ..methods.hierarchy import Hierarchy
from .inputs import read_input

_EDGE = re.compile(r"(n\d{8})\s+(n\d{8})")
_ALIASES = {
    "class": ["fine class", "fine label", "fine", "label"],
    "group": ["coarse class", "coarse label", "coarse", "superclass"],
}


def read_hierarchy(url: str) -> Hierarchy:
    data = read_input(url)
    edges = _EDGE.match(data[:64].decode("utf-8-sig", "replace").lstrip())
    return _read_edges(data, url) if edges else _read_groups(data, url)


def _read_groups(data: bytes, url: str) -> Hierarchy:
    from .tables import parse_table  # pandas is slow to import

    table = parse_table(data, url, ["class", "group"], ["like"], _ALIASES)
    for line in table.index[table["class"] == ""]:
        raise TypicaError(f"Line {line} of {url} has no class: name one, or remove the line.")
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
