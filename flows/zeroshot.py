"""The flow that fits a zero-shot model to a store's training images."""

from dataclasses import replace

from prefect import flow
from prefect.artifacts import create_markdown_artifact

from ..analysis.recognition import Fitted
from ..methods.zeroshot.settings import Codebook, Method, Option
from ..storage.store.root import Store, until_committed
from .runtime.cluster import connect
from .runtime.progress import literal, watched
from .stages.zeroshot import _fit_commit
from .zeroshot_plan import fit_settings


@flow(name="zeroshot-fit", flow_run_name="zeroshot fit {store}", persist_result=False)
def fit(
    store: str,
    hierarchy: str | None = None,
    method: Method | None = None,
    codebook: Codebook | None = None,
    unseen: list[str] | None = None,
    unlabelled: str | None = None,
    trees: int | None = None,
    leaves: int | None = None,
    topics: int | None = None,
    iterations: int | None = None,
    seed: int | None = None,
    scheduler: str | None = None,
    clear: list[Option] | None = None,
) -> Fitted:
    """Fit a model that also recognises classes without training images, and commit it.

    Each setting that is left empty stays as the store has it.

    Args:
        store: A store that a run has finished, as a path or URL.
        hierarchy: A table of classes and groups, or WordNet's edges.
        method: prototypes is the most accurate, topics the best topic model, paper as published.
        codebook: The labels that the forest's trees split on. The default is cofi.
        unseen: Classes to treat as unseen, even if they have training images.
        unlabelled: A split whose images, but never labels, refine the unseen classes.
        trees: Trees in the forest. The defaults of this and the next three follow the method.
        leaves: Leaves of each tree.
        topics: Topics of pLSA.
        iterations: The most iterations of EM.
        seed: Seeds the forest, pLSA and the classes that calibration holds out.
        scheduler: The address of a Dask scheduler. Empty starts a local cluster.
        clear: Settings that the store remembers, to set back to their defaults.
    """
    parameters = dict(locals())

    def attempt() -> Fitted:
        opened, commit, settings = fit_settings(parameters)
        assert settings.zeroshot
        with opened.building_on(commit), opened.running() as run:
            target = run.child("zeroshot")
            fitted = Fitted.of(*_fit_commit(commit, settings.zeroshot, target))
            draft = replace(commit, zeroshot=target, settings=settings.to_record())
            opened.commit(draft, after=commit)
        return fitted

    with connect(scheduler, Store.open(store).url):
        fitted = until_committed(attempt)
    if watched():
        story = "\n".join(f"- {literal(line)}" for line in fitted.lines())
        create_markdown_artifact(story, "zero-shot-model", "The zero-shot model")
    return fitted
