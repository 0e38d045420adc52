"""From a user's URL to a table of images with their splits and labels."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, cast

import pandas as pd

from ...errors import Failure, TypicaError
from ...phrases import listed
from ..store.commits import TRAIN
from ..urls import absolute, resolve
from . import layout
from .entries import IMAGE, MAX_FILE_BYTES, Diagnostics, Origin, is_loose
from .formats import Dataset, Source, archive_pattern, formats
from .inventory import inventory
from .labels import label_items
from .parallel import Mapper, map_locally
from .reading import read_items
from .trust import remember_named

_COLUMNS = ["split", "path", "label", "stamp", "sequence", "origin", "member", "offset", "size"]


@dataclass(frozen=True)
class Listing:
    """A collection as it is now, found without reading any image.

    Attributes
    ----------
    items : DataFrame
        A row for each image, with `split`, `path` (unique within the split), `label` (empty if
        none), `stamp` (changes whenever the content may have), `sequence` (its position in an array
        or a compressed stream, else -1), and the columns by which `read_items` finds it.
    kind : {"images", "features"}
        What the rows hold.
    ignored : dict
        How many files were passed over, for each reason.
    failures : list of Failure
        The files that cannot be used, such as empty ones.
    notes : list of str
        Sentences on how the source was understood.
    groups : dict or None
        Each class's groups, if the folders form a group/class tree.
    tables : dict
        For each split, the URL of the label table that is in force, or None.
    by_folders : set of str
        The splits whose labels come from the names of their folders.
    places : dict
        The split and path of each of the `failures` that is an image.
    """

    items: pd.DataFrame
    kind: Literal["images", "features"]
    ignored: dict[str, int]
    failures: list[Failure]
    notes: list[str]
    groups: dict[str, list[str]] | None
    tables: dict[str, str | None]
    by_folders: set[str]
    places: dict[str, tuple[str, str]]


def list_collection(
    source: str,
    *,
    split: str | None = None,
    labels: str | None = None,
    names: Sequence[str] = (),
    tables: Mapping[str, str | None] | None = None,
    exclude: Sequence[str] = (),
    mapper: Mapper = map_locally,
) -> Listing:
    """List the images of a source, with their splits and labels.

    Parameters
    ----------
    source : str
        The path or URL of a folder, an archive or a data set's file.
    split : str, optional
        Picks one split of a source that has several, or names a source that has none.
    labels : str, optional
        A table of paths and classes, or ImageNet's devkit.
    names : sequence of str, optional
        The splits that a store remembers from this source. They stand in for `split`.
    tables : mapping, optional
        The label table that a store remembers for each split. They stand in for `labels`.
    exclude : sequence of str, optional
        The URLs of folders to skip.
    mapper : Mapper, optional
        Shares out the work. By default, this process does all of it.

    Returns
    -------
    Listing
        The images, and what the user should be told about the other files.

    Raises
    ------
    TypicaError
        If the source cannot be listed whole, holds no images, or leaves its classes unclear.
    """
    url, diagnostics = absolute(source), Diagnostics()
    with _explaining_errors(source):
        files = inventory(url, exclude, diagnostics, mapper)
        items = _find_items(files, url, diagnostics)
    if "://" in url:
        remember_named(url)
    found = [layout.storable(name) if name else "" for name in items["split"].unique()]
    has_splits, remembered = found != [""], tables or {}
    if split or has_splits:
        wanted = [split] if split else found
    else:
        wanted = [TRAIN] if not names or TRAIN in names else list(names)
    renamed = [] if split else [name for name in names if name not in wanted]
    in_force = {} if labels else _tables_in_force(wanted, renamed if has_splits else [], remembered)
    if not has_splits and len(set(in_force.values())) > 1:
        raise _several_names(source, wanted)
    items = label_items(items, files, labels, in_force, split, wanted[0], diagnostics)
    del files
    items = _choose_split(items, split, wanted, source)
    shared = labels or (None if has_splits else in_force[wanted[0]])
    used_tables = {str(name): shared or in_force.get(name) for name in items["split"].unique()}
    by_folders = set(items["split"][items["label"].isna()].unique())
    items, groups = layout.label_by_folders(items, source, diagnostics)
    items, places = _without_failures(items, source, diagnostics)
    kind = _kind(items, source)
    items = _sorted(items)
    ignored, notes = dict(diagnostics.ignored), list(dict.fromkeys(diagnostics.notes))
    failures = diagnostics.failures
    return Listing(items, kind, ignored, failures, notes, groups, used_tables, by_folders, places)


def list_images(url: str) -> pd.DataFrame:
    """List a source's readable images without their labels, so that no label table is needed.

    Parameters
    ----------
    url : str
        The source's absolute URL.

    Returns
    -------
    DataFrame
        The columns of `Entry`, with each image's `path` and its `split`, which is empty if the
        source has none. The rows are in the order that is cheapest to read.

    Raises
    ------
    TypicaError
        If the source cannot be listed whole, or holds no images.
    """
    diagnostics = Diagnostics()
    with _explaining_errors(url):
        items = _find_items(inventory(url, (), diagnostics), url, diagnostics)
    items = _without_failures(items.assign(split=layout.stored_splits(items)), url, diagnostics)[0]
    return _in_reading_order(items.drop(columns="label", errors="ignore"))


def holds_images(url: str) -> bool:
    """Return whether a path or URL is a folder or an archive, which `read_folder` can read."""
    fs, path = resolve(url)
    return fs.isdir(path) or bool(re.search(archive_pattern(), path) and fs.isfile(path))


def read_folder(source: str) -> Iterator[tuple[str, bytes | Failure]]:
    """Read every image file in a folder or an archive, however its folders are nested.

    Parameters
    ----------
    source : str
        The path or URL.

    Yields
    ------
    name : str
        The file's path, starting with `source`.
    content : bytes or Failure
        Its bytes, or why they cannot be read.

    Raises
    ------
    TypicaError
        If `source` cannot be listed whole, or holds no image file.
    """
    url, diagnostics = absolute(source), Diagnostics()
    with _explaining_errors(source):
        files = inventory(url, (), diagnostics)
    is_image = files["name"].str.contains(IMAGE)
    if not is_image.any():
        _count_other_files(files, diagnostics)
        raise _empty_error(url, diagnostics)
    names = f"{source.rstrip('/')}/" + files["name"]
    images = files.assign(split="", name=names, path=names)[is_image]
    images = _in_reading_order(_without_failures(images, source, diagnostics)[0])
    yield from zip(images["path"], cast(Iterator[bytes | Failure], read_items(images)), strict=True)
    yield from ((failure.path, failure) for failure in diagnostics.failures)


def _in_reading_order(items: pd.DataFrame) -> pd.DataFrame:
    return items.sort_values(["origin", "offset", "path"], ignore_index=True)


def _sorted(items: pd.DataFrame) -> pd.DataFrame:
    """Return a listing's columns, with the rows in the order that is cheapest to read."""
    items = items.astype(dict.fromkeys(["split", "label", "origin"], "category"))
    for column in ("split", "label", "origin"):
        used = items[column].cat.remove_unused_categories()
        items[column] = used.cat.reorder_categories(sorted(used.cat.categories))
    return items[_COLUMNS].sort_values(["split", "origin", "sequence", "path"], ignore_index=True)


