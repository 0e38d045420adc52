"""Every file under a folder, with one pass over the file system and no request for each file."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from fsspec import AbstractFileSystem

from ..urls import is_local, resolve
from .entries import Entry, Origin, Remarks, mix, printable, stamp_of, version_of

CLUTTER = "hidden or system files"
STORES = "stores"

_SYSTEM = r"__MACOSX|@eaDir|\$RECYCLE\.BIN|System Volume Information|lost\+found|__pycache__"
CLUTTER_NAME = rf"(?i)(?:^|/)(?:\.|(?:{_SYSTEM}|Thumbs\.db|desktop\.ini)(?:/|$))"
_is_clutter = re.compile(CLUTTER_NAME).search


def walk(url: str, exclude: Sequence[str], remarks: Remarks) -> Iterator[Entry]:
    """Yield the files under `url`, apart from clutter, Zarr stores and the `exclude` URLs."""
    fs, root = resolve(url)
    excluded = [path for other, path in map(resolve, exclude) if other.protocol == fs.protocol]
    origin = Origin(url).pack()
    if is_local(fs):
        skipped = {Path(path).resolve() for path in excluded}
        return _walk_local(Path(root).resolve(), "", (), skipped, origin, remarks)
    return _walk_remote(fs, root, excluded, origin, remarks)


def _walk_local(
    folder: Path,
    prefix: str,
    above: tuple[Path, ...],
    excluded: set[Path],
    origin: str,
    remarks: Remarks,
) -> Iterator[Entry]:
    """Use the operating system directly: fsspec follows no folder links and rounds times."""
    if any(visited.is_relative_to(folder) for visited in above):
        remarks.ignore("links that loop")
        return
    if folder in excluded or (folder / "zarr.json").exists():
        remarks.ignore(STORES)
        return
    with os.scandir(folder) as scan:
        children = list(scan)
    for child in children:
        name = prefix + child.name
        if _is_clutter(child.name):
            inside = os.walk(child) if child.is_dir(follow_symlinks=False) else [("", [], [name])]
            remarks.ignore(CLUTTER, sum(len(files) for _, _, files in inside))
            continue
        try:
            status = child.stat()
        except OSError as error:
            if child.is_symlink():
                yield Entry(printable(name), origin, 0, 0, problem="a link to nothing")
            elif not isinstance(error, FileNotFoundError):  # else deleted a moment ago
                raise
            continue
        if stat.S_ISDIR(status.st_mode):
            target = Path(child).resolve() if child.is_symlink() else Path(child)
            yield from _walk_local(target, f"{name}/", (*above, folder), excluded, origin, remarks)
        elif stat.S_ISREG(status.st_mode):
            # ctime catches an edit that puts mtime back; the inode, folders that swap names.
            stamp = mix(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
            yield Entry(printable(name), origin, status.st_size, stamp, os.fsencode(name))
        else:
            remarks.ignore("pipes, sockets and devices")


def _walk_remote(
    fs: AbstractFileSystem, root: str, excluded: list[str], origin: str, remarks: Remarks
) -> Iterator[Entry]:
    found = dict(fs.find(root, detail=True))
    start = len(root.rstrip("/")) + 1 if root else 0
    marked = {path.removesuffix("zarr.json") for path in found if path.endswith("/zarr.json")}
    marked |= {f"{path.rstrip('/')}/" for path in excluded if path.startswith(f"{root}/")}
    stores: tuple[str, ...] = ()
    for folder in sorted(marked):
        if not folder.startswith(stores):
            stores += (folder,)
    remarks.ignore(STORES, len(stores))
    for path, info in found.items():
        name = path[start:]
        if info["type"] == "directory" or path.endswith("/") or path.startswith(stores):
            continue
        if _is_clutter(name):
            remarks.ignore(CLUTTER)
        elif name:
            size = -1 if info.get("size") is None else info["size"]
            stamp = stamp_of(version_of(info))
            yield Entry(printable(name), origin, size, stamp, os.fsencode(name))
