"""The options with which a store is prepared for search."""

from dataclasses import KW_ONLY

from ..vision.models.identity import Device
from .options import _SCHEDULER, _WORKERS
from .parameters import Options, option, optional_location, store_location


class PrepareOptions(Options):
    """How a store is prepared for search, and where the work is done."""

    store: str = option(
        "A store that a run has finished, as a path or URL.", converter=store_location
    )
    _: KW_ONLY
    sample: int | None = option(
        "How many images the text model sees. The default is 4,096, or 8,192 of over 100,000.",
        default=None,
        minimum=1,
        maximum=16_384,
        metavar="N",
    )
    source: str | None = option(
        "Where the images are now, if not where the last run found them.",
        default=None,
        converter=optional_location,
        metavar="URL",
    )
    device: Device = option(
        "Where the text model sees the images. auto uses GPU workers if there are any.",
        default="auto",
    )
    scheduler: str | None = option(_SCHEDULER, default=None, metavar="ADDRESS")
    workers: int | None = option(_WORKERS, default=None, minimum=1)
