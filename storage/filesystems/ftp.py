"""fsspec's FTP file system, made to report the failures that it would hide."""

import errno
import ftplib
from typing import Any

from fsspec.implementations.ftp import FTPFileSystem


class Ftp(FTPFileSystem):
    """An FTP connection on which a refusal or an outage never looks like an absence."""

    def ls(self, path: str, detail: bool = True, **kwargs: Any) -> list[Any]:
        """List a folder anew, and raise if the server refuses."""
        path = self._strip_protocol(path)
        self.dircache.clear()
        found = super().ls(path, detail=True, **kwargs)
        # fsspec returns nothing for a refused listing too, but remembers only one that succeeded.
        if not found and path not in self.dircache:
            raise PermissionError(errno.EACCES, f"the server refuses to list {path}")
        return found if detail else sorted(info["name"] for info in found)

    def cat_file(
        self, path: str, start: int | None = None, end: int | None = None, **kwargs: Any
    ) -> Any:
        """Return a file's bytes. Only the reply 550 is a fault of the file itself."""
        try:
            return super().cat_file(path, start, end, **kwargs)
        except FileNotFoundError as error:
            if not isinstance(reply := error.__cause__, ftplib.Error):
                raise
            kind = PermissionError if str(reply).startswith("550") else ConnectionError
            raise kind(str(reply)) from reply

    def rm_file(self, path: str) -> None:
        """Delete a file. FTP has one reply for a file that is missing and one that is protected."""
        self.info(path)
        super().rm_file(path)
