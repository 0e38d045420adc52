"""The main flow: from a collection to a commit that describes it."""

from dataclasses import asdict, replace
from time import perf_counter

from prefect import flow

from ..storage.urls import absolute
from ..tasks.heads import pretrained_head
from ..vision.identity import Device, Precision
from .artifacts import publish
from .cluster import connect
from .comparison import compare_with_store
from .extraction import extract_features
from .fanout import spread_listing
from .gathering import gather_splits
from .models import claim_store
from .scoring import score_collection
from .settings import settle
from .stages import timed
from .summary import RunSummary
from .survey import survey
from .tally import summarise
from .upkeep import verify_store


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
) -> RunSummary:
    """Bring a store up to date with a collection: features, prototypes, scores and signatures.

    Args:
        source: The collection: a folder, archive or .npz file, as a path or URL.
        store: Where results are kept, as a path or URL.
        model: A timm name, a torchvision architecture, lenet, phog or gist. Empty keeps the
            store's own, which for a new store is DINOv2-small.
        weights: A file of your own weights for the model.
        precision: auto is the fastest faithful engine, float32 the exact reference.
        head: auto, fitted, or a file that lists the classes of the network's own head.
        split: The one split to read, or the name for a source that has none.
        labels: A table of paths and labels, or ImageNet's devkit.
        hierarchy: A table of classes and groups, for classes that have no training images.
        device: Where the network runs. auto uses GPU workers if there are any.
        scheduler: The address of a Dask scheduler. Empty starts a local cluster.
        workers: Processes in the local cluster. Empty uses all the cores.
        verify: Read every chunk of the store, and rebuild what is damaged.
        allow_removals: Go on even if over half of the stored images are gone.
    """
    parameters = dict(locals())
    start, source = perf_counter(), absolute(source)
    with timed() as timings, connect(scheduler, source, device=device, workers=workers) as link:
        found = survey(parameters, spread_listing)
        link.require_device()
        target = claim_store(store, found)
        link.require_reach(target.url)
        notes = [*found.listing.notes, *(verify_store(target) if verify else [])]
        state = compare_with_store(target, found.listing, source, split, verify, allow_removals)
        settings = settle(state, found, head, verify)
        notes += settings.notes

        with target.running() as run:
            extraction = extract_features(target, run, state, settings.head)
            failures = state.failures(extraction.problems)
            commit = state.previous
            if not commit or verify or settings.changed or state.differs(failures):
                draft = gather_splits(target, run, state)
                own_head = pretrained_head(target, draft.classes, settings.head)
                notes += score_collection(draft, own_head)
                if settings.zeroshot:
                    from .zeroshot import fit_zeroshot  # Most runs need not import it.

                    notes += fit_zeroshot(draft, settings.zeroshot, run.child("zeroshot"))
                    draft = replace(draft, zeroshot=run.child("zeroshot"))
                record = {"failed": len(failures), "failures": [asdict(f) for f in failures]}
                commit = target.commit(replace(draft, settings=settings.record, summary=record))
    summary = summarise(target, commit, state, extraction, failures, notes, timings, start)
    publish(summary)
    return summary
