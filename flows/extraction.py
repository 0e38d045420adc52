"""The feature stage: one Prefect task for each class, on GPU workers where there are any."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from distributed import Future, get_worker
from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE

from ..errors import TypicaError
from ..storage.arrays import Group
from ..storage.store import Store
from ..tasks import guards
from ..tasks.extraction import Packed, extract_job
from ..tasks.heads import pretrained_head
from ..tasks.models import Seat
from ..tasks.planning import Job, job_sizes, plan_jobs
from ..tasks.recalling import DIGEST, digest_bytes, digest_columns, recall_also
from .cluster import connection
from .comparison import Comparison
from .fanout import cluster, submit_visibly
from .progress import progress_bar
from .stages import stage
from .window import Window


class _Sealed:
    """Prefect walks through and copies dataclasses and tables. It leaves other objects alone."""

    def __init__(self, *values: Any) -> None:
        self.values = values


@task(
    name="Extract",
    cache_policy=NO_CACHE,
    persist_result=False,
    retries=2,
    retry_delay_seconds=[1, 10],
    retry_condition_fn=lambda task, run, state: not isinstance(state.data, TypicaError),
)
def _extract(work: _Sealed) -> _Sealed:
    job, store, known, gpu = work.values
    worker, start = get_worker(), perf_counter()
    packed = extract_job(job, store, known, Seat(worker.state.nthreads, gpu))
    get_run_logger().info(
        "Worker %s extracted %d of %d images in %.1f s (%s); %d failed.",
        *(worker.name, len(packed.positions), len(job.items), perf_counter() - start),
        *(packed.engine or store.identity.name, len(packed.problems)),
    )
    return _Sealed(packed)


@dataclass
class Extraction:
    """Gives rows of `table` their digest and their place in a pack, and keeps the tally."""

    store: Store
    run: Group
    table: pd.DataFrame
    extracted: int = 0
    #: Index in `table` to the reason.
    problems: dict[int, str] = field(default_factory=dict)
    engines: set[str] = field(default_factory=set)
    notes: set[str] = field(default_factory=set)

    def fill(self, rows: pd.Index, title: str = "Features") -> None:
        """Read those of `rows` that are not settled yet, and extract what no pack has."""
        rows = rows[self.table.loc[rows, "row"] < 0].difference(list(self.problems))
        if not len(rows):
            return
        cluster()
        gpu = connection().uses_gpus and self.store.identity.fidelity != "int8"
        window = Window(lambda job: self._submit(job, gpu), self._crashed, on_gpus=gpu)
        sizes = job_sizes(self.store.identity, len(rows), connection().threads(gpu), gpu)
        items = self.table.loc[rows].drop(columns=[*DIGEST, "pack", "row", "stamp", "same"])
        digests, places = np.zeros((len(self.table), 16), np.uint8), [self._stored]
        with progress_bar(title, len(rows), "images") as advance:
            for job, sealed in window.run(plan_jobs(items, *sizes)):
                packed: Packed = sealed.values[0]
                digests[job.items.index] = packed.digests
                places.append(_places(packed.pack, packed.digests[packed.positions]))
                self._count(job, packed)
                advance(len(job.items))
        self._settle(rows.difference(list(self.problems)), digests, pd.concat(places))

    def _submit(self, job: Job, gpu: bool) -> Future:
        work = _Sealed(job, self.store, self._known, gpu)
        return submit_visibly(_extract, job.name, gpu, work=work)

    def _crashed(self, job: Job) -> Sequence[Job]:
        if len(job.items) > 1:
            return job.halves()
        self.problems[int(job.items.index[0])] = "it crashes the worker that reads it"
        return []

    def _count(self, job: Job, packed: Packed) -> None:
        self.extracted += len(packed.positions)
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
        return pd.concat([_places("", np.empty((0, 16), np.uint8)), *places])

    @cached_property
    def _known(self) -> Group | None:
        if self._stored.empty:
            return None
        digests = np.sort(digest_bytes(self._stored).view("S16"), axis=0).view(np.uint8)
        known = self.run.child("known").make()
        known.put("digest", digests, ["content", "byte"])
        return known


@stage("Features")
def extract_features(
    store: Store,
    run: Group,
    state: Comparison,
    own_head: str | list[str],
    earlier: Sequence[Extraction],
) -> Extraction:
    """Give every readable image its features. Files that an `earlier` attempt read are not read."""
    table, extraction = state.table, Extraction(store, run, state.table)
    if earlier:
        recall_also(table, earlier[-1].table, store.packs.names())
    classes = state.classes(table)
    head = pretrained_head(store, classes, own_head)
    pilot = guards.pilot_rows(table, classes) if head else table.index[:0]
    if head and (table["row"] < 0).sum() > 8 * len(pilot):
        extraction.fill(pilot, "Checking labels")  # Minutes, where the rest may take days.
    else:
        extraction.fill(table.index)
    if head:
        guards.refuse_shuffled_labels(store, table.loc[pilot], classes, head)
    extraction.fill(table.index)
    return extraction


def _places(pack: str, digests: np.ndarray) -> pd.DataFrame:
    rows = np.arange(len(digests), dtype=np.int32)
    return pd.DataFrame(digest_columns(digests) | {"row": rows}).assign(pack=pack)
