"""Splits, classes and groups, from the names of a collection's folders."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from ...errors import TypicaError
from ...phrases import listed
from ..store.commits import RESERVED
from .entries import Diagnostics

#: A folder, as the names that lead to it.
Folder = tuple[str, ...]

_SPLIT = re.compile(
    r"(?P<prefix>.*[-_ ])?(?P<split>train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?|dev"
    r"|unlabell?ed)(?:[-_ ]?(?:set|data|images))?(?:_v10102019)?",  # ImageNet's test tar ends so
    re.IGNORECASE,
)


def split_named(name: str) -> str | None:
    """Return the split that a name like `Train`, `seg_test` or `ILSVRC2012_img_val` stands for."""
    match = _SPLIT.fullmatch(name)
    return match["split"].lower().replace("training", "train") if match else None


def split_names(names: Iterable[str]) -> dict[str, str]:
    """Give each name its split's usual name, or leave it alone if it has none or shares one."""
    usual = {name: split_named(name) for name in names}
    taken = list(usual.values())
    return {n: split if split and taken.count(split) == 1 else n for n, split in usual.items()}


def storable(split: str) -> str:
    """Return a split's name in a form that can be a folder of the store."""
    name = re.sub(r"\A\W|[^\w.-]", "_", split)[:60]
    return f"{name}_" if name in RESERVED else name


def stored_splits(items: pd.DataFrame) -> pd.Series:
    """Return the name that a store gives to each item's `split`, which stays empty if it is."""
    splits = items["split"].astype("category")
    return splits.map({name: name and storable(name) for name in splits.cat.categories})


def place_images(
    images: pd.DataFrame, beside_dataset: bool, diagnostics: Diagnostics
) -> pd.DataFrame:
    """Give each image its `split`, and its `path` from that split's root.

    Parameters
    ----------
    images : DataFrame
        The entries of image files.
    beside_dataset : bool
        Whether the source also has splits in a data set's files. Its top folders are then splits.
    diagnostics : Diagnostics
        Receives notes on the layout, and the count of images outside the splits.

    Returns
    -------
    DataFrame
        The images inside the splits. `split` is empty if the source has none.
    """
    codes, folders = _folders(images["name"])
    outer = () if beside_dataset else _wrapping(set(folders))
    if outer:
        diagnostics.notes.append(f"The collection starts at {'/'.join(outer)!r}.")
    folders = [folder[len(outer) :] for folder in folders]
    if not (beside_dataset or _has_splits(set(folders))):
        return _rooted(images, "", outer)
    tops = np.array([folder[0] if folder else "" for folder in folders], dtype=object)
    diagnostics.ignore("images outside the splits' folders", (tops == "")[codes].sum())
    parts = []
    for top, split in split_names(sorted(set(tops) - {""})).items():
        if not split_named(top):
            diagnostics.notes.append(f"Took {top!r} for a split, like the folders beside it.")
        root = (*outer, top, *_padding({f[1:] for f in folders if f[:1] == (top,)}, top))
        parts.append(_rooted(images[(tops == top)[codes]], split, root))
    return pd.concat(parts) if parts else _rooted(images[:0], "", ())


def label_by_folders(
    items: pd.DataFrame, source: str, diagnostics: Diagnostics
) -> tuple[pd.DataFrame, dict[str, list[str]] | None]:
    """Label the splits that have no labels yet by the names of their folders.

    Parameters
    ----------
    items : DataFrame
        The images, with `split`, `path` and a `label` that may be missing.
    source : str
        The source's name, for messages.
    diagnostics : Diagnostics
        Receives notes on the layout.

    Returns
    -------
    items : DataFrame
        The images, each with a label, which is empty outside the class folders.
    groups : dict or None
        Each class's groups, if the folders form a group/class tree.

    Raises
    ------
    TypicaError
        If the folders leave the classes unclear.
    """
    groups: dict[str, list[str]] = {}
    parts = []
    for split, part in items.groupby("split", observed=True):
        if part["label"].isna().all():
            codes, folders = _folders(part["path"])
            where = source if len(part) == len(items) else f"the split {split!r}"
            classes, tree = _read_classes(set(folders), where, diagnostics.notes)
            groups = tree | groups
            part = part.assign(label=pd.Categorical([classes[f] for f in folders])[codes])
            stray = (part["label"] == "").sum()
            if 0 < stray < len(part):
                diagnostics.notes.append(
                    f"Images outside the class folders of {where} are unlabelled: {stray:,}."
                )
        parts.append(part)
    return pd.concat(parts), groups or None


