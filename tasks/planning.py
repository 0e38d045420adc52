"""The planner: from the images that need work to jobs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..vision.identity import PRECOMPUTED, Identity

_PACK_BYTES = 128 << 20
# A task costs the driver and the Prefect server some 50 ms each, however many workers there are.
_TASKS_A_SECOND = 10
_LARGEST_JOB = 16_384


@dataclass(frozen=True)
class Job:
    """Some rows of a listing, for one task."""

    name: str
    items: pd.DataFrame

    def halves(self) -> list["Job"]:
        middle = len(self.items) // 2
        return [Job(self.name, part) for part in (self.items[:middle], self.items[middle:])]


def job_sizes(identity: Identity, images: int, threads: int, gpu: bool) -> tuple[int, int]:
    """The fewest images that repay a task's overhead, and the most that a kill may cost."""
    if identity.library == PRECOMPUTED:
        most = max(_PACK_BYTES // (4 * identity.width), 1)
        return most, most
    slow = identity.library in ("timm", "torchvision") and not gpu
    least, most = (8, 512) if slow else (256, 4096)
    rate = 20 if slow else 1000 if gpu else 200  # Roughly, the images a second of one thread.
    # Several jobs for each thread keep all of them busy until the end.
    share = images // max(threads, 1)
    least, most = np.clip([share // 12, share // 4], [least, 2 * least], [most // 2, most]).tolist()
    # A large cluster would finish them faster than they can be handed out.
    paced = min(rate * threads // _TASKS_A_SECOND, share, _LARGEST_JOB)
    return max(least, paced), max(most, paced)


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
