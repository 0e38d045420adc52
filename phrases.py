"""Pieces of the sentences that typica tells its users."""

import difflib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from .errors import Failure


def listed(
    names: Collection[Any], most: int = 3, form: Callable[[str], str] = repr, total: int = 0
) -> str:
    """The first few names, and how many more there are: of `total`, if `names` is only a part."""
    shown = ", ".join(form(str(name)) for name in islice(names, most))
    more = (total or len(names)) - most
    return f"{shown} and {more:,} more" if more > 0 else shown


def counted(count: int, one: str, many: str = "") -> str:
    """A count with its noun, such as "1 class" or "1,000 classes"."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def hint(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    close = difflib.get_close_matches(name, list(known), 1)
    return f": did you mean {close[0]!r}?" if close else ": check its spelling."


def failure_lines(failures: Sequence[Failure], most: int) -> list[str]:
    """An indented line for each of the first `most` failures, and one that counts the rest."""
    lines = [f"  {failure.path}: {failure.reason}" for failure in failures[:most]]
    more = len(failures) - most
    return [*lines, f"  and {more:,} more, which --json lists"] if more > 0 else lines


def ignored_lines(ignored: Mapping[str, int]) -> list[str]:
    """A line that counts the ignored files by reason, or no line if there are none."""
    reasons = ", ".join(f"{reason} ({count:,})" for reason, count in ignored.items())
    return [f"Ignored {reasons}."] if ignored else []


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Lay out a table in Markdown.

    Parameters
    ----------
    header : sequence of str
        The columns' titles.
    rows : iterable of sequences
        The cells, which are taken to be Markdown already.

    Returns
    -------
    str
        The table's lines, with no newline at the end.
    """
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
