"""Applying the layout of a collection's folders to its table of images."""

import numpy as np
import pandas as pd

from . import layout
from .entries import Remarks


def place_images(images: pd.DataFrame, beside_arrays: bool, remarks: Remarks) -> pd.DataFrame:
    """Give each image its `split`, and its `path` from that split's root."""
    codes, folders = _folders(images["name"])
    outer = () if beside_arrays else layout.wrapping(set(folders))
    if outer:
        remarks.notes.append(f"The collection starts at {'/'.join(outer)!r}.")
    folders = [folder[len(outer) :] for folder in folders]
    if not (beside_arrays or layout.has_splits(set(folders))):
        return _rooted(images, "", outer)
    tops = np.array([folder[0] if folder else "" for folder in folders], dtype=object)
    remarks.ignore("images outside the splits' folders", (tops == "")[codes].sum())
    parts = []
    for top, split in layout.split_names(sorted(set(tops) - {""})).items():
        if not layout.split_named(top):
            remarks.notes.append(f"Took {top!r} for a split, like the folders beside it.")
        root = (*outer, top, *layout.padding({f[1:] for f in folders if f[:1] == (top,)}, top))
        parts.append(_rooted(images[(tops == top)[codes]], split, root))
    return pd.concat(parts) if parts else _rooted(images[:0], "", ())


def label_by_folders(
    items: pd.DataFrame, source: str, remarks: Remarks
) -> tuple[pd.DataFrame, dict[str, list[str]] | None]:
    """Label the splits that have no labels yet by their folders; return the groups, if any."""
    groups: dict[str, list[str]] = {}
    parts = []
    for split, part in items.groupby("split", observed=True):
        if part["label"].isna().all():
            codes, folders = _folders(part["path"])
            where = source if len(part) == len(items) else f"the split {split!r}"
            classes, tree = layout.read_classes(set(folders), where, remarks.notes)
            groups = tree | groups
            part = part.assign(label=pd.Categorical([classes[f] for f in folders])[codes])
            if 0 < (stray := (part["label"] == "").sum()) < len(part):
                remarks.notes.append(
                    f"Images outside the class folders of {where} are unlabelled: {stray:,}."
                )
        parts.append(part)
    return pd.concat(parts), groups or None


def _folders(paths: pd.Series) -> tuple[np.ndarray, list[layout.Folder]]:
    """Return the distinct folders of some paths, and the index among them of each path's."""
    codes, distinct = pd.factorize(paths.str.replace(r"[^/]+$", "", regex=True))
    return codes, [tuple(folder.split("/")[:-1]) for folder in distinct]


def _rooted(images: pd.DataFrame, split: str, root: layout.Folder) -> pd.DataFrame:
    prefix = "".join(f"{name}/" for name in root)
    return images.assign(split=split, path=images["name"].str.removeprefix(prefix))
