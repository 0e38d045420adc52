"""What a cleaned collection holds, where it may go, and its form as a label table."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from ...errors import TypicaError
from ...phrases import listed
from ..decisions.collection import DecidedCollection
from ..export import write_table
from ..files import PARTIAL, require_not_input
from ..sources.labels import LEFT_OUT, UNLISTED
from ..store.commits import TRAIN, Commit
from ..urls import absolute, is_local, resolve

_BLOCK_ROWS = 1 << 16
_TABLES = (".csv", ".parquet")
_OTHER_FILE = r"(?i)\.(?:tsv|txt|jsonl?|xlsx?|npz|zarr|zip|tar|tgz|gz|html)$"


def decided_images(collection: DecidedCollection) -> pd.DataFrame:
    """Describe every image of a collection, as its owner's decisions leave it.

    Parameters
    ----------
    collection : DecidedCollection

    Returns
    -------
    DataFrame
        A row for each position. It has the `source_split`, `path` and `source_label` that the
        source gives the image, its decided `split` and `label`, and whether it is `dropped`.
        An automatic change also sets its `reason`, which is a kind of finding, and for a copy the
        position of the `keeper` that stays.
    """
    outcome, positions = collection.outcome, np.arange(collection.size)
    blocks = np.split(positions, range(_BLOCK_ROWS, len(positions), _BLOCK_ROWS))
    splits, paths = (
        pd.concat(pd.Series(collection.read_source(name, at).tolist(), at, "str") for at in blocks)
        for name in ("split", "path")
    )
    return pd.DataFrame(
        {
            "source_split": splits,
            "path": paths,
            "source_label": pd.array(outcome.images.names, "str").take(outcome.images.labels),
            "split": splits.mask(outcome.joins, TRAIN),
            "label": pd.array(list(outcome.numbers), "str").take(outcome.labels),
            "dropped": outcome.dropped.copy(),
            "reason": "",
            "keeper": -1,
        }
    )


def is_table(output: str) -> bool:
    """Return whether an output's name asks for a label table, and not for a folder."""
    return output.lower().endswith(_TABLES)


def require_free(output: str, commit: Commit, inputs: Iterable[str] = ()) -> None:
    """Refuse an output that exists, or that would become a part of the store or of its source.

    Parameters
    ----------
    output : str
        A table's path or URL, or a folder's path. An empty folder counts as free.
    commit : Commit
    inputs : iterable of str
        Further folders of images.

    Raises
    ------
    TypicaError
        If the output is not free.
    """
    require_not_input(output, commit)
    fs, path = resolve(output)
    if not is_table(output) and (not is_local(fs) or re.search(_OTHER_FILE, output)):
        raise TypicaError(f"Cannot write {output}: name a folder on a disk, a .csv or a .parquet.")
    sources = [] if is_table(output) else [*commit.sources.values(), *inputs]
    for folder in filter(None, [commit.store, *sources]):
        real = [p if "://" in p else os.path.realpath(p) for p in (absolute(output), folder)]
        if f"{real[0]}/".startswith(f"{real[1]}/"):
            raise TypicaError(f"{output} lies inside {folder}: name a place outside it.")
    if not (fs.exists(path) or (is_local(fs) and os.path.lexists(path))):
        return
    if is_table(output) or not fs.isdir(path):
        raise TypicaError(f"{output} exists already, and is never replaced: give a new name.")
    if names := sorted(child.name for child in Path(path).iterdir()):
        left = all(name.endswith(PARTIAL) for name in names)
        remedy = "delete what an interrupted `clean` left" if left else "name a new or empty folder"
        raise TypicaError(f"{output} holds {listed(names)}: {remedy}.")


def write_label_table(images: pd.DataFrame, commit: Commit, output: str) -> list[str]:
    """Write a table that `--labels` reads back as exactly these images.

    Parameters
    ----------
    images : DataFrame
        The rows of `decided_images` that stay.
    commit : Commit
    output : str
        The path or URL of a .csv or .parquet file.

    Returns
    -------
    list of str
        Notes for the user.
    """
    table, notes, sources = images[["split", "path", "label"]], [], commit.sources
    moved = images["split"] != images["source_split"]
    if len(set(sources.values())) > 1:
        table = table.assign(source=images["source_split"].map(sources))
        if (stay := moved & (table["source"] != sources[TRAIN])).any():
            table["split"] = table["split"].mask(stay, images["source_split"])
            moved &= ~stay
            notes.append(
                f"A table cannot move images to another source, so {stay.sum():,} that you added "
                "to train stay in their own split: write a folder to move them."
            )
    if moved.any():
        table = table.assign(source_split=images["source_split"])
    if padded := [name for name in images["label"].unique() if name != name.strip()]:
        notes.append(f"--labels will ignore the spaces at the ends of {listed(padded)}.")
    table = table.assign(**{UNLISTED: LEFT_OUT})
    require_free(output, commit)
    write_table(
        output,
        (
            {name: part[name].to_numpy(object) for name in table.columns}
            for part in blocks_of(table)
        ),
    )
    return notes


def blocks_of(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Cut a table into parts whose rows are few enough to become Python objects."""
    return (table[start : start + _BLOCK_ROWS] for start in range(0, len(table), _BLOCK_ROWS))
