"""The main flow, from a collection to a commit that describes it, and its shortcut `update`."""

from dataclasses import replace
from time import perf_counter

from prefect import flow

from ..analysis.diff import packs_of, stored_table
from ..analysis.summary import RunSummary
from ..errors import DamagedStoreError, TypicaError
from ..storage.store.arrays import Group
from ..storage.store.commits import Commit
from ..storage.store.health import require_whole
from ..storage.store.root import Store, until_committed
from ..storage.store.settings import Settings
from .options import RunOptions, UpdateOptions
from .parameters import takes
from .runtime.cluster import connect, connection
from .runtime.fanout import map_on_workers
from .runtime.progress import timed
from .stages.decisions import Decided, apply_decisions
from .stages.diff import compare_with_store, verify_store
from .stages.extract import Extraction, extract_features
from .stages.gather import gather_splits
from .stages.model import pretrained_head
from .stages.prepare import prepare_run
from .stages.score import score_collection
from .stages.settings import Plan, fitting_zeroshot, plan_run, without_zeroshot
from .stages.summary import Outcome, publish, summarise
from .stages.training import claim_store


@flow(name="describe", flow_run_name="describe {source}", persist_result=False)
@takes(RunOptions, form=True)
def describe(options: RunOptions) -> RunSummary:
    """Bring a store up to date with a collection: features, prototypes, scores and signatures.

    The model, head, labels and hierarchy stay as the store has them if they are left empty.

    {parameters}
    """
    start = perf_counter()
    extractions: list[Extraction] = []
    cluster = connect(options.scheduler, options.source, options.device, options.workers)
    with timed() as timings, cluster:
        outcome = until_committed(lambda: _describe(options, extractions))
    summary = summarise(outcome, extractions, timings, perf_counter() - start)
    publish(summary)
    return summary


def _describe(options: RunOptions, extractions: list[Extraction]) -> Outcome:
    """Make one attempt at a commit on top of the latest.

    If another writer commits first, this is called again. It then lists the source anew, so as not
    to undo what the other saw, and `extractions` spares it the work of the earlier attempts.
    """
    found = prepare_run(options, map_on_workers)
    previous, notes = found.previous, list(found.listing.notes)
    connection().require_device()
    # Nothing is written to a new store until the guards that need no features have passed.
    store = found.store or Store(options.store, found.choice.identity)
    with store.building_on(previous):
        if found.store and options.verify:
            notes += verify_store(store)
        elif previous:
            require_whole(store, previous)
        diff = compare_with_store(store, found, options)
        plan = plan_run(store, diff, found, options)
        notes += plan.notes

        store = claim_store(store.url, found)
        connection().require_reach(store.url)
        with store.running() as run:
            extractions.append(extract_features(store, run, diff, plan, extractions))
            store.require_latest(previous)
            failures, summary = diff.failures(extractions[-1].problems)
            tables = diff.tables(diff.described())
            decided = apply_decisions(store.url, tables, diff.sources(), diff.stored)
            commit, changed = previous, options.verify or plan.changed or diff.differs(summary)
            if not commit or changed or commit.batches != decided.batches:
                draft = _compute(store, run, decided, diff.unmeasured, plan, notes, previous, True)
                commit = store.commit(replace(draft, summary=summary), after=previous)
            return Outcome(store, previous, commit, decided, notes, failures, diff.listing.ignored)


@flow(name="update", flow_run_name="update {store}", persist_result=False)
@takes(UpdateOptions, form=True)
def update(options: UpdateOptions) -> RunSummary:
    """Bring a store's results up to date with its decisions, without reading the source.

    {parameters}
    """
    start = perf_counter()
    with timed() as timings, connect(options.scheduler, options.store, "cpu", options.workers):
        outcome = until_committed(lambda: _update(Store.open(options.store)))
    summary = summarise(outcome, [], timings, perf_counter() - start)
    publish(summary)
    return summary


def _update(store: Store) -> Outcome:
    """Make one attempt at a commit that has the images of the latest, as they are now decided."""
    commit = previous = store.latest()
    notes: list[str] = []
    with store.building_on(previous):
        require_whole(store, previous)
        tables = {name: stored_table(previous, name) for name in previous.sources}
        decided = apply_decisions(store.url, tables, previous.sources)
        if decided.batches != previous.batches or previous.lacks_columns:
            settings = Settings.of(previous)
            zeroshot = fitting_zeroshot(store, settings, decided, notes)
            plan = Plan(settings, True, zeroshot, False, [], decided.classes)
            with store.running() as run:
                unmeasured = packs_of(store, previous)[1]
                draft = _compute(store, run, decided, unmeasured, plan, notes, previous, False)
                commit = store.commit(replace(draft, summary=previous.summary), after=previous)
    return Outcome(store, previous, commit, decided, notes)


def _compute(
    store: Store,
    run: Group,
    decided: Decided,
    unmeasured: frozenset[str],
    plan: Plan,
    notes: list[str],
    previous: Commit | None,
    read_source: bool,
) -> Commit:
    """Run the stages after the features. Returns the draft of a commit, and adds to `notes`."""
    draft = gather_splits(store, run, decided, unmeasured)
    draft = replace(draft, settings=plan.settings.to_record())
    notes += score_collection(draft, pretrained_head(store, draft.classes, plan.settings.head))
    if previous and previous.text:
        from .stages.text import refresh_text  # Most runs need not import it.

        draft = refresh_text(draft, run, previous, notes, read_source)
    if not plan.zeroshot:
        return draft
    from .stages.zeroshot import fit_zeroshot, with_text  # Most runs need not import it.

    try:
        draft = with_text(draft, plan.zeroshot, run, notes)
        notes += fit_zeroshot(draft, plan.zeroshot, run.child("zeroshot"))
    except TypicaError as error:
        if plan.new_hierarchy or isinstance(error, DamagedStoreError):
            raise
        notes.append(without_zeroshot(error))
        return draft
    return replace(draft, zeroshot=run.child("zeroshot"))
