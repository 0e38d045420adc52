"""Labels that come from a table: one that the user names, or one of ImageNet's own.

A table is joined to the images however it spells their paths. Labels that come from the names of
folders are the subject of `layout`.
"""

import io
import posixpath
import re
from collections.abc import Iterator, Mapping

import pandas as pd

from ...errors import TypicaError
from ...phrases import listed
from ..export import ESCAPE
from ..files import read_input
from ..tables import parse_table
from ..urls import absolute, resolve
from .entries import IMAGE, Diagnostics, Origin, to_frame
from .formats import archive_pattern
from .inventory import inventory, list_archives
from .layout import split_named, storable, stored_splits
from .reading import read_files

_KAGGLE_TABLE = "LOC_val_solution.csv"
_GROUND_TRUTH = "ILSVRC2012_validation_ground_truth.txt"
_VALIDATION_IMAGE = r"(?:^|/)ILSVRC2012_val_\d{8}\.[^/]*$"

#: A table that has this value in this column lists the whole collection, as `clean` writes it.
UNLISTED, LEFT_OUT = "unlisted_files", "left out"
_OPTIONAL = ("split", "source_split", "source", UNLISTED)

_ALIASES = {
    "path": (
        *("file path", "image path", "relative path", "file name", "file", "image name"),
        *("image file", "image id", "image", "img", "name", "id"),
    ),
    "label": ("class", "class name", "label name", "labels", "category", "target"),
}


def label_items(
    items: pd.DataFrame,
    files: pd.DataFrame,
    given: str | None,
    remembered: Mapping[str, str | None],
    split: str | None,
    default: str,
    diagnostics: Diagnostics,
) -> pd.DataFrame:
    """Label the items by the given table, or else each split by the table that a store remembers.

    Parameters
    ----------
    items : DataFrame
        The images, with `name`, `split` and `path`.
    files : DataFrame
        All the source's entries, among which ImageNet's own labels may lie.
    given : str or None
        The URL of the table that the user named.
    remembered : mapping
        The URL of each split's table, or None. It is empty if a table is given.
    split : str or None
        The split that is meant where a row fits images of several.
    default : str
        The split that a source without splits would become.
    diagnostics : Diagnostics
        Receives notes on rows without an image and images without a row.

    Returns
    -------
    DataFrame
        The items with a `label`, which may be missing in the splits that no table mentions.
        A table that lists the whole collection leaves only its own images.

    Raises
    ------
    TypicaError
        If a table cannot be read, names no image, or is ambiguous.
    """
    urls = sorted(set(filter(None, remembered.values())))
    if not urls:
        return _label_by_table(items, files, given, split, default, diagnostics)
    diagnostics.notes.extend(
        f"Took the labels from {url}, which the store remembers." for url in urls
    )
    try:
        if len(set(remembered.values())) == 1:
            return _label_by_table(items, files, urls[0], split, default, diagnostics)
        parts = []
        for name in items["split"].unique():
            table = remembered[storable(name)]
            labelled = _label_by_table(items, files, table, name, default, diagnostics)
            parts.append(labelled[items["split"][labelled.index] == name])
        return pd.concat(parts)
    except TypicaError as error:
        raise TypicaError(
            f"{error} The store remembers that table: --labels names another, "
            "and --clear labels forgets it."
        ) from error


def _label_by_table(
    items: pd.DataFrame,
    files: pd.DataFrame,
    labels: str | None,
    split: str | None,
    default: str,
    diagnostics: Diagnostics,
) -> pd.DataFrame:
    """Set `label` throughout each split that a table mentions. Elsewhere it may stay missing."""
    items = items if "label" in items else items.assign(label=pd.Series(dtype="str"))
    if labels:
        where, table = labels, _read(labels)
    else:
        flat = items["path"].str.contains(_VALIDATION_IMAGE)
        if not flat.any() or items["path"][flat].str.contains("/").any():
            return items
        if (found := _imagenet_labels(files)) is None:
            diagnostics.notes.append(
                "ImageNet's validation images are unlabelled: "
                f"give --labels the devkit or {_KAGGLE_TABLE}."
            )
            return items
        where, table = found
        diagnostics.notes.append(f"Took the validation labels from {where}.")
    whole = UNLISTED in table and bool((table[UNLISTED] == LEFT_OUT).any())
    given, unmatched = (
        _join_exactly(items, table, where, default) if whole else _join(items, table, where, split)
    )
    if unmatched:
        diagnostics.notes.append(
            f"Rows of {where} without a file: {len(unmatched):,} ({listed(unmatched)})."
        )
    if whole:
        return _only_listed(items, given, where, diagnostics)
    label = given["label"].reindex(items.index)
    covered = items["split"].isin(items["split"][given.index].unique())
    bare = items["name"][label.isna() & covered]
    if len(bare):
        diagnostics.notes.append(
            f"Images without a row in {where}, left unlabelled: {len(bare):,} ({listed(bare)})."
        )
    items = items.assign(label=label.fillna("").where(covered, items["label"].astype("str")))
    if (items["split"] == "").all() and (given["split"] != "").any():
        named = given["split"].reindex(items.index).fillna("")
        items = items.assign(split=named.where(named != "", "unlabelled"))
    return items


