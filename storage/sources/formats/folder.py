"""Folders of loose files, on a disk or on a server.

They are listed in one pass over the file system, with no request for each file.
"""

import errno
import os
import posixpath
import re
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any, cast

import pyarrow as pa
from fsspec import AbstractFileSystem

from ....errors import Failure, TypicaError
from ...urls import is_local, resolve, serves_threads
from ..entries import (
    LOOSE,
    Diagnostics,
    Entry,
    Origin,
    join,
    mix,
    printable,
    stamp_of,
    tabulate,
    version_of,
)
from ..parallel import Mapper, side_by_side
from ..ranges import Content, Item, Place, failure
from . import Format

CLUTTER = "hidden or system files"
STORES = "stores"

_SYSTEM = r"__MACOSX|@eaDir|\$RECYCLE\.BIN|System Volume Information|lost\+found|__pycache__"
CLUTTER_NAME = rf"(?i)(?:^|/)(?:\.|(?:{_SYSTEM}|Thumbs\.db|desktop\.ini)(?:/|$))"
_is_clutter = re.compile(CLUTTER_NAME).search

# Past this many subfolders, they are taken to be so small that one flat listing is quicker.
_MOST_SUBFOLDERS = 25_000

_OF_ONE_FILE = (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError)
_OF_ONE_LOCAL_FILE = (errno.EIO, errno.ELOOP, errno.EBADMSG)  # a bad sector, for example


@dataclass(frozen=True)
class _Folder:
    path: str
    #: How the names of its files start in the source.
    prefix: str = ""
    #: The real paths of the folders that led to it, which reveal a loop of links.
    above: tuple[str, ...] = ()


@dataclass
class _Found:
    """What some folders hold."""

    files: pa.Table = None
    folders: list[_Folder] = field(default_factory=list)
    diagnostics: Diagnostics = field(default_factory=Diagnostics)


def list_files(
    url: str, exclude: Sequence[str], diagnostics: Diagnostics, mapper: Mapper
) -> pa.Table:
    """List every file under a folder, apart from clutter and Zarr stores.

    Parameters
    ----------
    url : str
        The folder.
    exclude : sequence of str
        The URLs of folders to skip.
    diagnostics : Diagnostics
        Receives the counts of what was skipped.
    mapper : Mapper
        Shares out the folders of one depth, which are all listed at once.

    Returns
    -------
    pyarrow.Table
        An `Entry` for each file.
    """
    fs, root = resolve(url)
    excluded = [path for other, path in map(resolve, exclude) if other.protocol == fs.protocol]
    tables, level = [], [_Folder(root)]
    while level:
        parts: list[_Found] = list(mapper(partial(_list_folders, url, excluded), level))
        level = [folder for part in parts for folder in part.folders]
        for part in parts:
            tables.append(part.files)
            diagnostics.ignored += part.diagnostics.ignored
    return pa.concat_tables(tables)


def _list_folders(url: str, excluded: list[str], folders: Sequence[_Folder]) -> _Found:
    fs, origin, found = resolve(url)[0], Origin(url).pack(), _Found()
    # Links are resolved here, as they may lead elsewhere on each machine.
    real = os.path.realpath if is_local(fs) else lambda path: path.rstrip("/")
    skipped = set(map(real, excluded))
    wanted = [folder for folder in folders if real(folder.path) not in skipped]
    found.diagnostics.ignore(STORES, len(folders) - len(wanted))
    if is_local(fs):
        entries = (_local_entries(folder, origin, found) for folder in wanted)
    else:
        listings = side_by_side(partial(_list_remote, fs), wanted, url)
        entries = map(partial(_remote_entries, origin, found), wanted, listings)
    found.files = tabulate(chain.from_iterable(entries))
    return found


