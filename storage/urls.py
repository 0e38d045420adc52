"""The one place where a user's URL becomes a file system."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import groupby
from typing import Any

import fsspec
from fsspec import AbstractFileSystem
from fsspec.config import conf
from fsspec.implementations.local import LocalFileSystem

from ..errors import TypicaError

#: The most requests that one process keeps in flight. At 30 ms each, that is 2,000 a second.
REQUESTS = 64

_KEYS_AT_ONCE = 1000  # S3's limit for one request
_LOCAL = (None, "file", "local")
_WEB = ("http", "https")
_SSH = ("sftp", "ssh")
# fsspec's classes for these hide failures. Ours are imported on demand, as they need extras.
_OWN_CLASSES = {"ftp": "Ftp", **dict.fromkeys(_SSH, "Sftp"), **dict.fromkeys(_WEB, "Web")}
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "sftp": "sftp", "ssh": "sftp"}
_EXTRAS |= dict.fromkeys(_WEB, "http")
_SECRET = re.compile(r"://[^/@]*:[^/]*@|://[^?]*\?.*(signature|sig|token|key)=", re.IGNORECASE)


def resolve(url: str) -> tuple[AbstractFileSystem, str]:
    """Open the file system that a URL names.

    Parameters
    ----------
    url : str
        A local path, or any URL that fsspec knows.

    Returns
    -------
    fs : AbstractFileSystem
        The file system.
    path : str
        The path inside it.

    Raises
    ------
    TypicaError
        If the URL holds a secret, its protocol is unknown or needs a missing package, or its
        server cannot be reached.
    """
    protocol = _checked_protocol(url)
    if protocol in _LOCAL:
        # Not through url_to_fs, which would read "::" in a folder's name as a chain of protocols.
        local = LocalFileSystem(auto_mkdir=True)
        return local, str(local._strip_protocol(url))
    with _explaining_protocol(url):
        if protocol not in _OWN_CLASSES:
            return fsspec.url_to_fs(url, **options_for(url))
        name = _OWN_CLASSES[protocol]
        kind = getattr(import_module(f".filesystems.{name.lower()}", __package__), name)
        options = kind._get_kwargs_from_urls(url)
    try:
        fs = kind(**options)
        if protocol in _SSH:
            fs.revive()
    except Exception as error:  # each client has errors of its own
        ssh = ", and that ssh knows the host" if protocol in _SSH else ""
        raise TypicaError(
            f"Cannot connect to {url} ({explain(error)}): "
            f"check the address and the credentials{ssh}."
        ) from error
    return fs, kind._strip_protocol(url)


@contextmanager
def _explaining_protocol(url: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        extra = _EXTRAS.get(_checked_protocol(url) or "")
        remedy = f"install typica's [{extra}] extra" if extra else str(error)
        raise TypicaError(f"{url} needs a package that is not installed: {remedy}.") from error
    except ValueError as error:
        raise TypicaError(f"{url} is not a path or URL that fsspec knows: {error}.") from error


def options_for(url: str) -> dict[str, Any]:
    """Return the options with which to open the remote file system of `url`."""
    # Listings never expire by default, so a long-lived worker would miss new files.
    options: dict[str, Any] = {"use_listings_cache": False}
    if url.startswith(("s3://", "s3a://")):
        # Left alone, s3fs allows ten requests at once, and asks each file's size before reading it.
        configured = conf.get("s3", {}).get("config_kwargs", {})
        options["config_kwargs"] = {"max_pool_connections": REQUESTS, **configured}
        options["max_concurrency"] = 1
    return options


def is_local(fs: AbstractFileSystem) -> bool:
    """Return whether a file system, from `resolve`, is this machine's own."""
    return isinstance(fs, LocalFileSystem)


def serves_threads(fs: AbstractFileSystem) -> bool:
    """Return whether to use threads. FTP and SFTP have one connection, and disks gain nothing."""
    return fs.async_impl


def absolute(url: str) -> str:
    """Return a URL in a form that means the same in every process.

    Parameters
    ----------
    url : str
        A local path or a URL.

    Returns
    -------
    str
        A full path if it is local, and otherwise the URL without a final slash.

    Raises
    ------
    TypicaError
        If the URL holds a password or token.
    """
    return resolve(url)[1] if _checked_protocol(url) in _LOCAL else url.rstrip("/")


