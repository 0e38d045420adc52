"""The flow that fits a zero-shot model to a store's training images."""

from dataclasses import replace

from prefect import flow

from ..analysis.recognition import Fitted
from ..storage.store.root import until_committed
from .options import FitOptions
from .parameters import takes
from .runtime.cluster import connect
from .runtime.progress import publish_lines
from .stages.prepare import prepare_fit
from .stages.zeroshot import fit_commit, with_text


@flow(name="zeroshot-fit", flow_run_name="zeroshot fit {store}", persist_result=False)
@takes(FitOptions, form=True)
def fit(options: FitOptions) -> Fitted:
    """Fit a model that also recognises classes without training images, and commit it.

    Each setting that is left empty stays as the store has it.

    {parameters}
    """

    def attempt() -> Fitted:
        opened, commit, settings = prepare_fit(options)
        assert settings.zeroshot
        with opened.building_on(commit), opened.running() as run:
            target, notes = run.child("zeroshot"), []
            draft = with_text(commit, settings.zeroshot, run, notes)
            fitted = fit_commit(draft, settings.zeroshot, target, notes)
            draft = replace(draft, zeroshot=target, settings=settings.to_record())
            opened.commit(draft, after=commit)
        return fitted

    with connect(options.scheduler, options.store):
        fitted = until_committed(attempt)
    publish_lines(fitted.lines(), "zero-shot-model", "The zero-shot model")
    return fitted
