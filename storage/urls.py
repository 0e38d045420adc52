"""The one place where a user's URL becomes a file system."""

import re
from typing import Any

import fsspec
from fsspec import AbstractFileSystem
from fsspec.config import conf
from fsspec.implementations.local import LocalFileSystem

from ..errors import TypicaError

#: The most requests that one process keeps in flight. At 30 ms each, that is 2,000 a second.
REQUESTS = 64

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}
_SECRET = re.compile(r"://[^/@]*:[^/]*@|://[^?]*\?.*(signature|sig|token|key)=", re.IGNORECASE)


def resolve(url: str) -> tuple[AbstractFileSystem, str]:
    """Return the file system of `url` and the path inside it."""
    if _SECRET.search(url):
        raise TypicaError(
            "A URL holds a password or token, which would end up in logs: "
            "give credentials through the environment or fsspec's configuration instead."
        )
    protocol = fsspec.core.split_protocol(url)[0]
    if protocol in (None, "file", "local"):
        # Not through url_to_fs, which would read "::" in a folder's name as a chain of protocols.
        local = LocalFileSystem(auto_mkdir=True)
        return local, str(local._strip_protocol(url))
    try:
        return fsspec.url_to_fs(url, **options_for(url))
    except ImportError as error:
        extra = _EXTRAS.get(protocol)
        remedy = f"install typica's [{extra}] extra" if extra else str(error)
        raise TypicaError(f"{url} needs a package that is not installed: {remedy}.") from error
    except ValueError as error:
        raise TypicaError(f"{url} is not a path or URL that fsspec knows: {error}.") from error


def options_for(url: str) -> dict[str, Any]:
    """The settings of a remote file system."""
    # Listings never expire by default, so a long-lived worker would miss new files.
    options: dict[str, Any] = {"use_listings_cache": False}
    if url.startswith(("s3://", "s3a://")):
        # Left alone, s3fs allows ten requests at once, and asks each file's size before reading it.
        configured = conf.get("s3", {}).get("config_kwargs", {})
        options["config_kwargs"] = {"max_pool_connections": REQUESTS, **configured}
        options["max_concurrency"] = 1
    return options


def is_local(fs: AbstractFileSystem) -> bool:
    return isinstance(fs, LocalFileSystem)


def serves_threads(fs: AbstractFileSystem) -> bool:
    """Whether threads may share it. FTP and SFTP have one connection, and a disk gains nothing."""
    return fs.async_impl


def absolute(url: str) -> str:
    """Return `url` in a form that means the same in every process: local ones become full paths."""
    fs, path = resolve(url)
    return path if is_local(fs) else url.rstrip("/")
