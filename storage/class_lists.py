"""Lists of classes as people write them: one a line, each with or without a description."""

import csv
import re
import sys
from collections.abc import Collection, Iterable

from ..errors import TypicaError
from .files import read_input
from .tables import decode_text, parse_table

#: The text model reads about 60 words, so a longer line is surely something else.
MAX_LINE = 1_000

_NAME_COLUMNS = ["class name", "name", "label", "classes", "names", "unseen", "unseen classes"]
_ALIASES = {"class": _NAME_COLUMNS, "description": ["text", "prompt", "definition", "gloss"]}

_BULLET = re.compile(r"^(?:[-*•]|\d{1,4}[.)])\s+")
_WORDNET_ID = re.compile(r"(n\d{8})\s+(.*)")
_AFTER_NAME = re.compile(r"\t|:\s")
_AFTER_NAME_IN_FILE = re.compile(r"\t|[:,;|：，]|\s[-–—=]\s")  # noqa: RUF001


def read_class_list(url: str, known: Collection[str]) -> list[str]:
    """Read a list of classes: plain lines, or a table with the columns `class` and `description`.

    Parameters
    ----------
    url : str
        The file's path or URL, or "-" for the standard input.
    known : collection of str
        Names that stay whole even if they hold a comma or the like.

    Returns
    -------
    list of str
        For each class its name, and after a tab its description, as `described` takes them.

    Raises
    ------
    TypicaError
        If the file cannot be read, lists no classes, or has a line that is far too long.
    """
    data = sys.stdin.buffer.read() if url == "-" else read_input(url)
    lines = [line.replace("\xa0", " ").strip() for line in decode_text(data, url).splitlines()]
    lines = [line for line in lines if line in known or (line.strip(",;\x1a") and line[0] != "#")]
    for line in lines:
        if len(line) > MAX_LINE or "\0" in line:
            raise TypicaError(
                f"{url} has a line that starts {line[:30]!r} and is no class: "
                f"give one class a line, as text of up to {MAX_LINE:,} characters."
            )
    if lines and lines[0] not in known and _is_header(lines[0]):
        table = parse_table(data, url, ["class"], ["description"], _ALIASES)
        pairs = list(zip(table["class"], table["description"], strict=True))
    elif len(lines) == 1 and lines[0] not in known and _is_enumeration(lines[0]):
        pairs = [(name.strip(" \"'[]"), "") for name in lines[0].split(",")]
    else:
        pairs = [_split_line(line, known) for line in lines]
    if not (entries := [f"{name}\t{text}" for name, text in pairs if name]):
        raise TypicaError(f"{url} lists no classes: give one class a line.")
    return entries


def described(entries: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """Part each entry into a name and the description after a tab or a colon, which may be empty.

    Raises
    ------
    TypicaError
        If an entry has no name.
    """
    classes: dict[str, str] = {}
    for entry in entries:
        parts = entry.split("\t", 1) if "\t" in entry else _AFTER_NAME.split(entry, maxsplit=1)
        name, *text = [entry] if entry in known else map(str.strip, parts)
        if not name:
            raise TypicaError(f"The unseen class {entry!r} has no name: give it one.")
        classes[name] = " ".join("".join(text).split()) or classes.get(name, "")
    return classes


def _is_header(line: str) -> bool:
    """A first line of one such word is a header too, since nobody calls a class "class"."""
    cells = {re.sub(r"[\W_]+", " ", cell).strip().casefold() for cell in re.split("[,;\t|]", line)}
    return not cells.isdisjoint(["class", *_NAME_COLUMNS])


def _is_enumeration(line: str) -> bool:
    """Whether a line is like "okapi, red panda, zebra", and not a name with its description."""
    cells = [cell.split() for cell in line.split(",")]
    short = all(len(words) <= 3 and words[:1] not in (["a"], ["an"], ["the"]) for words in cells)
    return len(cells) > 1 and short and not _AFTER_NAME.search(line)


def _split_line(line: str, known: Collection[str]) -> tuple[str, str]:
    if line in known:
        return line, ""
    line = _BULLET.sub("", line)
    if wordnet := _WORDNET_ID.fullmatch(line):
        return wordnet[1], wordnet[2]
    if quoted := re.match(r'"(?:[^"]|"")*"', line):
        name, end = next(csv.reader([quoted[0]]))[0], quoted.end() + 1
    else:
        marks = list(_AFTER_NAME_IN_FILE.finditer(line))
        # A known name may hold such marks itself, and a tab is a surer sign than a comma.
        sure = [m for m in marks if line[: m.start()] in known] or [
            m for m in marks if m[0] == "\t"
        ]
        mark = next(iter(sure or marks), None)
        name, end = (line[: mark.start()], mark.end()) if mark else (line, len(line))
    return name.strip(), line[end:].strip(' \t",;:')
