"""The feature stage: plans jobs, and runs each as a Prefect task, on GPU workers if any exist."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from time import perf_counter
from typing import Generic, TypeVar

import numpy as np
import pandas as pd
from distributed import Future, get_worker
from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE

from ...analysis.diff import (
    DIGEST,
    digest_bytes,
    digest_columns,
    recall_also,
)
from ...errors import RefusedError, TypicaError
from ...phrases import counted
from ...storage.store.arrays import Group
from ...storage.store.extractors import Hardware
from ...storage.store.root import Store
from ...tasks.extraction import Job, Packed, extract_job, write_known
from ...tasks.training import sample
from ...vision.models.identity import Identity
from ..runtime.cluster import connection
from ..runtime.fanout import Window, cluster, submit_visibly
from ..runtime.progress import progress_bar, stage
from .diff import Diff
from .model import pretrained_head
from .settings import Plan

#: Images of each split on which a pretrained head judges the labels.
PILOT_IMAGES = 128

Value = TypeVar("Value")

_PACK_BYTES = 128 << 20
# A task costs the driver and the Prefect server some 50 ms each, however many workers there are.
_TASKS_A_SECOND = 10
_LARGEST_JOB = 16_384


def job_sizes(identity: Identity, images: int, threads: int, gpu: bool) -> tuple[int, int]:
    """Choose how many images an extraction job should have.

    Parameters
    ----------
    identity : Identity
        The store's model.
    images, threads : int
        The images to extract, and the threads that the cluster has for them.
    gpu : bool
        Whether those threads are on GPU workers.

    Returns
    -------
    least, most : int
        The fewest images that repay a task's overhead, and the most that a killed task may cost.
    """
    if not identity.family.reads_images:
        most = max(_PACK_BYTES // (4 * identity.width), 1)
        return most, most
    rate = 1000 if gpu else identity.family.cpu_rate  # Roughly, the images a second of one thread.
    least, most = (8, 512) if rate < 100 else (256, 4096)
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


class _Opaque(Generic[Value]):
    """Hides a value from Prefect, which would walk through dataclasses and tables and copy them.

    Prefect's own `quote` does not survive being pickled, and so cannot reach a worker.
    """

    def __init__(self, value: Value) -> None:
        self.value = value


@task(
    name="Extract",
    cache_policy=NO_CACHE,
    persist_result=False,
    retries=2,
    retry_delay_seconds=[1, 10],
    retry_condition_fn=lambda task, run, state: not isinstance(state.data, TypicaError),
)
def _extract(work: _Opaque[tuple[Job, Store, Group | None, bool]]) -> _Opaque[Packed]:
    job, store, known, gpu = work.value
    worker, start = get_worker(), perf_counter()
    packed = extract_job(job, store, known, Hardware(worker.state.nthreads, gpu))
    get_run_logger().info(
        "Worker %s extracted %d of %d images in %.1f s (%s); %d failed.",
        worker.name,
        packed.extracted,
        len(job.items),
        perf_counter() - start,
        packed.engine or store.identity.name,
        len(packed.problems),
    )
    return _Opaque(packed)


@dataclass
class Extraction:
    """Extracts the features of a table's rows, and counts what it has done.

    Attributes
    ----------
    store : Store
    run : Group
        The run's folder in the store.
    table : DataFrame
        `Diff.table`, in which each extracted row gets its digest and its place in a pack.
    extracted : int
        The images that went through the model.
    measured : int
        The images that had features already, and were only measured.
    problems : dict of int to str
        For each row of `table` that failed, the reason.
    engines, notes : set of str
        The engines that the workers used, and what they had to say about that.
    """

    store: Store
    run: Group
    table: pd.DataFrame
    extracted: int = 0
    measured: int = 0
    problems: dict[int, str] = field(default_factory=dict)
    engines: set[str] = field(default_factory=set)
    notes: set[str] = field(default_factory=set)

    def fill(self, rows: pd.Index, title: str = "Features") -> None:
        """Read those of `rows` that are not settled yet, and extract what no pack has."""
        rows = rows[self.table.loc[rows, "row"] < 0].difference(list(self.problems))
        if not len(rows):
            return
        cluster()  # Wait for workers, since the plan depends on which there are.
        gpu = connection().uses_gpus and self.store.identity.fidelity != "int8"
        window = Window(lambda job: self._submit(job, gpu), self._crashed, on_gpus=gpu)
        sizes = job_sizes(self.store.identity, len(rows), connection().threads(gpu), gpu)
        items = self.table.loc[rows].drop(columns=[*DIGEST, "pack", "row", "stamp", "same"])
        digests, places = np.zeros((len(self.table), 16), np.uint8), [self._measured]
        with progress_bar(title, len(rows), "images") as advance:
            for job, result in window.run(plan_jobs(items, *sizes)):
                packed: Packed = result.value
                digests[job.items.index] = packed.digests
                places.append(_places(packed.pack, packed.digests[packed.positions]))
                self._count(job, packed)
                advance(len(job.items))
        self._settle(rows.difference(list(self.problems)), digests, pd.concat(places))

    def _submit(self, job: Job, gpu: bool) -> Future:
        work = _Opaque((job, self.store, self._known, gpu))
        return submit_visibly(_extract, job.name, gpu, work=work)

    def _crashed(self, job: Job) -> Sequence[Job]:
        if len(job.items) > 1:
            return job.halves()
        self.problems[int(job.items.index[0])] = "it crashes the worker that reads it"
        return []

    def _count(self, job: Job, packed: Packed) -> None:
        self.extracted += packed.extracted
        self.measured += len(packed.positions) - packed.extracted
        self.problems |= {int(job.items.index[at]): why for at, why in packed.problems.items()}
        self.engines |= {packed.engine} - {""}
        self.notes |= {packed.note} - {""}

    def _settle(self, rows: pd.Index, digests: np.ndarray, places: pd.DataFrame) -> None:
        found = pd.DataFrame(digest_columns(digests[rows]))
        found = found.merge(places.drop_duplicates(DIGEST), on=DIGEST, how="left")
        for column in found:
            self.table.loc[rows, column] = found[column].array

    @cached_property
    def _stored(self) -> pd.DataFrame:
        """Where the store's packs have each content, also those of runs that were killed."""
        packs = self.store.packs
        places = [_places(*pack) for pack in packs.digests(packs.names())]
        return pd.concat([_places("", np.empty((0, 16), np.uint8)), *places], ignore_index=True)

    @cached_property
    def _measured(self) -> pd.DataFrame:
        """The rows of `_stored` that can be used as they are."""
        unmeasured = self.store.unmeasured_packs(sorted(self._stored["pack"].unique()))
        return self._stored[~self._stored["pack"].isin(unmeasured)]

    @cached_property
    def _known(self) -> Group | None:
        if self._stored.empty:
            return None
        # An image that was measured lies in its old pack too, until that is pruned.
        older = self._stored.drop(index=self._measured.index)
        places = pd.concat([self._measured.assign(pack="", row=-1), older]).drop_duplicates(DIGEST)
        known = self.run.child("known")
        write_known(known, digest_bytes(places), places["pack"].array, places["row"].to_numpy())
        return known


