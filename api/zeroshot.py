"""Fitting and measuring a model of classes that have no training images."""

from collections.abc import Sequence

from ..flows.parameters import flow_parameters
from ..flows.services import local_services
from ..flows.zeroshot_options import fit_settings, plan_evaluation
from ..methods.zeroshot_settings import Codebook, Method
from ..report.recognition import Evaluation, Fitted
from .types import Location


def zeroshot_fit(
    store: Location,
    hierarchy: Location | None = None,
    *,
    method: Method = "prototypes",
    codebook: Codebook | None = None,
    unseen: Sequence[str] = (),
    unlabelled: str | None = None,
    trees: int | None = None,
    leaves: int | None = None,
    topics: int | None = None,
    iterations: int | None = None,
    seed: int = 0,
    scheduler: str | None = None,
) -> Fitted:
    """Fit a zero-shot model and commit it. Later runs refit it with the same settings.

    The options are those of `typica zeroshot fit`. With no hierarchy, the stored one is used.
    """
    parameters = flow_parameters(locals() | {"unseen": list(unseen)})
    # The server and the cluster start in other processes while this one checks and imports.
    with local_services(scheduler):
        fit_settings(parameters)
        from ..flows.runtime import launch
        from ..flows.zeroshot import fit

        return launch(fit, **parameters)


def zeroshot_evaluate(
    store: Location,
    *,
    split: str | None = None,
    held_out: Sequence[int] = (),
    seeds: int | None = None,
    first_seed: int = 0,
    hierarchy: Location | None = None,
    method: Method | None = None,
    codebook: Codebook | None = None,
    unlabelled: str | None = None,
    trees: int | None = None,
    leaves: int | None = None,
    topics: int | None = None,
    iterations: int | None = None,
    pictures: Location | None = None,
    scheduler: str | None = None,
) -> Evaluation:
    """Measure the stored model on a labelled split, or refit it with classes held out.

    The options are those of `typica zeroshot evaluate`. The stored model is never changed.
    """
    parameters = flow_parameters(locals() | {"held_out": list(held_out)})
    with local_services(scheduler):
        plan_evaluation(parameters)
        from ..flows.evaluation import evaluate
        from ..flows.runtime import launch

        return launch(evaluate, **parameters)
