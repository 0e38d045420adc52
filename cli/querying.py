"""Commands that ask a finished store about single images."""

from typing import Literal

import click

from .. import api
from .output import json_option, show


@click.command()
@click.argument("store")
@click.argument("images", metavar="IMAGE...", nargs=-1, required=True)
@json_option
def score(store: str, images: tuple[str, ...], as_json: bool) -> None:
    """Describe new images against the stored prototypes.

    IMAGE is a file, or the path of an image in the store.
    """
    result = api.score(store, images)
    lines = [
        f"{found.path}: {found.predicted or 'no class'}"
        + (f" (labelled {found.label})" if found.label not in ("", found.predicted) else "")
        + f", typicality {found.typicality:.2f}, distance {found.distance:.4g}, "
        + f"semantic value {found.semantic_value:.4g}"
        for found in result.scores
    ]
    lines += [f"{failure.path}: failed, {failure.reason}" for failure in result.failures]
    show(result, lines, as_json)


@click.command()
@click.argument("store")
@click.argument("image")
@click.option("-n", "--count", default=10, show_default=True, help="How many images to list.")
@click.option(
    "--by",
    type=click.Choice(["features", "signature"]),
    default="features",
    show_default=True,
    help="Features find what looks alike; signatures favour the same predicted class.",
)
@json_option
def similar(
    store: str, image: str, count: int, by: Literal["features", "signature"], as_json: bool
) -> None:
    """List the training images most like one image.

    IMAGE is a file, or the path of an image in the store, such as val/cat/1.jpg.
    """
    result = api.similar(store, image, count=count, by=by)
    lines = [f"{m.similarity:.3f}  {m.path}  {m.label}".rstrip() for m in result.matches]
    show(result, lines, as_json)