def holds_arrays(url: str) -> bool:
    """Return whether `url` is on a disk or in an object store, without contacting it."""
    protocol = _checked_protocol(url)
    if protocol is None or protocol in _LOCAL:
        return True
    if protocol in _OWN_CLASSES or "::" in protocol:
        return False
    with _explaining_protocol(url):
        return fsspec.get_filesystem_class(protocol).async_impl


def require_writing_support(url: str) -> None:
    """Refuse an output that is on a web server or inside another file, without contacting it."""
    protocol = _checked_protocol(url) or ""
    if protocol in (*_WEB, "zip", "tar") or "::" in protocol:
        raise TypicaError(f"{url} can only be read: write to a disk, a bucket, FTP or SFTP.")


def require_store_support(url: str) -> None:
    """Refuse a place that cannot hold a store, without contacting it.

    A store needs files that appear whole, many requests at once, and the same view from every
    process. Only disks and object stores give all three.

    Parameters
    ----------
    url : str
        The path or URL of a store.

    Raises
    ------
    TypicaError
        If `url` is on FTP, SFTP or HTTP, in memory or in an archive.
    """
    if not holds_arrays(url):
        raise TypicaError(
            f"{url} cannot hold a store: name a folder on a disk, or an s3:// or gs:// URL."
        )


def delete(fs: AbstractFileSystem, paths: Sequence[str]) -> None:
    """Delete exactly these files, and pass over those that are gone already.

    fsspec's own `rm` takes brackets for a pattern, and on S3 it hides the keys that were refused.

    Parameters
    ----------
    fs : AbstractFileSystem
        The file system, from `resolve`.
    paths : sequence of str
        Files, as `fs.find` names them.

    Raises
    ------
    TypicaError
        If the file system refuses to delete one of them. Others may have been deleted by then.
    """
    if "s3" in fs.protocol:
        _delete_keys(fs, paths)
        return
    for path in paths:
        with _deleting(fs, path), suppress(FileNotFoundError):
            fs.rm_file(path)


def _delete_keys(fs: Any, paths: Sequence[str]) -> None:
    for bucket, same in groupby(paths, lambda path: path.partition("/")[0]):
        keys = [{"Key": path.partition("/")[2]} for path in same]
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            request = {"Objects": keys[start : start + _KEYS_AT_ONCE], "Quiet": True}
            with _deleting(fs, f"{bucket}/{keys[start]['Key']}"):
                reply = fs.call_s3("delete_objects", Bucket=bucket, Delete=request)
            for refusal in reply.get("Errors", ()):
                if refusal["Code"] != "NoSuchKey":
                    with _deleting(fs, f"{bucket}/{refusal['Key']}"):
                        raise PermissionError(refusal.get("Message") or refusal["Code"])


@contextmanager
def _deleting(fs: AbstractFileSystem, path: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each file system has errors of its own
        raise TypicaError(
            f"Cannot delete {path if is_local(fs) else fs.unstrip_protocol(path)} "
            f"({explain(error)}): check the permissions and the connection, then try again."
        ) from error


def move(fs: AbstractFileSystem, source: str, target: str) -> None:
    """Move exactly this file or folder. fsspec's own `mv` takes brackets for a pattern.

    Parameters
    ----------
    fs : AbstractFileSystem
        The file system, from `resolve`.
    source, target : str
        Paths in `fs`. A file replaces any file at `target`; a folder needs a free place.
    """
    if not fs.async_impl:
        fs.mv(source, target)  # a rename, on a disk, FTP and SFTP
        return
    files = sorted(fs.find(source), key=lambda path: path.count("/"))
    if not files:
        raise FileNotFoundError(source)
    # A folder's top files say that it is whole, so they arrive last and leave first.
    for _, level in groupby(reversed(files), lambda path: path.count("/")):
        paths = list(level)
        # Two lists are taken as they are.
        fs.copy(paths, [target + path.removeprefix(source) for path in paths], on_error="raise")
    delete(fs, files)


def explain(error: BaseException) -> str:
    """Return what a file system's error says, to be quoted in a message."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _checked_protocol(url: str) -> str | None:
    """Return a URL's protocol, all of a chain such as `zip::s3`, or None for a local path.

    Every URL passes through here first, so this is where one that holds a secret is refused.
    """
    if _SECRET.search(url):
        raise TypicaError(
            "A URL holds a password or token, which would end up in logs: "
            "give credentials through the environment or fsspec's configuration instead."
        )
    if url.startswith(("/", "file://", "local://")) or "://" not in url:
        return None
    links = re.sub(r"://\[[^]]*]", "://", url).split("::")  # An IPv6 address holds "::" too.
    return "::".join(link.partition("://")[0] for link in links)
