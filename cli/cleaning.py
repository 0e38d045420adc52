"""`typica clean`."""

from typing import Any

import click

from .. import api
from .output import json_option, show


@click.command()
@click.argument("store")
@click.option(
    "-o",
    "--output",
    metavar="FOLDER|FILE",
    help="A new folder for the images, or a new .csv or .parquet file for a label table.",
)
@click.option(
    "--auto",
    is_flag=True,
    help="Also drop confirmed copies, leaks and blank images, and correct clearly wrong labels.",
)
@click.option(
    "--confidence",
    type=float,
    help="With --auto, how sure the likelier class must be. The default is 0.9.",
)
@click.option("--link", is_flag=True, help="Link to the source's files instead of copying them.")
@click.option("--dry-run", is_flag=True, help="List the changes, and write nothing.")
@click.option(
    "--source", metavar="URL", help="Where the images are now, if not where the run found them."
)
@json_option
def clean(as_json: bool, **options: Any) -> None:
    """Write the collection as decided: as class folders, or as a label table."""
    result = api.clean(**options)
    show(result, result.lines(), as_json)
