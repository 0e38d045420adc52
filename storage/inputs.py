"""Small input files, read whole and gunzipped, within limits on what they may expand to."""

import gzip
import io
import zlib
from typing import Any

from ..errors import TypicaError
from .urls import explain, resolve

MAX_TABLE_BYTES = 2**30

_BLOCK_BYTES = 2**20
_ALWAYS_BYTES = 64 * 2**20
_RATIO = 100


def most_expanded(packed: int) -> int:
    """Return how many bytes may be held in memory for `packed` bytes of compressed input.

    Real tables and images shrink far less than a hundredfold, so they all pass.
    """
    return min(max(_ALWAYS_BYTES, _RATIO * packed), MAX_TABLE_BYTES)


def gunzip(data: bytes, where: str) -> bytes:
    """Return the content of a gzip file.

    Parameters
    ----------
    data : bytes
        The whole file.
    where : str
        Its name, for messages.

    Raises
    ------
    TypicaError
        If it is damaged, or holds more than `most_expanded` allows.
    """
    most = most_expanded(len(data))
    try:
        content = _read_up_to(gzip.GzipFile(fileobj=io.BytesIO(data)), most)
    except (OSError, EOFError, zlib.error) as error:
        raise TypicaError(f"{where} is cut short or damaged ({error}): copy it again.") from error
    if content is None:
        raise TypicaError(f"{where} expands to over {most >> 20:,} MB: unpack it first.")
    return content


def read_input(url: str) -> bytes:
    """Return the bytes of a label table or hierarchy file, gunzipped if need be.

    Parameters
    ----------
    url : str
        The file's path or URL.

    Raises
    ------
    TypicaError
        If it is missing, cannot be read or is over 1 GB.
    """
    fs, path = resolve(url)
    try:
        with fs.open(path, "rb") as file:
            data = _read_up_to(file, MAX_TABLE_BYTES)
    except FileNotFoundError as error:
        raise TypicaError(f"The table {url} does not exist: check the path.") from error
    except Exception as error:  # each file system has errors of its own
        raise TypicaError(
            f"The table {url} cannot be read ({explain(error)}): "
            "name a CSV file, and check your access to it."
        ) from error
    if data is None:
        raise TypicaError(f"The table {url} is over the limit of 1 GB: drop its other columns.")
    return gunzip(data, url) if data.startswith(b"\x1f\x8b") else data


def _read_up_to(file: Any, most: int) -> bytes | None:
    """All of a file, or None if it is longer. A stream may give less than it is asked for."""
    content = io.BytesIO()
    while block := file.read(_BLOCK_BYTES):
        content.write(block)
        if content.tell() > most:
            return None
    return content.getvalue()
