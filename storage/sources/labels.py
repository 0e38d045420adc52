"""Joining a table of labels to the images, however the table spells their paths."""

import posixpath
import re
from collections.abc import Iterator

import pandas as pd

from ...errors import TypicaError
from ...phrases import listed
from ..tables import read_table
from ..urls import absolute, resolve
from . import archives, imagenet
from .entries import Diagnostics
from .inventory import IMAGE, inventory
from .layout import split_named

_ALIASES = {
    "path": (
        *("file path", "image path", "relative path", "file name", "file", "image name"),
        *("image file", "image id", "image", "img", "name", "id"),
    ),
    "label": ("class", "class name", "label name", "labels", "category", "target"),
}


def label_by_table(
    items: pd.DataFrame,
    files: pd.DataFrame,
    labels: str | None,
    split: str | None,
    diagnostics: Diagnostics,
) -> pd.DataFrame:
    """Set `label` throughout each split that a table mentions. Elsewhere it may stay missing."""
    items = items if "label" in items else items.assign(label=pd.Series(dtype="str"))
    if labels:
        where, table = labels, _read(labels)
    else:
        flat = items["path"].str.contains(imagenet.VALIDATION_IMAGE)
        if not flat.any() or items["path"][flat].str.contains("/").any():
            return items
        if (found := imagenet.validation_labels(files)) is None:
            diagnostics.notes.append(
                "ImageNet's validation images are unlabelled: "
                f"give --labels the devkit or {imagenet.KAGGLE_TABLE}."
            )
            return items
        where, table = found
        diagnostics.notes.append(f"Took the validation labels from {where}.")
    given, unmatched = _join(items, table, where, split)
    if unmatched:
        diagnostics.notes.append(
            f"Rows of {where} without a file: {len(unmatched):,} ({listed(unmatched)})."
        )
    label = given["label"].reindex(items.index)
    if len(bare := items["name"][label.isna() & (covered := _in_splits(items, given))]):
        diagnostics.notes.append(
            f"Images without a row in {where}, left unlabelled: {len(bare):,} ({listed(bare)})."
        )
    items = items.assign(label=label.fillna("").where(covered, items["label"].astype("str")))
    if (items["split"] == "").all() and (given["split"] != "").any():
        named = given["split"].reindex(items.index).fillna("")
        items = items.assign(split=named.where(named != "", "unlabelled"))
    return items


def _in_splits(items: pd.DataFrame, some: pd.DataFrame) -> pd.Series:
    return items["split"].isin(items["split"][some.index].unique())


def _read(url: str) -> pd.DataFrame:
    """Return `path`, `label` and `split` from a table, or from ImageNet's devkit."""
    fs, path = resolve(url)
    name = posixpath.basename(path)
    if name == imagenet.GROUND_TRUTH and fs.exists(path):
        url = posixpath.dirname(absolute(url))
    elif not (fs.exists(path) and _is_imagenet(name, fs.isdir(path))):
        return read_table(url, ["path", "label"], ["split"], _ALIASES)
    found = imagenet.validation_labels(inventory(absolute(url), (), Diagnostics()))
    if found is None:
        raise TypicaError(
            f"{url} is not ImageNet's devkit: give --labels a CSV, TSV or Parquet file instead."
        )
    return found[1]


def _is_imagenet(name: str, is_folder: bool) -> bool:
    return is_folder or name == imagenet.KAGGLE_TABLE or bool(re.search(archives.SUFFIX, name))


def _join(
    items: pd.DataFrame, table: pd.DataFrame, where: str, chosen: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """Return the `label` and `split` of the items that rows name, and the rows that name none.

    The most exact spelling wins: the path in the source, the path in the split, the file's
    name, each also without its ending; then the same with the row's leading folders left off.
    """
    splits = table["split"].map({s: split_named(s) or s for s in table["split"].unique()})
    paths = _tidy(table["path"].str.replace("\\", "/")).str.replace(r"^(?:\.?/)+", "", regex=True)
    rows = pd.DataFrame({"key": paths, "label": table["label"], "split": splits})
    rows = rows.rename_axis("line").reset_index()
    has_splits = bool((items["split"] != "").any())
    matches = []
    while len(rows):
        for spelling in _spellings(items):
            pairs = rows.merge(spelling.rename("key").rename_axis("item").reset_index(), on="key")
            if has_splits:
                own = items["split"][pairs["item"]].astype("str").to_numpy()
                pairs = pairs[(pairs["split"] == "") | (pairs["split"] == own)]
                inside = pairs["item"].map(items["split"]) == chosen
                pairs = pairs[inside | ~pairs["line"].isin(pairs["line"][inside])]
            matches.append(pairs)
            rows = rows[~rows["line"].isin(pairs["line"])]
            if rows.empty:
                break
        if sum(map(len, matches)):
            # Shortening the rest would give a deleted file's label to a namesake elsewhere.
            break
        rows = rows[rows["key"].str.contains("/")]
        rows = rows.assign(key=rows["key"].str.replace(r"^[^/]*/", "", regex=True))
    if not sum(map(len, matches)):
        raise TypicaError(
            f"No row of {where} names an image of the source (rows: {listed(table['path'])}; "
            f"images: {listed(items['path'])}): give paths relative to the source."
        )
    pairs = pd.concat(matches, ignore_index=True)
    _refuse_doubt(pairs, items, where)
    unmatched = table["path"][~table.index.isin(pairs["line"])].tolist()
    return pairs.drop_duplicates("item").set_index("item")[["label", "split"]], unmatched


def _tidy(paths: pd.Series) -> pd.Series:
    """macOS and spreadsheets disagree on how an accented letter is composed."""
    odd = ~paths.str.isascii()
    return paths.mask(odd, paths[odd].str.normalize("NFC").str.replace("\xa0", " "))


def _spellings(items: pd.DataFrame) -> Iterator[pd.Series]:
    def forms() -> Iterator[pd.Series]:
        yield _tidy(items["name"])
        yield (path := _tidy(items["path"]))
        yield items["split"].astype("str") + "/" + path
        yield path.str.replace(r"(?s)^.*/", "", regex=True)

    yield from forms()
    yield from (form.str.replace(IMAGE, "", regex=True) for form in forms())


def _refuse_doubt(pairs: pd.DataFrame, items: pd.DataFrame, where: str) -> None:
    if len(vague := pairs[pairs.duplicated("line", keep=False)]):
        line, key = vague.iloc[0][["line", "key"]]
        files = items.loc[vague["item"][vague["line"] == line]]
        names = files["name"].where(files["name"].duplicated(keep=False).eq(False), files["split"])
        raise TypicaError(
            f"{key!r} on line {line} of {where} fits several images ({listed(names)}): "
            "give whole paths, a 'split' column or --split."
        )
    distinct = pairs.drop_duplicates(["item", "label", "split"])
    if len(clash := distinct[distinct.duplicated("item", keep=False)]):
        first, second = clash[clash["item"] == clash["item"].iloc[0]][:2].to_dict("records")
        raise TypicaError(
            f"Lines {first['line']} and {second['line']} of {where} disagree on {first['key']!r} "
            f"({first['label']!r} and {second['label']!r}): keep one row for each image."
        )
