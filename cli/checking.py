"""`typica check`."""

import click

from .. import api
from .output import json_option, show


@click.command()
@click.argument("source")
@click.option("--store", metavar="URL", help="Count only the work that this store still needs.")
@click.option("--split", metavar="NAME", help="Read one split, or name a source that has none.")
@click.option("--labels", metavar="FILE", help="A table of paths and labels, or a devkit.")
@click.option(
    "--sample",
    type=click.IntRange(min=0),
    default=1000,
    show_default=True,
    help="How many images to open, to see whether they can be read.",
)
@json_option
def check(
    source: str,
    store: str | None,
    split: str | None,
    labels: str | None,
    sample: int,
    as_json: bool,
) -> None:
    """Show the classes, counts and problems of SOURCE, without a model."""
    found = api.check(source, store=store, split=split, labels=labels, sample=sample)
    show(found, found.lines(), as_json)
