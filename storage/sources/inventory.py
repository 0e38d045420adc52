"""All the files of a source, with its archives opened as though they were folders."""

import os
import posixpath
import re
from collections.abc import Sequence

import pandas as pd
import pyarrow as pa

from ...errors import TypicaError
from ..urls import is_local, resolve
from . import archives
from .entries import Diagnostics, Entry, Origin, mix, stamp_of, tabulate, to_frame, version_of
from .folders import CLUTTER, CLUTTER_NAME, walk
from .layout import split_named
from .parallel import Mapper, map_locally

IMAGE = r"(?i)\.(?:jpe?g|jpe|jfif|mpo|a?png|webp|avif|bmp|tiff?|gif|p[bgpn]m|jp2|j2k|hei[cf]|hif)$"


def inventory(
    url: str, exclude: Sequence[str], diagnostics: Diagnostics, mapper: Mapper = map_locally
) -> pd.DataFrame:
    """Return the entries of a folder or an archive, or the one entry of any other file."""
    fs, root = resolve(url)
    info = fs.info(root)
    if info["type"] == "directory":
        return to_frame(
            _open_archives(walk(url, exclude, diagnostics, mapper), url, diagnostics, mapper)
        )
    name = posixpath.basename(root)
    if info.get("mimetype") == "text/html":
        raise TypicaError(
            f"{url} is a web page, and HTTP cannot list a folder: name an archive or a .npz file."
        )
    stamp = stamp_of(version_of(info))
    if is_local(fs):
        stamp = mix(stamp, int(info["created"] * 1e9))
    if not re.search(archives.SUFFIX, name):
        return to_frame(tabulate([Entry(name, Origin(url).pack(), info["size"], stamp)]))
    return to_frame(_tidy(archives.index([(Origin(url), stamp)], mapper)[0], diagnostics))


def _open_archives(table: pa.Table, url: str, diagnostics: Diagnostics, mapper: Mapper) -> pa.Table:
    """Replace archives with their members, unless they look like backups of loose images."""
    names = table["name"].to_pandas()
    found = names[names.str.contains(archives.SUFFIX) & (table["problem"].to_pandas() == "")]
    if found.empty:
        return table
    images = names[names.str.contains(IMAGE)]
    folders = {""} if len(images) else set()
    for folder in images.str.replace(r"[^/]*$", "", regex=True).unique():
        folders.update(folder[: slash.start()] for slash in re.finditer("/", folder))
    splits = {(posixpath.dirname(f), split_named(posixpath.basename(f))) for f in folders}
    chosen: dict[str, int] = {}
    for row, name in found.sort_values().items():
        mount = re.sub(archives.SUFFIX, "", name)
        parent, stem = posixpath.split(mount)
        new_split = split_named(stem) and (parent, split_named(stem)) not in splits
        if (parent not in folders or new_split) and mount not in chosen and "devkit" not in stem:
            chosen[mount] = int(str(row))
    # Data sets that torchvision downloads lie beside the archive that they came in.
    if not chosen or names.str.contains(r"(?:^|/)cifar-10[^/]*/").any():
        return table
    entries = table.take(list(chosen.values())).to_pylist()
    files = [(Origin(url, file=os.fsdecode(entry["member"])), entry["stamp"]) for entry in entries]
    indices = zip(archives.index(files, mapper), chosen, strict=True)
    opened = [_mounted(_tidy(index, diagnostics), mount) for index, mount in indices]
    return pa.concat_tables([table.filter(~names.index.isin(chosen.values())), *opened])


def _tidy(table: pa.Table, diagnostics: Diagnostics) -> pa.Table:
    """Drop an archive's clutter, and members that a later one of the same name replaces."""
    names = table["name"].to_pandas()
    clutter = names.str.contains(CLUTTER_NAME).to_numpy()
    replaced = names.duplicated(keep="last").to_numpy() & ~clutter
    diagnostics.ignore(CLUTTER, clutter.sum())
    diagnostics.ignore("replaced members of an archive", replaced.sum())
    return table.filter(~clutter & ~replaced)


def _mounted(table: pa.Table, mount: str) -> pa.Table:
    """Put members under the archive's name, once: `cats.zip` often holds a folder `cats`."""
    names = table["name"].to_pandas()
    own = f"{posixpath.basename(mount)}/"
    if names.str.startswith(own).all():
        names = names.str.removeprefix(own)
    return table.set_column(0, "name", pa.array(f"{mount}/" + names, pa.large_string()))