def _wrapping(folders: Collection[Folder]) -> Folder:
    """Return the folders that only wrap all the rest, as `photos/` does in `photos/cat/1.jpg`."""
    first = next(iter(folders))
    for depth, name in enumerate(first):
        if any(folder[depth : depth + 1] != (name,) for folder in folders):
            return first[:depth]
        if split_named(name) and not _holds_splits(folders, depth + 1):
            return first[:depth]
        if any(len(folder) == depth + 1 for folder in folders):
            # A folder that holds images is the only class, unless splits lie beside them.
            return first[: depth + 1] if _holds_splits(folders, depth + 1) else first[:depth]
    return first


def _padding(folders: Collection[Folder], split: str) -> Folder:
    """Return the wrapping inside a split's folder. A lone folder of another name is a class."""
    for name in (split, "images"):
        if all(folder[:1] == (name,) for folder in folders):
            return (name, *_padding({folder[1:] for folder in folders}, split))
    return ()


def _holds_splits(folders: Collection[Folder], depth: int) -> bool:
    inner = [folder[depth:] for folder in folders]
    return _has_splits(inner) and len({folder[:1] for folder in inner if folder}) > 1


def _has_splits(folders: Collection[Folder]) -> bool:
    """Tell a folder of splits from a folder of classes, one of which may be called `train`."""
    tops = {folder[0] for folder in folders if folder}
    named = {top: match for top in tops if (match := _SPLIT.fullmatch(top))}
    prefixes = {(match["prefix"] or "").lower() for match in named.values()}
    if len(named) == len(tops) and len(prefixes) == 1:
        return len(tops) > 1 or prefixes == {""} or any(len(folder) > 1 for folder in folders)
    with_classes = {folder[0] for folder in folders if len(folder) > 1} & set(named)
    if len(named) > 1 and with_classes:
        return True
    return any((top,) not in folders and not named[top]["prefix"] for top in with_classes)


def _read_classes(
    folders: Collection[Folder], where: str, notes: list[str]
) -> tuple[dict[Folder, str], dict[str, list[str]]]:
    """Return the class of each folder of one split, and the classes' groups if it is a tree."""
    inside: dict[str, set[str]] = defaultdict(set)
    for folder in folders:
        if len(folder) > 1:
            inside[folder[0]].add(folder[1])
    tops = {folder[0] for folder in folders if folder}
    bare = sorted(top for top in inside if (top,) not in folders)
    # As in Tiny ImageNet's `n01443537/images/`, or `cats/cats/` from unpacking an archive.
    shared = len(bare) > 1 and len(set().union(*(inside[top] for top in bare))) == 1
    if shared or all(inside[top] <= {top, "images"} for top in bare):
        if nested := sorted(set(inside) - set(bare)):
            notes.append(
                f"Images in subfolders of {listed(nested)} in {where} count as that class."
            )
        return {folder: folder[0] if folder else "" for folder in folders}, {}
    classes = [name for top in inside for name in inside[top]]
    remedy = "give each image's class with --labels, or name one folder of class folders"
    if flat := sorted(tops - set(bare)):
        raise TypicaError(
            f"In {where}, {listed(flat)} hold images but {listed(bare)} hold only folders, "
            f"so the classes are unclear: {remedy}."
        )
    if len(set(classes)) < len(classes) or any(len(folder) > 2 for folder in folders):
        raise TypicaError(
            f"{where} is nested too deeply, or repeats folder names too often, to be a "
            f"group/class tree (see {'/'.join(max(sorted(folders), key=len))!r}): {remedy}."
        )
    notes.append(
        f"Read {where} as a group/class tree: {len(classes)} classes in {len(tops)} groups. "
        "If the outer folders are the classes, give --labels."
    )
    groups = {name: [top] for top in bare for name in sorted(inside[top])}
    return {folder: folder[1] if folder else "" for folder in folders}, groups


def _folders(paths: pd.Series) -> tuple[np.ndarray, list[Folder]]:
    """Return the distinct folders of some paths, and the index among them of each path's."""
    codes, distinct = pd.factorize(paths.str.replace(r"[^/]+$", "", regex=True))
    return codes, [tuple(folder.split("/")[:-1]) for folder in distinct]


def _rooted(images: pd.DataFrame, split: str, root: Folder) -> pd.DataFrame:
    prefix = "".join(f"{name}/" for name in root)
    return images.assign(split=split, path=images["name"].str.removeprefix(prefix))
