"""fsspec's HTTP file system, made to return the bytes that were asked for or to raise."""

from typing import Any

from fsspec.implementations.http import HTTPFileSystem
from fsspec.spec import AbstractBufferedFile

from ...errors import TypicaError

#: A file up to this size may be fetched whole for each part, if the server sends no parts.
WHOLE_BYTES = 16 * 2**20


class Web(HTTPFileSystem):
    """Single files on a web server, which need not honour `Range`."""

    async def _cat_file(
        self, url: str, start: int | None = None, end: int | None = None, **kwargs: Any
    ) -> bytes:
        if start is None or end is None or start == end:
            return (await super()._cat_file(url, **kwargs))[start:end]
        options = self.kwargs | kwargs
        part = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
        options["headers"] = options.get("headers", {}) | part
        session = await self.set_session()
        async with session.get(self.encode_url(url), **options) as reply:
            self._raise_not_found_for_status(reply, url)
            if reply.headers.get("Content-Range", "").startswith(f"bytes {start}-"):
                return (await reply.read())[: end - start]
            if reply.status == 200 and (reply.content_length or float("inf")) <= WHOLE_BYTES:
                return (await reply.read())[start:end]
        raise _no_parts(url)

    async def _info(self, url: str, **kwargs: Any) -> dict[str, Any]:
        try:
            return await super()._info(url, **kwargs)
        except FileNotFoundError as error:
            # fsspec says the same of a server that is down.
            if error.__cause__ is None or getattr(error.__cause__, "status", None) in (404, 410):
                raise
            raise error.__cause__ from None

    async def _isdir(self, path: str) -> bool:
        return False  # fsspec takes any file that holds a link for a folder.

    def _open(self, path: str, mode: str = "rb", block_size: int | None = None, **_: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        """With a `block_size`, a file that can seek; without, a stream that any server can send."""
        if block_size is None:
            return super()._open(path, mode, block_size=0)
        if (size := self.info(path)["size"]) is None:
            raise _no_parts(path)
        return AbstractBufferedFile(self, path, mode, block_size, size=size)  # pyright: ignore[reportArgumentType]


def _no_parts(url: str) -> TypicaError:
    return TypicaError(
        f"The server of {url} does not send parts of a file (HTTP Range): "
        "download the file, and name the copy."
    )
