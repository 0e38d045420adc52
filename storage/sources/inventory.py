"""All the files of a source, with its archives opened as though they were folders."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
import pyarrow as pa

from ...errors import TypicaError
from ..urls import is_local, resolve
from . import entries
from .entries import IMAGE, Diagnostics, Entry, Origin, tabulate, to_frame
from .formats import Archive, archive_pattern, format_of, formats
from .formats.folder import CLUTTER, CLUTTER_NAME, list_files
from .layout import split_named
from .parallel import ARCHIVES_AT_ONCE, Mapper, map_locally, side_by_side


def inventory(
    url: str, exclude: Sequence[str], diagnostics: Diagnostics, mapper: Mapper = map_locally
) -> pd.DataFrame:
    """List the files of a folder or an archive.

    Parameters
    ----------
    url : str
        The source's absolute URL. Any file other than an archive gives one entry, its own.
    exclude : sequence of str
        The URLs of folders to skip.
    diagnostics : Diagnostics
        Receives the counts of what was skipped.
    mapper : Mapper, optional
        Shares out the folders and the archives.

    Returns
    -------
    DataFrame
        A row for each file, with the columns of `Entry`.
    """
    fs, root = resolve(url)
    info = fs.info(root)
    if info["type"] == "directory":
        files = list_files(url, exclude, diagnostics, mapper)
        return to_frame(_open_archives(files, url, diagnostics, mapper))
    name = posixpath.basename(root)
    if info.get("mimetype") == "text/html":
        raise TypicaError(
            f"{url} is a web page, and HTTP cannot list a folder: name an archive or a .npz file."
        )
    stamp = entries.stamp_of(entries.version_of(info))
    if is_local(fs):
        stamp = entries.mix(stamp, int(info["created"] * 1e9))
    if not re.search(archive_pattern(), name):
        return to_frame(tabulate([Entry(name, Origin(url).pack(), info["size"], stamp)]))
    return to_frame(_tidy(list_archives([(Origin(url), stamp)], mapper)[0], diagnostics))


def list_archives(
    archives: Sequence[tuple[Origin, int]], mapper: Mapper = map_locally
) -> list[pa.Table]:
    """Return the members of some archives of one source, each given as its origin and its stamp."""
    signatures = {key: access for f in formats(Archive) for key, access in f.signatures.items()}

    def identify(archive: tuple[Origin, int]) -> tuple[Origin, int]:
        origin, stamp = archive
        head = origin.head(max(map(len, signatures)))
        access = signatures[max(filter(head.startswith, signatures), key=len)]
        return replace(origin, access=access, version=origin.current_version()), stamp

    known = list(side_by_side(identify, archives, archives[0][0].url, ARCHIVES_AT_ONCE))
    members = {}
    for format_ in formats(Archive):
        own = [(origin, stamp) for origin, stamp in known if format_of(origin.access) is format_]
        if own:
            members.update(zip(own, format_.list_files(own, mapper), strict=True))
    return [members[archive] for archive in known]


def _open_archives(table: pa.Table, url: str, diagnostics: Diagnostics, mapper: Mapper) -> pa.Table:
    """Replace archives with their members, unless they look like backups of loose images."""
    names = table["name"].to_pandas()
    found = names[names.str.contains(archive_pattern()) & (table["problem"].to_pandas() == "")]
    if found.empty:
        return table
    images = names[names.str.contains(IMAGE)]
    # The folders that have loose images anywhere beneath them.
    folders = {""} if len(images) else set()
    for folder in images.str.replace(r"[^/]*$", "", regex=True).unique():
        folders.update(folder[: slash.start()] for slash in re.finditer("/", folder))
    splits = {(posixpath.dirname(f), split_named(posixpath.basename(f))) for f in folders}
    chosen: dict[str, int] = {}
    suffix = archive_pattern()
    for row, name in found.sort_values().items():
        mount = re.sub(suffix, "", name)
        parent, stem = posixpath.split(mount)
        split = split_named(stem)
        new_split = split is not None and (parent, split) not in splits
        if (parent not in folders or new_split) and mount not in chosen and "devkit" not in stem:
            chosen[mount] = int(str(row))
    # Data sets that torchvision downloads lie beside the archive that they came in.
    if not chosen or names.str.contains(r"(?:^|/)cifar-10[^/]*/").any():
        return table
    rows = table.take(list(chosen.values())).to_pylist()
    files = [(Origin.of_file(url, row["member"]), row["stamp"]) for row in rows]
    indices = zip(list_archives(files, mapper), chosen, strict=True)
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