def _local_entries(folder: _Folder, origin: str, found: _Found) -> Iterator[Entry]:
    """Use the operating system directly: fsspec follows no folder links and rounds times."""
    real = os.path.realpath(folder.path)
    if any(f"{visited}/".startswith(f"{real.rstrip('/')}/") for visited in folder.above):
        found.diagnostics.ignore("links that loop")
        return
    with os.scandir(folder.path) as scan:
        children = list(scan)
    if any(child.name == "zarr.json" for child in children):
        found.diagnostics.ignore(STORES)
        return
    for child in children:
        name = folder.prefix + child.name
        if _is_clutter(child.name):
            count = 1
            if child.is_dir(follow_symlinks=False):
                count = sum(len(files) for _, _, files in os.walk(child))
            found.diagnostics.ignore(CLUTTER, count)
            continue
        exact = os.fsencode(name)
        shown = exact.decode(errors="backslashreplace")  # as UTF-8, whatever the locale
        try:
            status = child.stat()
        except OSError as error:
            if child.is_symlink():
                yield Entry(shown, origin, 0, 0, problem="a link to nothing")
            elif isinstance(error, FileNotFoundError):  # deleted a moment ago
                _require_folder_of(resolve(folder.path)[0], child.path)
            else:
                raise
            continue
        if stat.S_ISDIR(status.st_mode):
            found.folders.append(_Folder(child.path, f"{name}/", (*folder.above, real)))
        elif stat.S_ISREG(status.st_mode):
            # ctime reveals an edit that puts mtime back, and the inode reveals swapped folders.
            stamp = mix(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
            yield Entry(shown, origin, status.st_size, stamp, exact)
        else:
            found.diagnostics.ignore("pipes, sockets and devices")


def _list_remote(fs: AbstractFileSystem, folder: _Folder) -> list[tuple[str, dict[str, Any]]]:
    """List one folder. `find` makes one request after another, and may hide their errors."""
    own = f"{folder.path.rstrip('/')}/" if folder.path else ""
    listing = [_followed(fs, info) for info in fs.ls(folder.path, detail=True)]
    subfolders = [info["name"] for info in listing if info["type"] == "directory"]
    # A doubled slash in an object's key makes a folder with no name, which `ls` cannot enter.
    if serves_threads(fs) and (own in subfolders or len(subfolders) > _MOST_SUBFOLDERS):
        listing = dict(fs.find(folder.path, detail=True)).values()
    # A console marks a folder with an empty object, whose name is the folder's own.
    return [(name, info) for info in listing if (name := info["name"][len(own) :].rstrip("/"))]


def _followed(fs: AbstractFileSystem, info: dict[str, Any]) -> dict[str, Any]:
    """SFTP lists a link itself, whose size and time do not change with its target."""
    if info["type"] != "link" or _is_clutter(info["name"].rpartition("/")[2]):
        return info
    try:
        target = fs.info(info["name"])
    except FileNotFoundError:
        return info
    if target["type"] == "directory":
        raise TypicaError(
            f"{info['name']} on the server is a link to a folder, which is followed only on a "
            "disk: mount the source, or put the folder in the link's place."
        )
    return target


def _remote_entries(
    origin: str, found: _Found, folder: _Folder, children: list[tuple[str, dict[str, Any]]]
) -> Iterator[Entry]:
    if any(child == "zarr.json" for child, _ in children):
        found.diagnostics.ignore(STORES)
        return
    for child, info in children:
        name = folder.prefix + child
        if _is_clutter(child):
            found.diagnostics.ignore(CLUTTER)
        elif info["type"] == "directory":
            found.folders.append(_Folder(info["name"].rstrip("/"), f"{name}/"))
        else:
            size = -1 if info.get("size") is None else info["size"]
            stamp = stamp_of(version_of(info))
            yield Entry(printable(name), origin, size, stamp, os.fsencode(name))


def read(place: Place, items: Sequence[Item]) -> list[Content]:
    """Read one loose file.

    The fault of one file, which a run survives, looks just like a source that has gone away. So a
    file has failed only if it does so both before and after its folder is seen to answer.
    """
    (item,) = items
    path = join(place.path, os.fsdecode(item.member))
    content = _read_file(place.fs, path, item)
    if not isinstance(content, Failure):
        return [content]
    _require_folder_of(place.fs, path)
    return [_read_file(place.fs, path, item)]


def _read_file(fs: AbstractFileSystem, path: str, item: Item) -> Content:
    """Return a Failure for an error that a single file can cause, and raise any other."""
    try:
        return cast(bytes, fs.cat_file(path))
    except Exception as error:
        local = is_local(fs) and getattr(error, "errno", None) in _OF_ONE_LOCAL_FILE
        if not (local or isinstance(error, _OF_ONE_FILE)):
            raise
        return failure(item, error)


def _require_folder_of(fs: AbstractFileSystem, path: str) -> None:
    """Raise unless the folder of the file at `path` answers, and still holds something.

    After an unmount, a move or the expiry of credentials, each file fails just as it would alone.
    Its folder shows the difference; an unmount leaves an empty one, or none.
    """
    folder = posixpath.dirname(path)
    if is_local(fs):
        with os.scandir(folder) as children:
            filled = any(children)
    elif serves_threads(fs):
        filled = bool(fs.info(folder))  # An object store has no empty folders.
    else:
        filled = bool(fs.ls(folder))
    if not filled:
        raise FileNotFoundError(folder)


FORMAT = Format(read=read, random_access=(LOOSE,), batched=False)
