"""Reading splits, classes and groups from the names of folders. Nothing here touches a file."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from ...errors import TypicaError
from ...phrases import listed
from ..commits import RESERVED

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


def wrapping(folders: Collection[Folder]) -> Folder:
    """Return the folders that only wrap all the rest, as `photos/` does in `photos/cat/1.jpg`."""
    first = next(iter(folders))
    for depth, name in enumerate(first):
        if any(folder[depth : depth + 1] != (name,) for folder in folders):
            return first[:depth]
        if split_named(name) and not _holds_splits(folders, depth + 1):
            return first[:depth]
        if any(len(folder) == depth + 1 for folder in folders):
            # Images directly inside: a collection's only class, unless splits lie beside them.
            return first[: depth + _holds_splits(folders, depth + 1)]
    return first


def padding(folders: Collection[Folder], split: str) -> Folder:
    """Return the wrapping inside a split's folder. A lone folder of another name is a class."""
    for name in (split, "images"):
        if all(folder[:1] == (name,) for folder in folders):
            return (name, *padding({folder[1:] for folder in folders}, split))
    return ()


def _holds_splits(folders: Collection[Folder], depth: int) -> bool:
    inner = [folder[depth:] for folder in folders]
    return has_splits(inner) and len({folder[:1] for folder in inner if folder}) > 1


def has_splits(folders: Collection[Folder]) -> bool:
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


def read_classes(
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
