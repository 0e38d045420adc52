"""The review app."""

import os
from typing import TYPE_CHECKING, Self

from ..flows.parameters import Location

if TYPE_CHECKING:
    from ..report.server import Server


class Review:
    """A review app that is running. In a `with` statement, it stops at the end of the block.

    Attributes
    ----------
    url : str
        The address to open. Whoever has it can see the images and record decisions.
    notes : list of str
        What the owner should know, such as why the source will not be read.
    """

    def __init__(self, server: "Server", notes: list[str]) -> None:
        self.url, self.notes, self._server = server.url, notes, server

    def __repr__(self) -> str:
        return f"Review(url={self.url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def wait(self) -> None:
        """Block until another thread stops the app, or the program is interrupted."""
        self._server.thread.join()

    def stop(self) -> None:
        """Stop the app. Every decision that it confirmed is in the store."""
        self._server.stop()


def review(store: Location, port: int = 0, source: Location | None = None) -> Review:
    """Start the web app in which findings are reviewed, and return at once.

    The app listens on loopback, and runs in a thread until it is stopped or the program ends.

    Parameters
    ----------
    store : str or path-like
        The path or URL of a store that a run has finished.
    port : int, default=0
        The port to listen on. With 0, the system chooses a free one.
    source : str or path-like, optional
        Where the images are now, if not where the run found them.

    Returns
    -------
    Review
        It has the address as `url`, and the methods `wait` and `stop`.

    Raises
    ------
    TypicaError
        If there is no such store, or the port is taken.

    Examples
    --------
    >>> with api.review("out") as app:
    ...     app.url.startswith("http://127.0.0.1:")
    True
    """
    from ..report.reviewing import Reviewing
    from ..report.server import Server

    reviewing = Reviewing(os.fspath(store), os.fspath(source) if source else None)
    return Review(Server(reviewing, port), list(reviewing.scene.originals.notes))