def _several_names(source: str, names: Sequence[str]) -> TypicaError:
    return TypicaError(f"{source} is stored as the splits {listed(names)}: name one by --split.")


def _tables_in_force(
    splits: Sequence[str], vanished: Sequence[str], remembered: Mapping[str, str | None]
) -> dict[str, str | None]:
    """Each split's remembered table.

    A new split may be one that has `vanished` under another name, and so takes over its table.
    Otherwise it gets the table that all the others share.
    """
    known = {remembered.get(split) for split in vanished} - {None}
    new = [split for split in splits if split not in remembered]
    if new and len(known) > 1:
        raise TypicaError(
            f"{new[0]} may be one of the splits {listed(vanished)}, which had different label "
            f"tables: run with --split {new[0]} --labels FILE first."
        )
    known = known or {remembered[split] for split in splits if split in remembered}
    shared = known.pop() if len(known) == 1 else None
    return {split: remembered.get(split, shared) for split in splits}


@contextmanager
def _explaining_errors(source: str) -> Iterator[None]:
    try:
        yield
    except TypicaError:
        raise
    except FileNotFoundError as error:
        raise TypicaError(
            f"The source {source} does not exist: check the path, and its mount."
        ) from error
    except Exception as error:
        # Remote file systems raise errors of their own, for credentials and the network.
        if not isinstance(error, OSError) and type(error).__module__ == "builtins":
            raise
        raise TypicaError(
            f"The source {source} cannot be listed whole ({error}): "
            "check the permissions and the connection, then run again."
        ) from error


def _find_items(files: pd.DataFrame, url: str, diagnostics: Diagnostics) -> pd.DataFrame:
    """Return the image files and a data set's rows. Only the rows have a `label` so far."""
    dataset, claimed = _find_dataset(files, url)
    is_image = files["name"].str.contains(IMAGE) & ~claimed & ~_caltech_extras(files["name"], url)
    _count_other_files(files[~is_image & ~claimed], diagnostics)
    images = files[is_image]
    # An entry has no `member` if it is the source itself.
    is_source = is_loose(images, url) & (images["member"] == b"")
    if (is_source & (images["size"] > 0)).any():
        raise TypicaError(f"The source {url} is one image: name a folder, archive or .npz file.")
    parts, splits = [], set()
    if len(images):
        parts.append(layout.place_images(images, dataset is not None, diagnostics))
        splits = set(parts[0]["split"].unique())
    if dataset:
        source = Source(url, files[claimed], splits, diagnostics)
        parts += [rows.assign(path=rows["name"]) for rows in dataset.list_items(source)]
    if not sum(map(len, parts)):
        raise _empty_error(url, diagnostics)
    return _with_unique_paths(pd.concat(parts, ignore_index=True), diagnostics)


