"""The commands that read a source: `demo`, `check`, `run` and `serve`."""

from typing import Any

import click

from .. import api
from ..flows.options import RunOptions
from .options import options_of
from .output import json_option, show


@click.command()
@click.argument("folder", default="typica-demo")
@json_option
def demo(folder: str, as_json: bool) -> None:
    """Run the main job on handwritten digits, and write a report."""
    done = api.demo(folder)
    show(done, [*done.run.lines(), f"Open the report: {done.report.as_uri()}"], as_json)


@click.command()
@options_of(RunOptions)
@json_option
def run(as_json: bool, **options: Any) -> None:
    """Describe SOURCE: prototypes, typicality, wrong labels and signatures."""
    summary = api.run(**options)
    show(summary, summary.lines(), as_json)


@click.command()
@options_of(RunOptions, scheduled=True)
@click.option("--cron", metavar="EXPR", help='When to run, such as "0 2 * * *".')
@click.option("--interval", type=click.FloatRange(min=1), metavar="SECONDS", help="Or how often.")
@click.option("--timezone", default="UTC", show_default=True, help="The time zone of --cron.")
@click.option("--port", type=click.IntRange(1, 65535), default=4200, help="Of the local server.")
def serve(**options: Any) -> None:
    """Run on a schedule, watched in the Prefect UI."""
    api.serve(**options)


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
