"""The main flow: from a collection to a commit that describes it."""

from collections.abc import Mapping
from dataclasses import replace
from time import perf_counter
from typing import Any

from prefect import flow

from ..errors import DamagedStoreError, TypicaError
from ..storage.store.arrays import Group
from ..storage.store.commits import Commit
from ..storage.store.health import require_whole
from ..storage.store.root import Store, until_committed
from ..storage.urls import absolute
from ..vision.models.identity import Device, Precision
from .options import RunOption
from .runtime.cluster import connect, connection
from .runtime.fanout import map_on_workers
from .runtime.progress import timed
from .stages.diff import Diff, compare_with_store, verify_store
from .stages.extract import Extraction, extract_features
from .stages.gather import gather_splits
from .stages.model import pretrained_head
from .stages.prepare import Preparation, prepare
from .stages.score import score_collection
from .stages.settings import Plan, settle, without_zeroshot
from .stages.summary import Outcome, RunSummary, publish, summarise
from .stages.training import claim_store


@flow(name="describe", flow_run_name="describe {source}", persist_result=False)
def describe(
    source: str,
    store: str,
    model: str | None = None,
    weights: str | None = None,
    precision: Precision | None = None,
    head: str | None = None,
    split: str | None = None,
    labels: str | None = None,
    hierarchy: str | None = None,
    device: Device = "auto",
    scheduler: str | None = None,
    workers: int | None = None,
    verify: bool = False,
    allow_removals: bool = False,
    clear: list[RunOption] | None = None,
    drop_split: list[str] | None = None,
) -> RunSummary:
    """Bring a store up to date with a collection: features, prototypes, scores and signatures.

    Args:
        source: The collection: a folder, archive or .npz file, as a path or URL.
        store: Where results are kept, as a path or URL.
        model: A timm name, a torchvision architecture, lenet, phog or gist. Empty keeps the
            store's own, which for a new store is DINOv2-small.
        weights: A file of your own weights for the model.
        precision: auto is the fastest faithful engine, float32 the exact reference.
        head: auto, fitted, or a file that lists the classes of the network's own head. This, the
            labels and the hierarchy stay as the store has them if they are left empty.
        split: The one split to read, or the name for a source that has none.
        labels: A table of paths and labels, or ImageNet's devkit.
        hierarchy: A table of classes and groups, for classes that have no training images.
        device: Where the network runs. auto uses GPU workers if there are any.
        scheduler: The address of a Dask scheduler. Empty starts a local cluster.
        workers: Processes in the local cluster. Empty uses all the cores.
        verify: Read every chunk of the store, and rebuild what is damaged.
        allow_removals: Go on even if over half of a split's stored images are gone.
        clear: Options that the store remembers, to set back to their defaults.
        drop_split: Splits from other sources, to remove from the store.
    """
    parameters = dict(locals())
    start = perf_counter()
    surveys: list[Preparation] = []
    extractions: list[Extraction] = []

    def attempt() -> Outcome:
        # The source is listed anew too, or the slower of two runs would undo what the other saw.
        surveys[:] = [prepare(parameters, map_on_workers, again=bool(surveys))]
        return _update(parameters, surveys[0], extractions)

    with timed() as timings, connect(scheduler, absolute(source), device=device, workers=workers):
        outcome = until_committed(attempt)
    summary = summarise(outcome, extractions, timings, start)
    publish(summary)
    return summary


def _update(
    parameters: Mapping[str, Any], found: Preparation, extractions: list[Extraction]
) -> Outcome:
    """Build on the commit that the survey found. `extractions` holds earlier attempts' work."""
    previous, verify, notes = found.previous, parameters["verify"], list(found.listing.notes)
    connection().require_device()
    # Nothing is written to a new store until the guards that need no features have passed.
    store = found.store or Store(absolute(parameters["store"]), found.choice.identity)
    with store.building_on(previous):
        if found.store and verify:
            connection().require_reach(store.url)
            notes += verify_store(store)
        elif previous:
            require_whole(store, previous)
        one, dropped = parameters["split"] is not None, parameters["drop_split"] or ()
        state = compare_with_store(store, found, one, dropped, verify, parameters["allow_removals"])
        plan = settle(state, found, parameters)
        notes += plan.notes
        if not found.store and store.identity.weights != "untrained":
            pretrained_head(store, state.classes(state.table), plan.settings.head)

        store = claim_store(store.url, found)
        connection().require_reach(store.url)
        with store.running() as run:
            extraction = extract_features(store, run, state, plan.settings.head, extractions)
            extractions.append(extraction)
            store.require_latest(previous)
            failures, summary = state.failures(extraction.problems)
            if previous and not (verify or plan.changed or state.differs(summary)):
                return Outcome(store, previous, state, failures, notes)
            draft = _compute(store, run, state, plan, notes)
            draft = replace(draft, settings=plan.settings.to_record(), summary=summary)
            return Outcome(store, store.commit(draft, after=previous), state, failures, notes)


def _compute(store: Store, run: Group, state: Diff, plan: Plan, notes: list[str]) -> Commit:
    """Everything after the features. Returns the draft of a commit, and adds to `notes`."""
    draft = gather_splits(store, run, state)
    notes += score_collection(draft, pretrained_head(store, draft.classes, plan.settings.head))
    if not (plan.zeroshot and plan.settings.zeroshot):
        return draft
    from .stages.zeroshot import fit_zeroshot  # Most runs need not import it.

    try:
        notes += fit_zeroshot(draft, plan.settings.zeroshot, run.child("zeroshot"))
    except TypicaError as error:
        if plan.new_hierarchy or isinstance(error, DamagedStoreError):
            raise
        notes.append(without_zeroshot(error))
        return draft
    return replace(draft, zeroshot=run.child("zeroshot"))
