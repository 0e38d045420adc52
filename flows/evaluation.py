"""The flow that measures zero-shot recognition: a stored model, or refits with classes held out."""

from contextlib import ExitStack
from dataclasses import replace

from prefect import flow
from prefect.artifacts import create_markdown_artifact

from ..analysis.recognition import Evaluation, Trial, TrialSummary, caveats, images_to_test
from ..errors import TypicaError
from ..methods.zeroshot.metrics import Measurement
from ..methods.zeroshot.model import ZeroShotModel
from ..storage.store.arrays import Group
from ..storage.store.commits import TRAIN
from ..storage.store.zeroshot.model import read_for_split, zeroshot_group
from ..storage.store.zeroshot.selection import Selection, select
from .options import EvaluationOptions
from .parameters import takes
from .runtime.cluster import connect
from .runtime.progress import literal, table, watched
from .stages.prepare import EvaluationPlan, prepare_evaluation
from .stages.zeroshot import fit_model, measure_model, with_text

#: A model, and its tests on single images and, if it learns from one, on the whole split.
Tested = tuple[ZeroShotModel, Measurement, Measurement | None]


@flow(name="zeroshot-evaluate", flow_run_name="zeroshot evaluate {store}", persist_result=False)
@takes(EvaluationOptions, form=True)
def evaluate(options: EvaluationOptions) -> Evaluation:
    """Measure the stored zero-shot model, or else refit it with some classes held out.

    {parameters}
    """
    plan = prepare_evaluation(options)
    trials: dict[int | None, list[Trial]] = {}
    notes, files = [], []
    with connect(options.scheduler, plan.store.url), ExitStack() as stack:
        if plan.trials:
            run = stack.enter_context(plan.store.running())
            plan = replace(plan, commit=with_text(plan.commit, plan.settings, run, notes))
        for turn, (q, seed) in enumerate(plan.trials or [(None, 0)]):
            model, alone, whole = (
                _test_stored(plan, notes) if q is None else _test_held_out(plan, q, seed, notes)
            )
            trials.setdefault(q, []).append(Trial.of(model, alone, whole))
            if options.pictures and turn == 0:
                from ..report.recognition import write_pictures

                files = write_pictures(options.pictures, model, alone)
    results = [TrialSummary.of(q, its_trials) for q, its_trials in trials.items()]
    if plan.trials and plan.split.name == TRAIN:
        notes.append("Each fit left out a fifth of train's images, to be tested on.")
    notes += caveats(plan.store.identity, plan.settings)
    transductive = bool(plan.settings.unlabelled) or plan.settings.reads_names
    evaluation = Evaluation(
        plan.settings.method,
        plan.split.name,
        transductive,
        results,
        list(dict.fromkeys(notes)),
        files,
    )
    _publish(evaluation)
    return evaluation


def _test_stored(plan: EvaluationPlan, notes: list[str]) -> Tested:
    group = zeroshot_group(plan.commit)
    model, adapted = read_for_split(group, plan.split.name)
    images = _require_some(images_to_test(plan.split, model.taxonomy, notes))
    return _test(model, group, images, adapted)


def _test(model: ZeroShotModel, group: Group, images: Selection, adapted: bool) -> Tested:
    alone = measure_model(model.taxonomy, group, images, False)
    return model, alone, measure_model(model.taxonomy, group, images, True) if adapted else None


def _test_held_out(plan: EvaluationPlan, q: int, seed: int, notes: list[str]) -> Tested:
    """Refit everything but the features without `q` classes of each group, and test that."""
    commit, splits = plan.commit, list(plan.commit.splits)
    whole, found = plan.settings.check(commit.classes, splits)
    hidden = whole.hold_out(q, seed, by_fives=not plan.settings.hierarchy)
    if q and not hidden:
        raise TypicaError(
            "No class can be held out, since no group would keep a seen class beside two in all: "
            "train on more classes, or put them in fewer groups."
        )
    settings = replace(plan.settings, unseen=hidden, seed=seed)
    taxonomy, _ = settings.check(commit.classes, splits)
    # Classes that truly lack training images stay out: they would only tie with held-out ones.
    taxonomy = taxonomy.rearranged(range(taxonomy.seen), taxonomy.indices(hidden))

    labelled, _ = select(commit.splits[TRAIN], taxonomy)
    tested = labelled.labels >= taxonomy.seen
    if plan.split.name == TRAIN:
        tested |= labelled.holdout_mask()
        images = labelled[tested]
    else:
        images = _require_some(images_to_test(plan.split, taxonomy, found))
    with plan.store.running() as run:
        model = fit_model(commit, labelled[~tested], taxonomy, settings, run, [images], found)
        notes += found
        return _test(model, run, images, model.adapts)


def _require_some(images: Selection) -> Selection:
    if not len(images):
        raise TypicaError(
            f"No image in {images.split.name} is labelled with one of the model's classes: "
            "name a labelled --split."
        )
    return images


def _publish(evaluation: Evaluation) -> None:
    if watched():
        header, *rows = evaluation.table()
        text = "\n\n".join([table(header, rows), *map(literal, evaluation.notes)])
        create_markdown_artifact(text, "zero-shot-metrics", evaluation.title)
