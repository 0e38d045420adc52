"""`typica label` and `typica select`."""

import click

from .. import api
from .output import json_option, show
from .results import split_option

table_option = click.option("-o", "--output", help="List the images in this .csv or .parquet file.")


@click.command()
@click.argument("store")
@click.option("--split", required=True, metavar="NAME", help="The split to label.")
@table_option
@click.option(
    "--accuracy",
    default=0.97,
    show_default=True,
    help="The share of the labelled images that should be right.",
)
@json_option
def label(store: str, split: str, output: str | None, accuracy: float, as_json: bool) -> None:
    """Label new images where that is safe, and propose classes for the rest."""
    result = api.label(store, output, split=split, accuracy=accuracy)
    show(_without_table(result), result.lines(), as_json)


@click.command()
@click.argument("store")
@split_option
@click.option("-n", "--count", type=int, required=True, help="How many images to choose.")
@table_option
@json_option
def select(store: str, split: str, count: int, output: str | None, as_json: bool) -> None:
    """Choose the images that best cover a split, to label or to train on."""
    result = api.select(store, output, count=count, split=split)
    show(_without_table(result), result.lines(), as_json)


def _without_table(result: object) -> dict[str, object]:
    return {name: value for name, value in vars(result).items() if name != "table"}
