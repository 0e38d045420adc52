"""The flow that prepares a store for search by text."""

from dataclasses import replace
from time import perf_counter

from prefect import flow

from ..analysis.search import Preparation
from ..storage.store.root import Store, until_committed
from ..storage.text import read_sample, text_group
from .options import PrepareOptions
from .parameters import takes
from .runtime.cluster import connect
from .runtime.progress import publish_lines
from .stages.text import prepare_text


@flow(name="search-prepare", flow_run_name="search prepare {store}", persist_result=False)
@takes(PrepareOptions, form=True)
def prepare(options: PrepareOptions) -> Preparation:
    """Show a sample of a store's images to the text model, so that the store can be searched.

    {parameters}
    """
    start, store = perf_counter(), Store.open(options.store)

    def attempt() -> Preparation:
        latest, notes = store.latest(), []
        with store.building_on(latest), store.running() as run:
            draft = replace(latest, text=None)
            draft = prepare_text(
                draft, run, latest, notes, size=options.sample, source=options.source
            )
            sampled = len(read_sample(text_group(draft)).positions)
            commit = store.commit(draft, after=latest)
        return Preparation(commit.images, sampled, commit.number, perf_counter() - start, notes)

    with connect(options.scheduler, options.store, options.device, options.workers) as link:
        link.require_device()
        prepared = until_committed(attempt)
    publish_lines(prepared.lines(), "search", "Search by text")
    return prepared