def _only_listed(
    items: pd.DataFrame, given: pd.DataFrame, where: str, diagnostics: Diagnostics
) -> pd.DataFrame:
    """The items that have a row, in the split that it names, and with the path that a run gives."""
    if len(bare := items["name"].drop(index=given.index)):
        diagnostics.notes.append(
            f"Images without a row in {where}, left out as it says: {len(bare):,} ({listed(bare)})."
        )
    items, moved = items.loc[given.index], given["split"] != given["source_split"]
    path = items["path"].mask(moved, given["source_split"] + "/" + items["path"])
    return items.assign(label=given["label"], split=given["split"], path=path)


def _read(url: str) -> pd.DataFrame:
    """Return `path`, `label` and `split` from a table, or from ImageNet's devkit."""
    fs, path = resolve(url)
    name = posixpath.basename(path)
    named_like_imagenet = name == _KAGGLE_TABLE or re.search(archive_pattern(), name)
    if name == _GROUND_TRUTH and fs.exists(path):
        url = posixpath.dirname(absolute(url))
    elif not (fs.exists(path) and (fs.isdir(path) or named_like_imagenet)):
        return parse_table(read_input(url), url, ["path", "label"], _OPTIONAL, _ALIASES)
    found = _imagenet_labels(inventory(absolute(url), (), Diagnostics()))
    if found is None:
        raise TypicaError(
            f"{url} is not ImageNet's devkit: give --labels a CSV, TSV or Parquet file instead."
        )
    return found[1]


