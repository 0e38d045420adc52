"""Which of the places that a store names may be read on its word alone.

A store may have been made by anybody. It must not cause requests to hosts of its choice, nor show
pictures from a folder of its choice. Such a place is therefore read only if this user has named it.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

from ...vision.cache import cache_folder


def remember_named(url: str) -> None:
    """Note in this user's cache that they have named `url` themselves."""
    with suppress(OSError):  # Without a cache, they have to name it each time.
        _mark(url).parent.mkdir(parents=True, exist_ok=True)
        _mark(url).touch()


def was_named(url: str) -> bool:
    """Return whether this user has named `url` in a run."""
    return _mark(url).exists()


def is_near(url: str, other: str) -> bool:
    """Return whether `url` is on this machine, or on the server or in the bucket of `other`."""
    return "://" not in url or ("::" not in url and url.split("/")[:3] == other.split("/")[:3])


def _mark(url: str) -> Path:
    return cache_folder() / "named" / hashlib.sha256(url.encode(errors="replace")).hexdigest()