@stage("Features")
def extract_features(
    store: Store,
    run: Group,
    diff: Diff,
    plan: Plan,
    earlier: Sequence[Extraction],
) -> Extraction:
    """Give every readable image its features, from a pack that has them or else from the model.

    Parameters
    ----------
    store : Store
    run : Group
        The run's folder in the store.
    diff : Diff
        Its `table` is filled in.
    plan : Plan
        With a pretrained head, a sample is extracted first to test the labels.
    earlier : sequence of Extraction
        Earlier attempts of the same run, whose files need not be read again.

    Returns
    -------
    Extraction
    """
    table, extraction = diff.table, Extraction(store, run, diff.table)
    if earlier:
        recall_also(table, earlier[-1].table, store.packs.names())
    classes = plan.classes
    head = pretrained_head(store, classes, plan.settings.head)
    pilot = pilot_rows(table, classes) if head else table.index[:0]
    if head and (table["row"] < 0).sum() > 8 * len(pilot):
        extraction.fill(pilot, "Checking labels")  # Minutes, where the rest may take days.
    else:
        extraction.fill(table.index)
    if head:
        refuse_shuffled_labels(store, table.loc[pilot], classes, head)
    extraction.fill(table.index)
    if extraction.measured:
        images = counted(extraction.measured, "image")
        extraction.notes.add(f"Read {images} again to measure size and quality, without the model.")
    return extraction


def _places(pack: str, digests: np.ndarray) -> pd.DataFrame:
    rows = np.arange(len(digests), dtype=np.int32)
    return pd.DataFrame(digest_columns(digests) | {"row": rows}).assign(pack=pack)


def pilot_rows(table: pd.DataFrame, classes: list[str]) -> pd.Index:
    """A sample of each split's labelled rows, on which a pretrained head tests the labels."""
    splits = table[table["label"].isin(classes)].groupby("split", observed=True)
    return pd.concat([table[:0], *(sample(rows, PILOT_IMAGES) for _, rows in splits)]).index


def refuse_shuffled_labels(
    store: Store, pilot: pd.DataFrame, classes: list[str], head: tuple[np.ndarray, np.ndarray]
) -> None:
    """Raise RefusedError if a pretrained head scores the `pilot` rows of a split near chance."""
    chance = 1 / len(classes)
    for split, rows in pilot[pilot["row"] >= 0].groupby("split", observed=True):
        if len(rows) < 20 or len(classes) < 2:
            continue
        places = rows["pack"].to_numpy(str), rows["row"].to_numpy()
        features = store.packs.features(*places, store.identity.width)
        predicted = np.array(classes)[(features @ head[0].T + head[1]).argmax(axis=1)]
        accuracy = np.mean(predicted == rows["label"].to_numpy(str))
        if accuracy < chance + 0.15 * (1 - chance):
            raise RefusedError(
                f"The pretrained head agrees with {accuracy:.0%} of the labels of {split}, where "
                f"chance is {chance:.1%}, so they are probably in another order: "
                "correct them, or add --head fitted if they are right."
            )
