"""`typica search`."""

from typing import Any

import click

from .. import api
from ..flows.options import PrepareOptions
from .options import options_of
from .output import json_option, show


@click.command()
@options_of(PrepareOptions)
@click.argument("text", required=False)
@click.option(
    "--count", type=click.IntRange(min=1), default=20, show_default=True, help="Images to list."
)
@click.option(
    "--prepare", is_flag=True, help="Prepare the store now, which the first search does anyway."
)
@click.option("--remove", is_flag=True, help="Stop keeping the store prepared.")
@json_option
def search(
    store: str,
    text: str | None,
    count: int,
    prepare: bool,
    remove: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Find the images that match a description, in all splits."""
    if [text is not None, prepare, remove].count(True) != 1:
        raise click.UsageError("Give one of TEXT, --prepare and --remove.")
    given = [name for name, value in options.items() if value not in (None, "auto")]
    if given and not prepare:
        raise click.UsageError(f"--{given[0]} goes with --prepare: prepare first, then search.")
    if remove:
        removed = api.remove_search(store)
        line = "The store is no longer prepared" if removed else "The store was not prepared"
        show({"removed": removed}, [f"{line} for search."], as_json)
        return
    result = (
        api.prepare_search(store, **options) if prepare else api.search(store, text or "", count)
    )
    show(result, result.lines(), as_json)
