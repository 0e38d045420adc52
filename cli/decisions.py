"""`typica decide` and `typica update`."""

from typing import Any

import click

from .. import api
from ..flows.options import UpdateOptions
from .options import options_of
from .output import json_option, show


@click.command()
@click.argument("store")
@click.option(
    "--from",
    "tables",
    metavar="FILE",
    multiple=True,
    help="Record the decisions in this table: split, path, decision and label.",
)
@click.option("-o", "--output", help="List the decisions in force in this .csv or .parquet file.")
@json_option
def decide(store: str, tables: tuple[str, ...], output: str | None, as_json: bool) -> None:
    """Record decisions to keep, drop or relabel, or list them."""
    if len(tables) > 1:
        raise click.UsageError("Give one table at a time with --from.")
    result = api.decide(store, tables[0] if tables else None, output)
    show(result, result.lines(), as_json)


@click.command()
@options_of(UpdateOptions)
@json_option
def update(as_json: bool, **options: Any) -> None:
    """Apply the decisions to the results, without reading the source."""
    summary = api.update(**options)
    show(summary, summary.lines(), as_json)
