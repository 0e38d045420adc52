"""The formats in which a collection can come, with one module for each.

Each module defines `FORMAT`, which holds its functions for listing and reading. There are two
kinds besides the plain folder. An `Archive` holds files, and is opened as though it were a folder.
A `Dataset` holds images together with their labels and splits.

Listing gives each image an `Origin`, whose `access` says how the image is stored. Reading looks
that name up here to find the format again, so no two formats may use the same name.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TypeVar

import pandas as pd
import pyarrow as pa

from ..entries import Diagnostics, Origin
from ..parallel import Mapper
from ..ranges import Content, Item, Place

#: The modules of the formats. Of several data sets that claim a source's files, the first wins.
FORMATS = ("folder", "zip", "tar", "npz", "torchvision")


@dataclass(frozen=True, kw_only=True)
class Format:
    """How the images of one format are read.

    Attributes
    ----------
    read : callable
        ``read(place, items)`` returns one value for each of some items of one origin: an image
        file's bytes, an array, or a Failure. It must fetch the data before it returns, because a
        call that raises is tried again, but it may decode lazily. `ranges.read_range` does all
        this for items that are ranges of bytes.
    random_access : tuple of str
        The values of `Origin.access` whose items can be read in any order, by many threads.
    sequential_access : tuple of str
        The values whose items are cheap only in order. They are read one call after another.
    batched : bool
        Whether one call gets all the items whose `offset` and `size` make them neighbours, up to
        4 MB. Otherwise each call gets one item.
    """

    read: Callable[[Place, Sequence[Item]], Iterable[Content]]
    random_access: tuple[str, ...] = ()
    sequential_access: tuple[str, ...] = ()
    batched: bool = True


@dataclass(frozen=True, kw_only=True)
class Archive(Format):
    """A format that holds files.

    Attributes
    ----------
    suffixes : tuple of str
        The endings that mark a file as an archive.
    signatures : mapping of bytes to str
        The `Origin.access` of a file that starts with these bytes. The longest match decides
        which format opens an archive, because its ending may be wrong.
    list_files : callable
        ``list_files(archives, mapper)`` returns a table of entries for each archive, which is
        given as its origin and its stamp.
    """

    suffixes: tuple[str, ...]
    signatures: Mapping[bytes, str]
    list_files: Callable[[Sequence[tuple[Origin, int]], Mapper], list[pa.Table]]


@dataclass(frozen=True)
class Source:
    """What a `Dataset` is given to list.

    Attributes
    ----------
    url : str
        The source's absolute URL.
    files : DataFrame
        The entries of the files that the format claimed.
    folder_splits : collection of str
        The splits that the source also has as folders of images.
    diagnostics : Diagnostics
        Receives notes, failures and the counts of ignored files.
    """

    url: str
    files: pd.DataFrame
    folder_splits: Collection[str]
    diagnostics: Diagnostics


@dataclass(frozen=True, kw_only=True)
class Dataset(Format):
    """A format that holds images, or features, together with their labels and splits.

    Attributes
    ----------
    claim : callable
        ``claim(files, url)`` returns a boolean Series that marks the format's own files among the
        entries of a source, in which archives are already opened. Image files that it leaves
        are listed as further splits, so its own splits then need names.
    list_items : callable
        ``list_items(source)`` yields DataFrames with a row for each image. They have the columns
        of `Entry`, a `split` ("" if the source has none) and a `label` ("" if the image has none).
        An entry's `name` becomes the image's path. An entry that keeps the origin of an archive's
        member is read by that archive's format.
    """

    claim: Callable[[pd.DataFrame, str], pd.Series]
    list_items: Callable[[Source], Iterable[pd.DataFrame]]


Kind = TypeVar("Kind", bound=Format)


def formats(kind: type[Kind]) -> list[Kind]:
    """Return the formats of one kind, in the order of `FORMATS`.

    They are imported only now, so that a format's module may itself list and read files.
    """
    found = (import_module(f".{name}", __name__).FORMAT for name in FORMATS)
    return [format_ for format_ in found if isinstance(format_, kind)]


@cache
def format_of(access: str) -> Format:
    """Return the format that reads origins with this `access`."""
    (found,) = (f for f in formats(Format) if access in f.random_access + f.sequential_access)
    return found


def archive_pattern() -> str:
    """Return a regular expression that matches the ending of any archive's name."""
    suffixes = (re.escape(suffix) for archive in formats(Archive) for suffix in archive.suffixes)
    return f"(?i)(?:{'|'.join(suffixes)})$"
