"""fsspec's SFTP file system, made safe for passwords and for workers that live long."""

import threading
from typing import Any

import paramiko
from fsspec.implementations.sftp import SFTPFileSystem

_TIMEOUT = 60  # seconds


class _Client(paramiko.SFTPClient):
    """An open archive passes from thread to thread, and paramiko would mix up their replies."""

    def __init__(self, channel: paramiko.Channel) -> None:
        self._turn = threading.RLock()
        super().__init__(channel)

    def _request(self, *arguments: Any) -> Any:
        with self._turn:
            return super()._request(*arguments)  # pyright: ignore[reportAttributeAccessIssue]


class Sftp(SFTPFileSystem):
    """An SFTP connection that trusts only known hosts, times out, and can be made again."""

    def __init__(self, host: str, host_key_policy: str = "reject", **options: Any) -> None:
        # fsspec's default would hand the password to whoever answers at that address.
        super().__init__(host, host_key_policy=host_key_policy, **{"timeout": _TIMEOUT, **options})

    def _connect(self) -> None:
        self.client = paramiko.SSHClient()
        self.client.load_system_host_keys()
        self.client.set_missing_host_key_policy(self.host_key_policy)
        try:
            self.client.connect(self.host, **self.ssh_kwargs)
            transport: Any = self.client.get_transport()
            self.ftp: Any = _Client.from_transport(transport)
        except BaseException:
            self.client.close()
            raise
        self.ftp.sock.settimeout(_TIMEOUT)

    def revive(self) -> None:
        """Connect again if the connection has dropped, as fsspec keeps each one for ever."""
        if self.ftp.sock.closed:
            self.client.close()
            self._connect()
