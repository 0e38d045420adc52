"""The planner: which images need work, and in which jobs."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..storage.commits import Commit, Split
from ..vision.identity import PRECOMPUTED, Identity

#: The 128-bit content digest, as two columns that pandas can join on.
DIGEST = ["high", "low"]

_PACK_BYTES = 128 << 20


@dataclass(frozen=True)
class Job:
    """Some rows of a listing, for one task."""

    name: str
    items: pd.DataFrame

    def halves(self) -> list["Job"]:
        middle = len(self.items) // 2
        return [Job(self.name, part) for part in (self.items[:middle], self.items[middle:])]


def digest_columns(digests: np.ndarray) -> dict[str, np.ndarray]:
    """From digests of shape (rows, 16)."""
    return dict(zip(DIGEST, np.ascontiguousarray(digests).view("<u8").T, strict=True))


def digest_bytes(table: pd.DataFrame) -> np.ndarray:
    return np.ascontiguousarray(table[DIGEST].to_numpy("<u8")).view(np.uint8)


def stored_table(split: Split) -> pd.DataFrame:
    """What a split remembers of each image: its name, label, content and place in a pack."""
    text = {
        column: pd.concat(
            pd.Series(split.read(column, slice(start, start + (1 << 17))).tolist(), dtype="str")
            for start in range(0, split.rows, 1 << 17)
        ).array
        for column in ("path", "label", "pack")
    }
    numbers = {column: split.read(column) for column in ("stamp", "row")}
    table = pd.DataFrame(text | numbers | digest_columns(split.read("digest")))
    return table.assign(split=split.name)


def recall(items: pd.DataFrame, stored: pd.DataFrame | None, live: Collection[str]) -> pd.DataFrame:
    """Add `high`, `low`, `pack` and `row` to a listing. `row` is -1 where the file must be read.

    An image is recalled if its path and stamp are those stored, and its pack is among `live`.
    """
    table = items.assign(high=np.uint64(0), low=np.uint64(0), pack="", row=np.int32(-1))
    if stored is None:
        return table
    stored = stored[stored["pack"].isin(list(live))]
    keys = ["split", "path", "stamp"]
    pairs = items[keys].assign(place=items.index).merge(stored, on=keys)
    for column in (*DIGEST, "pack", "row"):
        table.loc[pairs["place"].to_numpy(), column] = pairs[column].array
    return table


def pending(items: pd.DataFrame, previous: Commit | None) -> pd.DataFrame:
    """The rows of a listing that a run would read. Those that only moved are not extracted."""
    if previous is None:
        return items
    stored = pd.concat(map(stored_table, previous.splits.values()), ignore_index=True)
    return items[recall(items, stored, previous.packs)["row"] < 0]


def job_sizes(identity: Identity, images: int, threads: int, gpu: bool) -> tuple[int, int]:
    """The fewest images that repay a task's overhead, and the most that a kill may cost."""
    if identity.library == PRECOMPUTED:
        most = max(_PACK_BYTES // (4 * identity.width), 1)
        return most, most
    slow = identity.library in ("timm", "torchvision") and not gpu
    least, most = (8, 512) if slow else (256, 4096)
    # Several jobs for each thread keep all of them busy until the end.
    share = images // max(threads, 1)
    return int(np.clip(share // 12, least, most // 2)), int(np.clip(share // 4, 2 * least, most))


def plan_jobs(items: pd.DataFrame, least: int, most: int) -> list[Job]:
    """One job a class, but a large class in parts and small ones together.

    Rows of an array or a compressed stream are cheap only in order, and are planned so.
    """
    in_order = items["sequence"] >= 0
    by_class = sorted(_class_jobs(items[~in_order], least, most), key=lambda job: -len(job.items))
    return [*_stream_jobs(items[in_order], most), *by_class]


def _class_jobs(items: pd.DataFrame, least: int, most: int) -> Iterator[Job]:
    names: list[str] = []
    waiting: list[np.ndarray] = []

    def merged() -> Job:
        name = names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"
        return Job(name, items.take(np.concatenate(waiting)))

    for label, rows in items.groupby("label", observed=True).indices.items():
        name, rows = str(label) or "unlabelled", np.asarray(rows)
        if len(rows) >= least:
            parts = np.array_split(rows, math.ceil(len(rows) / most))
            for number, part in enumerate(parts, 1):
                title = f"{name} ({number} of {len(parts)})" if len(parts) > 1 else name
                yield Job(title, items.take(part))
            continue
        names.append(name)
        waiting.append(rows)
        if sum(map(len, waiting)) >= least:
            yield merged()
            names, waiting = [], []
    if waiting:
        yield merged()


def _stream_jobs(items: pd.DataFrame, most: int) -> Iterator[Job]:
    # Such a pack mixes classes, and each block of a split may read from all: keep them few.
    most = max(most, len(items) // 256)
    for (split, _), stream in items.groupby(["split", "origin"], observed=True):
        stream = stream.sort_values("sequence")
        for rows in np.array_split(np.arange(len(stream)), math.ceil(len(stream) / most)):
            part = stream[rows[0] : rows[-1] + 1]
            first, last = part["sequence"].iloc[[0, -1]]
            yield Job(f"{split}, rows {first} to {last}", part)
