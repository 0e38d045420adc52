"""From a user's URL to a table of images with their splits and labels."""

import os
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from ...errors import Failure, TypicaError
from ...phrases import listed
from ..store.commits import TRAIN
from ..urls import absolute, resolve
from . import archives, layout
from .datasets import list_dataset
from .entries import MAX_FILE_BYTES, Diagnostics, Origin
from .inventory import IMAGE, inventory
from .labels import label_by_table
from .layout import label_by_folders, place_images
from .npz import list_npz
from .parallel import Mapper, map_locally

_COLUMNS = ["split", "path", "label", "stamp", "sequence", "origin", "member", "offset", "size"]


@dataclass(frozen=True)
class Listing:
    """A collection as it is now, found without reading any image.

    `items` has a row for each image: `split`, `path` (unique within the split), `label` (empty if
    none), `stamp` (changes whenever the content may have), `sequence` (its position in an array or
    compressed stream, else -1), and the columns by which `read_items` finds it.

    `tables` names the label table that is in force for each split, if any. `places` gives the split
    and path of each of the `failures` that is an image.
    """

    items: pd.DataFrame
    kind: Literal["images", "features"]
    ignored: dict[str, int]
    failures: list[Failure]
    notes: list[str]
    groups: dict[str, list[str]] | None
    tables: dict[str, str | None]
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
    """List the images of a folder, archive or .npz file.

    `split` picks one split of a source that has several, or names a source that has none.
    `labels` is a table of paths and classes, or ImageNet's devkit. `exclude` holds URLs to skip.
    `mapper` shares out the folders and tars.

    `names` and `tables` are what a store remembers, and stand in for `split` and `labels`: the
    splits that this source has given, and each split's label table.
    """
    url, diagnostics = absolute(source), Diagnostics()
    try:
        files = inventory(url, exclude, diagnostics, mapper)
        items = _find_items(files, url, diagnostics)
    except TypicaError:
        raise
    except Exception as error:
        raise _listing_error(source, error) from error
    found = [layout.storable(name) if name else "" for name in items["split"].unique()]
    own_name = (split or _own_name(names, source)) if found == [""] else ""
    wanted = [name] if (name := split or own_name) else found
    in_force = {} if labels else _tables_in_force(wanted, tables or {})
    items = _label(items, files, labels, in_force, split, diagnostics)
    del files
    items = _choose_split(items, split, own_name, source)
    shared = labels or in_force.get(own_name)
    used_tables = {str(name): shared or in_force.get(name) for name in items["split"].unique()}
    items, groups = label_by_folders(items, source, diagnostics)
    items, places = _without_failures(items, source, diagnostics)
    kind = _kind(items, source)
    items = items.astype(dict.fromkeys(["split", "label", "origin"], "category"))
    for column in ("split", "label", "origin"):
        used = items[column].cat.remove_unused_categories()
        items[column] = used.cat.reorder_categories(sorted(used.cat.categories))
    items = items[_COLUMNS].sort_values(["split", "origin", "sequence", "path"], ignore_index=True)
    ignored, notes = dict(diagnostics.ignored), list(dict.fromkeys(diagnostics.notes))
    return Listing(items, kind, ignored, diagnostics.failures, notes, groups, used_tables, places)


def _own_name(names: Sequence[str], source: str) -> str:
    """The name of a source that has no splits: the one that it was last given, or else `train`."""
    if not names or TRAIN in names:
        return TRAIN
    if len(names) > 1:
        raise TypicaError(f"{source} is stored as the splits {listed(names)}: name one by --split.")
    return names[0]


def _tables_in_force(
    splits: Sequence[str], remembered: Mapping[str, str | None]
) -> dict[str, str | None]:
    """Each split's remembered table. A new split gets the one that all the others share."""
    known = {remembered[split] for split in splits if split in remembered}
    shared = known.pop() if len(known) == 1 else None
    return {split: remembered.get(split, shared) for split in splits}


def _label(
    items: pd.DataFrame,
    files: pd.DataFrame,
    given: str | None,
    remembered: Mapping[str, str | None],
    split: str | None,
    diagnostics: Diagnostics,
) -> pd.DataFrame:
    """Label the items by the `given` table, or else each split by its `remembered` one."""
    urls = sorted(set(filter(None, remembered.values())))
    if not urls:
        return label_by_table(items, files, given, split, diagnostics)
    diagnostics.notes.extend(
        f"Took the labels from {url}, which the store remembers." for url in urls
    )
    try:
        if len(set(remembered.values())) == 1:
            return label_by_table(items, files, urls[0], split, diagnostics)
        parts = []
        for name in items["split"].unique():
            labelled = label_by_table(
                items, files, remembered[layout.storable(name)], name, diagnostics
            )
            parts.append(labelled[labelled["split"] == name])
        return pd.concat(parts)
    except TypicaError as error:
        raise TypicaError(
            f"{error} The store remembers that table: --labels names another, "
            "and --clear labels forgets it."
        ) from error


