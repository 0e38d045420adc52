"""The stored format: its number, the fields of its records, and the columns of a split.

The store, the exports and the docs all follow the tables here. To add a column, append an entry to
`COLUMNS` with ``since=FORMAT + 1``, and write its values in one of the scoring tasks. `upgrade`
explains how the format itself may change.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...methods.audit.quality import MEASURES
from ...methods.keys import DIGEST_BYTES
from ...methods.neighbours import NEIGHBOURS
from ...methods.typicality.signature import signature_length
from ...phrases import markdown_table

FORMAT = 2

# A record has exactly the fields that are listed here, in this order, whatever fields the class
# that holds it in memory may have.

#: The attribute `typica` of the store's `zarr.json`.
ROOT_FIELDS = ("format", "model")
#: The root's `model`, which is the identity of the model that the store belongs to.
MODEL_FIELDS = (
    "name",
    "library",
    "width",
    "fidelity",
    "weights",
    "options",
    "sample_width",
    "frozen",
)
#: `packs/<id>.json`.
PACK_FIELDS = ("model", "digests", "made_by", "files")
#: `commits/<number>-<id>.json`.
COMMIT_FIELDS = (
    "format",
    "classes",
    "splits",
    "model",
    "zeroshot",
    "text",
    "packs",
    "settings",
    "summary",
    "batches",
    "emptied",
    "files",
    "number",
    "id",
    "time",
)
#: Each entry of a commit's `splits`.
SPLIT_FIELDS = ("name", "group", "rows", "width", "bounds", "chunk_rows", "source")

TEXT = np.dtypes.StringDType()

#: The length of each further dimension that a column may have, given the number of features.
DIMENSIONS: dict[str, Callable[[int], int]] = {
    "feature": lambda width: width,
    "bin": signature_length,
    "byte": lambda width: DIGEST_BYTES,
    "neighbour": lambda width: NEIGHBOURS,
    "measure": lambda width: len(MEASURES),
}


@dataclass(frozen=True)
class Column:
    """One array of a split, with a row for each image.

    Attributes
    ----------
    name : str
        The name of the array in the store, and of the column in the exports.
    dtype : data-type
        The type of its values.
    meaning : str
        What it holds, in plain sentences, which the docs show.
    since : int
        The first format in which every commit has this column. A commit of an earlier format may
        lack it, and the column then reads as `fill`.
    dimension : str or None
        A key of `DIMENSIONS`, if each image has several values. Only the array formats and the
        xarray dataset can hold such a column.
    exported : bool
        Whether the exports, `open_table` and `open_dataset` include it.
    gathered : bool
        Whether the stage that gathers the splits writes it. Otherwise scoring does.
    """

    name: str
    dtype: DTypeLike
    meaning: str
    _: KW_ONLY
    since: int
    dimension: str | None = None
    exported: bool = False
    gathered: bool = False

    @property
    def fill(self) -> Any:
        """The value that stands for missing data, which follows from the type."""
        return fill_value(self.dtype)

    @property
    def dims(self) -> tuple[str, ...]:
        """The names of its dimensions."""
        return ("image", self.dimension) if self.dimension else ("image",)

    def shape(self, rows: int, width: int) -> tuple[int, ...]:
        """Its shape in a split of `rows` images with `width` features each."""
        return (rows, DIMENSIONS[self.dimension](width)) if self.dimension else (rows,)


# Exports keep this order, so a new column goes at the end.
_TABLE = (
    Column(
        "path",
        TEXT,
        "The image's path, relative to the root of its split. "
        "For a `.npz` source it is the image's name, or else its row number.",
        since=1,
        exported=True,
        gathered=True,
    ),
    Column(
        "label",
        TEXT,
        "The name of the image's class as you wrote it. It is empty for an unlabelled image.",
        since=1,
        exported=True,
        gathered=True,
    ),
    Column("predicted", TEXT, "The name of the predicted class.", since=1, exported=True),
    Column(
        "semantic_value",
        np.float32,
        "The image's score (logit) for its label's class, or else for the predicted class.",
        since=1,
        exported=True,
    ),
    Column(
        "distance",
        np.float32,
        "The image's distance from the prototype of its label's class, "
        "or else of the predicted class.",
        since=1,
        exported=True,
    ),
    Column(
        "typicality",
        np.float32,
        "How typical the image is of its class, from 0 to 1, where 1 is the most typical.",
        since=1,
        exported=True,
    ),
    Column(
        "suspicion",
        np.float32,
        "A score from 0 to 1 that is higher when the label is more likely to be wrong.",
        since=1,
        exported=True,
    ),
    Column("suggested_label", TEXT, "The name of the likelier class.", since=1, exported=True),
    Column(
        "review",
        bool,
        "Whether the label is suspicious enough to be worth a look. "
        "It is false for an image that is off topic or has a defect.",
        since=1,
        exported=True,
    ),
    Column(
        "features",
        np.float32,
        "The numbers that the model gives for the image.",
        since=1,
        dimension="feature",
        exported=True,
        gathered=True,
    ),
    Column(
        "signature",
        np.float32,
        "A short description of the image, relative to the prototype of the predicted class.",
        since=1,
        dimension="bin",
        exported=True,
    ),
    Column(
        "class_index",
        np.int32,
        "The place of the label among the commit's classes, or -1 if it is not among them.",
        since=1,
        gathered=True,
    ),
    Column(
        "digest",
        np.uint8,
        "The first 16 bytes of the SHA-256 of the image's content. Samples derive from it.",
        since=1,
        dimension="byte",
        gathered=True,
    ),
    Column(
        "stamp",
        np.uint64,
        "A hash of the file's size and its ETag or times. "
        "While that stays the same, the file is not read again.",
        since=1,
        gathered=True,
    ),
    Column(
        "pack",
        TEXT,
        "The name of the pack that holds the image's features and its thumbnail.",
        since=1,
        gathered=True,
    ),
    Column("row", np.int32, "The image's row in that pack.", since=1, gathered=True),
    Column(
        "neighbours",
        np.int32,
        "The rows of `train` that are nearest to the image, the nearest first. "
        "Where copies would fill the list, it holds one image of each other group.",
        since=1,
        dimension="neighbour",
    ),
    Column(
        "neighbour_similarity",
        np.float32,
        "The cosine between the image and each of its neighbours.",
        since=1,
        dimension="neighbour",
    ),
    Column("nearest", np.int64, "The row of `train` that is nearest to the image.", since=1),
    Column("nearest_similarity", np.float32, "The cosine with that neighbour.", since=1),
    Column("predicted_index", np.int32, "The predicted class by its number.", since=1),
    Column("fit", np.float32, "The score of which `typicality` is the percentile.", since=1),
    Column("split", TEXT, "The name of the image's split.", since=2, exported=True, gathered=True),
    Column(
        "confidence",
        np.float32,
        "The chance, from 0 to 1, that the predicted class is right. "
        "Outside `train`, it allows for the chance that the image is of a new class.",
        since=2,
        exported=True,
    ),
    Column(
        "off_topic",
        np.float32,
        "A score from 0 to 1 that is higher when the image is more likely to belong to no class. "
        "Above 0.5, the image is a finding unless it has a defect.",
        since=2,
        exported=True,
    ),
    Column(
        "copy_group",
        TEXT,
        "The name of the image's group of copies. It is empty if the image has no copy.",
        since=2,
        exported=True,
    ),
    Column(
        "width",
        np.int32,
        "The upright image's width in pixels, or -1 if it is unknown.",
        since=2,
        exported=True,
        gathered=True,
    ),
    Column("height", np.int32, "Its height likewise.", since=2, exported=True, gathered=True),
    Column(
        "file_size",
        np.int64,
        "The size of the image's file or array in bytes, or -1 if it is unknown.",
        since=2,
        gathered=True,
    ),
    Column(
        "quality",
        np.float32,
        "The image's contrast, highlight, shadow, clipping and sharpness. "
        "A measure that is unknown is NaN.",
        since=2,
        dimension="measure",
        gathered=True,
    ),
    Column(
        "defect",
        np.int8,
        "What is wrong with the pixels, as a place in the list blank, dark, overexposed, blurred, "
        "tiny. It is -1 if nothing is.",
        since=2,
    ),
    Column("defect_score", np.float32, "How bad that defect is, from 0 to 1.", since=2),
    Column(
        "group_key",
        np.uint64,
        "A number that an image shares with its copies and with no other image. "
        "Folds derive from it.",
        since=2,
    ),
    Column("keep", bool, "Whether the image stays when its copies are removed.", since=2),
    Column("outlier", bool, "Whether `off_topic` is high enough to be a finding.", since=2),
    Column(
        "runner_up_index",
        np.int32,
        "The likeliest class after the predicted one, by its number, or -1 if there is none.",
        since=2,
    ),
    Column(
        "novelty",
        np.float32,
        "The chance that the image is of a class that `train` lacks. In `train` it is 0.",
        since=2,
    ),
    Column(
        "proposed_class",
        TEXT,
        "The name of the group of new images that the image is in. It is empty if there is none.",
        since=2,
    ),
)

#: Every column of a split, by name.
COLUMNS = {column.name: column for column in _TABLE}


def fill_value(dtype: DTypeLike) -> Any:
    """Return the value that stands for missing data in an array of some type.

    It is NaN, -1, the largest unsigned number, False or empty text. Other programs see it where a
    chunk is lost, so it must not pass for a result, as zero would.
    """
    dtype = np.dtype(dtype)
    if dtype.kind == "u":
        return np.iinfo(dtype).max
    return {"f": np.nan, "i": -1, "b": False}.get(dtype.kind, "")


def exported_columns() -> list[Column]:
    """Return the columns that the array formats and the xarray dataset hold, in order."""
    return [column for column in COLUMNS.values() if column.exported]


def table_columns() -> tuple[str, ...]:
    """Return the names of the exported columns that have one value for each image, in order."""
    return tuple(column.name for column in exported_columns() if not column.dimension)


def markdown(exported: bool) -> str:
    """Describe some of the columns for the docs.

    Parameters
    ----------
    exported : bool
        Whether to list the exported columns, or those that only the store holds.

    Returns
    -------
    str
        A Markdown table with each column's name, type and meaning.
    """
    rows = []
    for column in COLUMNS.values():
        if column.exported == exported:
            kind = "text" if column.dtype is TEXT else np.dtype(column.dtype).name
            kind += f" for each `{column.dimension}`" if column.dimension else ""
            rows.append((f"`{column.name}`", kind, column.meaning))
    return markdown_table(("Column", "Type", "Meaning"), rows)
