"""`typica review`."""

import signal
from contextlib import suppress

import click

from .. import api
from .output import json_option, show


@click.command()
@click.argument("store")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    help="The port to listen on. By default a free one is chosen.",
)
@click.option(
    "--source", metavar="URL", help="Where the images are now, if not where the run found them."
)
@json_option
def review(store: str, port: int, source: str | None, as_json: bool) -> None:
    """Go through the findings in a browser, and decide on them."""
    with api.review(store, port, source) as app, suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        lines = [
            "Open this address in a browser, and press Ctrl+C here when you are done:",
            app.url,
        ]
        show({"url": app.url, "notes": app.notes}, [*lines, *app.notes], as_json)
        app.wait()