def _join(
    items: pd.DataFrame, table: pd.DataFrame, where: str, chosen: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """Return the `label` and `split` of the items that rows name, and the rows that name none.

    The most exact spelling wins: the path in the source, the path in the split, the file's
    name, each also without its ending; then the same with the row's leading folders left off.
    """
    splits = table["split"].map({s: split_named(s) or s for s in table["split"].unique()})
    paths = tidy_paths(table["path"])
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
    return _matched(matches, items, table, where)


def _join_exactly(
    items: pd.DataFrame, table: pd.DataFrame, where: str, default: str
) -> tuple[pd.DataFrame, list[str]]:
    """Do as `_join` for a table that typica wrote, where a guess could bring a dropped file back.

    The table may cover several sources. One that has no splits is known by the split `default`.
    """
    for name in ("path", "label"):
        escaped = table[name][table[name].str.startswith("'")]
        table.loc[escaped.index, name] = escaped.str.replace(ESCAPE, "", regex=True)
    table = table.assign(split=table["split"].replace("", default))
    table["source_split"] = table["source_split"].mask(table["source_split"] == "", table["split"])
    keys, splits = _tidy(items["path"]).str.strip(), stored_splits(items).astype("str")
    has_splits = bool((splits != "").any())
    own = table["source_split"].isin(splits.unique() if has_splits else [default])
    table = table[table["source"].isin([*table["source"][own].unique(), ""])]
    paths = _tidy(table["path"])
    rows = table.assign(key=table["source_split"] + "/" + paths if has_splits else paths)
    keys = splits + "/" + keys if has_splits else keys
    rows = rows.rename_axis("line").reset_index()
    pairs = rows.merge(keys.rename("key").rename_axis("item").reset_index(), on="key")
    return _matched([pairs], items, table, where)


def _matched(
    matches: list[pd.DataFrame], items: pd.DataFrame, table: pd.DataFrame, where: str
) -> tuple[pd.DataFrame, list[str]]:
    """Check pairs of a table's `line` and an `item`, and give each item its row."""
    if not sum(map(len, matches)):
        raise TypicaError(
            f"No row of {where} names an image of the source (rows: {listed(table['path'])}; "
            f"images: {listed(items['path'])}): give paths relative to the source."
        )
    pairs = pd.concat(matches, ignore_index=True)
    _require_one_to_one(pairs, items, where)
    unmatched = table["path"][~table.index.isin(pairs["line"])].tolist()
    return pairs.drop_duplicates("item").set_index("item"), unmatched


def tidy_paths(paths: pd.Series) -> pd.Series:
    """Bring the paths of a table to one form, with forward slashes and none at the start."""
    return _tidy(paths.str.replace("\\", "/")).str.replace(r"^(?:\.?/)+", "", regex=True)


def _tidy(paths: pd.Series) -> pd.Series:
    """Normalise paths, as macOS and spreadsheets compose an accented letter differently."""
    odd = ~paths.str.isascii()
    return paths.mask(odd, paths[odd].str.normalize("NFC").str.replace("\xa0", " "))


def _spellings(items: pd.DataFrame) -> Iterator[pd.Series]:
    """Yield the ways in which a table may name the items, the most exact first."""

    def forms() -> Iterator[pd.Series]:
        yield _tidy(items["name"])
        yield (path := _tidy(items["path"]))
        yield items["split"].astype("str") + "/" + path
        yield path.str.replace(r"(?s)^.*/", "", regex=True)

    yield from forms()
    yield from (form.str.replace(IMAGE, "", regex=True) for form in forms())


def _require_one_to_one(pairs: pd.DataFrame, items: pd.DataFrame, where: str) -> None:
    """Refuse a row that fits several images, and rows that disagree on one image."""
    if len(vague := pairs[pairs.duplicated("line", keep=False)]):
        line, key = vague.iloc[0][["line", "key"]]
        files = items.loc[vague["item"][vague["line"] == line]]
        names = files["name"].mask(files["name"].duplicated(keep=False), files["split"])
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


def _imagenet_labels(files: pd.DataFrame) -> tuple[str, pd.DataFrame] | None:
    """Find Kaggle's table or the devkit among some files. Return its name and its labels."""
    names = files["name"]
    if (table := files[_called(names, _KAGGLE_TABLE)][:1]).size:
        ((name, data),) = read_files(table).items()
        return name, _kaggle_labels(data, name)
    if (truth := names[_called(names, _GROUND_TRUTH)]).size:
        name = truth.iloc[0]
        meta = posixpath.join(posixpath.dirname(name), "meta.mat")
        contents = read_files(files[names.isin([name, meta])])
        return name, _devkit_labels(contents[name], contents.get(meta, b""), name)
    packed = names.str.contains("devkit_t12") & names.str.contains(archive_pattern())
    if (devkit := files[packed & (files["member"] != b"")]).size:
        entry = devkit.iloc[0]
        origin = Origin.of_file(Origin.unpack(entry["origin"]).url, entry["member"])
        return _imagenet_labels(to_frame(list_archives([(origin, int(entry["stamp"]))])[0]))
    return None


def _kaggle_labels(data: bytes, where: str) -> pd.DataFrame:
    """Each row lists an image's boxes, every one led by the same WordNet id."""
    table = parse_table(data, where, ["ImageId", "PredictionString"])
    ids = table["PredictionString"].str.replace(r"\s.*", "", regex=True)
    return pd.DataFrame({"path": table["ImageId"], "label": ids, "split": ""})


def _called(names: pd.Series, name: str) -> pd.Series:
    return (names == name) | names.str.endswith(f"/{name}")


def _devkit_labels(truth: bytes, meta: bytes, where: str) -> pd.DataFrame:
    """Line n holds image n's class in the devkit's own numbering, which no model uses."""
    from scipy.io import loadmat

    try:
        synsets = loadmat(io.BytesIO(meta), squeeze_me=True)["synsets"]
        ids = {int(synset["ILSVRC2012_ID"]): str(synset["WNID"]) for synset in synsets}
        labels = [ids[int(number)] for number in truth.split()]
    except Exception as error:  # SciPy has several of its own for a missing or damaged file.
        raise TypicaError(
            f"{where} needs a matching meta.mat beside it to turn its numbers into classes: "
            "give the whole devkit, ILSVRC2012_devkit_t12."
        ) from error
    lines = range(1, len(labels) + 1)
    paths = [f"ILSVRC2012_val_{line:08d}" for line in lines]
    return pd.DataFrame({"path": paths, "label": labels, "split": ""}, index=lines)