def _find_dataset(files: pd.DataFrame, url: str) -> tuple[Dataset | None, pd.Series]:
    """Return the first format that claims some of the files, if any does, and which files."""
    for dataset in formats(Dataset):
        claimed = dataset.claim(files, url)
        if claimed.any():
            return dataset, claimed
    return None, pd.Series(False, files.index)


def _count_other_files(files: pd.DataFrame, diagnostics: Diagnostics) -> None:
    broken = files[files["problem"] != ""]  # perhaps the link to a class's folder
    diagnostics.failures += map(Failure, broken["name"], broken["problem"])
    packed = files["name"][files["problem"] == ""].str.contains(archive_pattern())
    diagnostics.ignore("archives beside or inside the images' folders", packed.sum())
    diagnostics.ignore("files that are not images", (~packed).sum())


def _caltech_extras(names: pd.Series, url: str) -> pd.Series:
    """Caltech-256 ships with a stray folder of photographs, which torchvision leaves out too."""
    root = "256_ObjectCategories"
    start = "^" if url.endswith(root) else f"{root}/"
    return names.str.contains(f"{start}[^/]+/greg/")


def _empty_error(url: str, diagnostics: Diagnostics) -> TypicaError:
    fs, root = resolve(url)
    if fs.isdir(root) and fs.exists(posixpath.join(root, "zarr.json")):
        return TypicaError(f"The source {url} is a store: name the collection of images instead.")
    seen = ", ".join(f"{reason}: {count:,}" for reason, count in diagnostics.ignored.items())
    detail = f" ({seen})" if seen else ""
    return TypicaError(
        f"The source {url} holds no images{detail}: "
        "name a folder or archive of images or a .npz file, and check that it is mounted."
    )


def _with_unique_paths(items: pd.DataFrame, diagnostics: Diagnostics) -> pd.DataFrame:
    """Make paths unique within each split, by adding the row's number to those that repeat."""
    twins = items.duplicated(["split", "path"], keep=False)
    if twins.any():
        names = items["path"][twins]
        diagnostics.notes.append(
            f"{len(names):,} images share a name ({listed(names.unique())}), "
            "so each has '#' and its row number added."
        )
        rows = items["sequence"].where(items["sequence"] >= 0, items.index.to_series())
        items.loc[twins, "path"] = names + "#" + rows[twins].astype("str")
    return items


def _choose_split(
    items: pd.DataFrame, split: str | None, wanted: Sequence[str], source: str
) -> pd.DataFrame:
    found = sorted(items["split"].unique())
    if found == [""]:
        if len(wanted) > 1:
            raise _several_names(source, wanted)
        return items.assign(split=wanted[0])
    names = {name: layout.storable(name) for name in found}
    if len(set(names.values())) < len(names):
        raise TypicaError(f"Splits of {source} are named too alike ({listed(found)}): rename one.")
    items = items.assign(split=items["split"].astype("category").map(names))
    if split is None:
        return items
    if split not in names.values():
        choices = ", ".join(names.values())
        raise TypicaError(f"{source} has no split {split!r}: choose from {choices}.")
    return items[items["split"] == split]


def _without_failures(
    items: pd.DataFrame, source: str, diagnostics: Diagnostics
) -> tuple[pd.DataFrame, dict[str, tuple[str, str]]]:
    sizes = items["size"]
    failed = (items["problem"] != "") | (sizes == 0) | (sizes > MAX_FILE_BYTES)
    too_large = f"larger than the limit of {MAX_FILE_BYTES >> 20} MB"
    for path, problem, size in items.loc[failed, ["name", "problem", "size"]].to_numpy():
        reason = problem or (too_large if size else "the file is empty")
        diagnostics.failures.append(Failure(path, reason))
    diagnostics.failures.sort(key=lambda failure: failure.path)
    if failed.all():
        first = diagnostics.failures[0]
        raise TypicaError(
            f"None of the {len(items):,} images in {source} can be read ({first.path}: "
            f"{first.reason}): check that the source is mounted and copied whole."
        )
    places = items.loc[failed, ["name", "split", "path"]].to_numpy()
    return items[~failed], {name: (split, path) for name, split, path in places}


def _kind(items: pd.DataFrame, source: str) -> Literal["images", "features"]:
    widths = {Origin.unpack(packed).features for packed in items["origin"].unique()}
    if len(widths) > 1:
        kinds = " and ".join(f"{n} features" if n else "images" for n in sorted(widths))
        raise TypicaError(f"The splits of {source} hold {kinds}: give all of them the same.")
    return "images" if widths == {0} else "features"