def _listing_error(source: str, error: Exception) -> Exception:
    if isinstance(error, FileNotFoundError):
        return TypicaError(f"The source {source} does not exist: check the path, and its mount.")
    # Remote file systems raise errors of their own, for credentials and the network.
    if isinstance(error, OSError) or type(error).__module__ != "builtins":
        return TypicaError(
            f"The source {source} cannot be listed whole ({error}): "
            "check the permissions and the connection, then run again."
        )
    return error


def _find_items(files: pd.DataFrame, url: str, diagnostics: Diagnostics) -> pd.DataFrame:
    """Return images and array rows. `split` is empty if there are none; `label` only for rows."""
    names = files["name"]
    is_image = names.str.contains(IMAGE) & ~_caltech_extras(names, url)
    loose = files["origin"] == Origin(url).pack()
    is_npz = names.str.contains(r"(?i)^[^/]*\.npz$") & loose & (files["problem"] == "")
    if is_image.any():
        is_npz &= names.isin([n for n in names[is_npz] if layout.split_named(n[:-4])])
    elif not is_npz.any() and (dataset := list_dataset(files, url)) is not None:
        return dataset.assign(path=dataset["name"])
    rest = files[~is_image & ~is_npz]
    broken = rest[rest["problem"] != ""]  # perhaps the link to a class's folder
    diagnostics.failures += map(Failure, broken["name"], broken["problem"])
    packed = rest["name"][rest["problem"] == ""].str.contains(archives.SUFFIX)
    diagnostics.ignore("archives beside or inside the images' folders", packed.sum())
    diagnostics.ignore("files that are not images", (~packed).sum())
    if (
        len(files) == 1
        and (is_image & loose & (files["member"] == b"") & (files["size"] > 0)).all()
    ):
        raise TypicaError(f"The source {url} is one image: name a folder, archive or .npz file.")
    parts = (
        [place_images(files[is_image], bool(is_npz.any()), diagnostics)] if is_image.any() else []
    )
    stems = layout.split_names(name[:-4] for name in names[is_npz])
    for name, member in zip(names[is_npz], files["member"][is_npz], strict=True):
        alone = len(stems) == 1 and not (member and layout.split_named(name[:-4]))
        split = "" if alone else stems[name[:-4]]
        if is_image.any() and (parts[0]["split"] == split).any():
            diagnostics.ignore(".npz files beside a folder of the same split")
            continue
        rows = list_npz(Origin(url, file=os.fsdecode(member)))
        parts.append(
            rows.assign(split=pd.Categorical([split]).repeat(len(rows)), path=rows["name"])
        )
    if not sum(map(len, parts)):
        raise _empty_error(url, diagnostics)
    return _numbered_twins(pd.concat(parts, ignore_index=True), diagnostics)


def _caltech_extras(names: pd.Series, url: str) -> pd.Series:
    """Caltech-256 ships with a stray folder of photographs, which torchvision leaves out too."""
    root = "256_ObjectCategories"
    return names.str.contains(f"{'^' if url.endswith(root) else f'{root}/'}[^/]+/greg/")


def _empty_error(url: str, diagnostics: Diagnostics) -> TypicaError:
    fs, root = resolve(url)
    if fs.isdir(root) and fs.exists(posixpath.join(root, "zarr.json")):
        return TypicaError(f"The source {url} is a store: name the collection of images instead.")
    seen = ", ".join(f"{reason}: {count:,}" for reason, count in diagnostics.ignored.items())
    return TypicaError(
        f"The source {url} holds no images{f' ({seen})' if seen else ''}: "
        "name a folder or archive of images or a .npz file, and check that it is mounted."
    )


def _numbered_twins(items: pd.DataFrame, diagnostics: Diagnostics) -> pd.DataFrame:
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
    items: pd.DataFrame, split: str | None, own_name: str, source: str
) -> pd.DataFrame:
    found = sorted(items["split"].unique())
    if found == [""]:
        return items.assign(split=own_name)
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
    origins = [Origin.unpack(packed) for packed in items["origin"].unique()]
    widths = {origin.shape[0] if origin.array == "features" else 0 for origin in origins}
    if len(widths) > 1:
        kinds = " and ".join(f"{n} features" if n else "images" for n in sorted(widths))
        raise TypicaError(f"The splits of {source} hold {kinds}: give all of them the same.")
    return "images" if widths == {0} else "features"
