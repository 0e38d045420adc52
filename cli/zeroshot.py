"""Commands for classes that have no training images."""

from typing import Any

import click

from .. import api
from .output import json_option, shared_options, show

_settings = shared_options(
    click.option(
        "--hierarchy",
        metavar="FILE",
        help="A table of class, group and like, or WordNet's edges.  [default: the stored one]",
    ),
    click.option(
        "--method",
        type=click.Choice(["prototypes", "topics", "paper"]),
        help="The default, prototypes, is the most accurate.",
    ),
    click.option(
        "--codebook",
        type=click.Choice(["coarse", "fine", "jcofi", "cofi"]),
        help="The labels that the forest splits on.  [default: cofi]",
    ),
    click.option("--unlabelled", metavar="SPLIT", help="Also learn from its images, never labels."),
    click.option("--trees", type=int, help="[default: 10 for paper, 100 for topics]"),
    click.option("--leaves", type=int, help="[default: 100 for paper, 128 for topics]"),
    click.option("--topics", type=int, help="[default: 10 for paper, one a seen class for topics]"),
    click.option("--iterations", type=int, help="Of EM.  [default: 100 for paper, 5 for topics]"),
    click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler to work on."),
    json_option,
)


@click.group()
def zeroshot() -> None:
    """Recognise classes that have no training images."""


@zeroshot.command()
@click.argument("store")
@_settings
@click.option(
    "--unseen",
    metavar="CLASS",
    multiple=True,
    help="Treat a class as unseen, even if it has training images. Repeat for more.",
)
@click.option(
    "--unseen-list",
    type=click.File(encoding="utf-8-sig", errors="replace"),
    metavar="FILE",
    help="More such classes, one a line.",
)
@click.option("--seed", type=int, help="For the forest, pLSA and calibration.  [default: 0]")
@click.option(
    "--clear",
    metavar="OPTION",
    multiple=True,
    help="Reset an option that the store remembers, such as unseen. Repeat for more.",
)
def fit(store: str, as_json: bool, unseen_list: Any, **options: Any) -> None:
    """Fit a zero-shot model, which later runs keep up to date.

    A class in the hierarchy that has no training images is unseen. An option that is left out
    stays as the store has it.
    """
    options["unseen"] += tuple(line.strip() for line in unseen_list or () if line.strip())
    result = api.zeroshot_fit(store, **options)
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

    IMAGE is a file, or the path of an image in the store.
    """
    result = api.zeroshot_predict(store, images, **options)
    lines = [f"Wrote {result.rows:,} predictions to {result.output}."] if result.output else []
    for found in result.predictions:
        best = " or ".join(found.ties or [found.predicted])
        unseen = " or ".join(found.ties_unseen or [found.predicted_unseen])
        line = f"{found.path}: {best} ({found.confidence:.0%}{' each, a tie' * bool(found.ties)})"
        lines.append(f"{line}; if unseen, {unseen}" if unseen not in ("", best) else line)
    lines += [f"{failure.path}: failed, {failure.reason}" for failure in result.failures]
    show(result, lines, as_json)


@zeroshot.command()
@click.argument("store")
@click.option("--split", metavar="NAME", help="[default: test, another, or a fifth of train]")
@click.option(
    "-q",
    "--held-out",
    type=int,
    multiple=True,
    help="Refit without this many classes of each group. Repeat to sweep.",
)
@click.option("--seeds", type=int, help="Random choices of held-out classes.  [default: 5]")
@click.option("--first-seed", default=0, show_default=True, help="The first choice's seed.")
@click.option("-o", "--pictures", metavar="FOLDER", help="Draw confusion.png and topics.png there.")
@_settings
def evaluate(store: str, as_json: bool, **options: Any) -> None:
    """Measure the stored model, or refits with classes held out.

    Giving --seeds or any setting of the model implies -q 1. The stored model is never changed.
    """
    result = api.zeroshot_evaluate(store, **options)
    show(result, result.lines(), as_json)
