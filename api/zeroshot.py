"""Fitting and measuring a model of classes that have no training images."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..flows.parameters import flow_parameters
from ..flows.services import local_services
from ..flows.zeroshot_options import fit_settings, plan_evaluation
from ..methods.zeroshot_settings import Codebook, Method, Option
from ..report.recognition import Evaluation, Fitted
from ..storage.settings import Settings
from ..storage.store import Store, until_committed
from .types import Location


def zeroshot_fit(
    store: Location,
    hierarchy: Location | None = None,
    *,
    method: Method | None = None,
    codebook: Codebook | None = None,
    unseen: Sequence[str] = (),
    unlabelled: str | None = None,
    trees: int | None = None,
    leaves: int | None = None,
    topics: int | None = None,
    iterations: int | None = None,
    seed: int | None = None,
    scheduler: str | None = None,
    clear: Sequence[Option] = (),
) -> Fitted:
    """Fit a zero-shot model and commit it. Later runs refit it with the same settings.

    The options are those of `typica zeroshot fit`. Each that is left out stays as the store has
    it, unless `clear` names it.
    """
    parameters = flow_parameters(dict(locals()))
    # The server and the cluster start in other processes while this one checks and imports.
    with local_services(scheduler):
        until_committed(lambda: fit_settings(parameters))
        from ..flows.runtime import launch
        from ..flows.zeroshot import fit

        return launch(fit, **parameters)


@dataclass(frozen=True)
class Removal:
    """Whether a store had a zero-shot model or settings to remove, and its latest commit now."""

    removed: bool
    commit: int


def zeroshot_remove(store: Location) -> Removal:
    """Remove the zero-shot model with its hierarchy and settings. Starts no server or cluster.

    Later runs fit none, not even from a group/class tree, until a hierarchy is given or
    `zeroshot_fit` is called.
    """
    opened = Store.open(os.fspath(store))

    def attempt() -> Removal:
        commit = opened.latest()
        before = Settings.of(replace(commit, zeroshot=None))
        if not (commit.zeroshot or before.zeroshot):
            return Removal(False, commit.number)
        settings = replace(before, hierarchy=None, zeroshot=None, use_tree=False)
        draft = replace(commit, zeroshot=None, settings=settings.to_record())
        with opened.building_on(commit):
            return Removal(True, opened.commit(draft, after=commit).number)

    return until_committed(attempt)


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
