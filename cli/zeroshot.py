"""Commands for classes that have no training images."""

from typing import Any

import click

from .. import api
from ..flows.options import EvaluationOptions, FitOptions
from ..wordnet import readable
from .options import options_of
from .output import json_option, show


@click.group()
def zeroshot() -> None:
    """Recognise classes that have no training images."""


@zeroshot.command()
@options_of(FitOptions)
@json_option
def fit(as_json: bool, **options: Any) -> None:
    """Fit a zero-shot model, which later runs keep up to date.

    Name the unseen classes with --unseen or --unseen-list. A class in the hierarchy that has no
    training images is unseen too. An option that is left out stays as the store has it.
    """
    result = api.zeroshot_fit(**options)
    show(result, result.lines(), as_json)


@zeroshot.command()
@click.argument("store")
@json_option
def remove(store: str, as_json: bool) -> None:
    """Remove the zero-shot model, with its hierarchy and settings."""
    result = api.zeroshot_remove(store)
    line = "Removed the zero-shot model." if result.removed else f"{store} has no zero-shot model."
    show(result, [line], as_json)


@zeroshot.command()
@click.argument("store")
@click.argument("images", metavar="[IMAGE]...", nargs=-1)
@click.option("--split", metavar="NAME", help="A stored split, in place of images.")
@click.option("-o", "--output", metavar="FILE.csv", help="Write the predictions there.")
@json_option
def predict(store: str, images: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Classify images among the seen and the unseen classes.

    IMAGE is a file, or the path of an image in the store. With --split, typica also takes into
    account how much of each unseen class the split has, which may be none.
    """
    result = api.zeroshot_predict(store, images, **options)
    lines = [f"Wrote {result.rows:,} predictions to {result.output}."] if result.output else []
    for found in result.predictions:
        best = " or ".join(map(readable, found.ties or [found.predicted]))
        unseen = " or ".join(map(readable, found.ties_unseen or [found.predicted_unseen]))
        tie = " each, a tie" if found.ties else ""
        line = f"{found.path}: {best} ({found.confidence:.0%}{tie})"
        lines.append(f"{line}; if unseen, {unseen}" if unseen not in ("", best) else line)
    lines += [f"{failure.path}: failed, {failure.reason}" for failure in result.failures]
    show(result, lines + result.notes, as_json)


@zeroshot.command()
@options_of(EvaluationOptions)
@json_option
def evaluate(as_json: bool, **options: Any) -> None:
    """Measure the stored model, or refits with classes held out.

    Giving --seeds or any setting of the model implies -q 1. The stored model is never changed.
    """
    result = api.zeroshot_evaluate(**options)
    show(result, result.lines(), as_json)
