"""`typica status` and `typica prune`."""

import click

from .. import api
from .output import json_option, show


@click.command()
@click.argument("store")
@click.option("--verify", is_flag=True, help="Also read every chunk and test its checksum.")
@json_option
def status(store: str, verify: bool, as_json: bool) -> None:
    """Show what STORE holds and whether it is whole. Exits with 1 if it is not."""
    found = api.status(store, verify=verify)
    show(found, found.lines(), as_json)
    if not found.whole:
        raise SystemExit(1)


@click.command()
@click.argument("store")
@click.option(
    "--grace-hours",
    type=click.FloatRange(min=0),
    default=24.0,
    show_default=True,
    help="How long the work of an unfinished run is kept after its last write.",
)
@json_option
def prune(store: str, grace_hours: float, as_json: bool) -> None:
    """Free what the last two commits of STORE do not need."""
    pruned = api.prune(store, grace_hours=grace_hours)
    show(pruned, [pruned.line()], as_json)
