"""Real FTP, SFTP, HTTP and S3 servers on loopback. All but S3 serve a local folder."""

import asyncio
import http.server
import re
import threading
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import asyncssh
import pytest
import s3fs
from fsspec.config import conf
from moto.server import DomainDispatcherApplication, create_backend_app
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer
from werkzeug.serving import make_server

HOST = "127.0.0.1"


@contextmanager
def _serving(server):
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield f"{HOST}:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def http_server(root, ranges=True, sized=True, status=None):
    """`status` is a list; while it holds a code, that is the answer to every request."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            if status:
                return self.send_error(status[0])
            path = Path(self.translate_path(self.path))
            asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
            if not (ranges and asked and path.is_file()):
                return super().send_head()
            data, start = path.read_bytes(), int(asked[1])
            part = data[start : int(asked[2]) + 1]
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {start}-{start + len(part) - 1}/{len(data)}")
            self.end_headers()
            self.wfile.write(part)

        def send_header(self, keyword, value):
            if sized or keyword != "Content-Length":
                super().send_header(keyword, value)

        def log_message(self, *_):
            pass

    server = http.server.ThreadingHTTPServer((HOST, 0), partial(Handler, directory=root))
    with _serving(server) as address:
        yield f"http://{address}"


@contextmanager
def ftp_server(root, locked=()):
    """Nothing is allowed in the `locked` folders."""
    users = DummyAuthorizer()
    users.add_user("user", "secret", str(root), perm="elradfmw")
    for folder in locked:
        users.override_perm("user", str(folder), "", recursive=True)
    handler = type("Handler", (FTPHandler,), {"authorizer": users})
    server, done = FTPServer((HOST, 0), handler, IOLoop()), threading.Event()

    def serve():
        while not done.is_set():
            server.ioloop.loop(0.02, blocking=False)
        server.close_all()

    (thread := threading.Thread(target=serve, daemon=True)).start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(conf, "ftp", {"password": "secret"})
        try:
            yield f"ftp://user@{HOST}:{server.address[1]}"
        finally:
            done.set()
            thread.join()


@contextmanager
def sftp_server(root, home, connections=None, known=True):
    """`home` becomes the home folder, whose `known_hosts` gets the server's key if `known`."""
    connections = [] if connections is None else connections

    class Server(asyncssh.SSHServer):
        def connection_made(self, connection):
            connections.append(connection)

        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            return password == "secret"

    key = asyncssh.generate_private_key("ssh-ed25519")

    async def start():
        files = partial(asyncssh.SFTPServer, chroot=str(root))
        return await asyncssh.listen(
            HOST, 0, server_factory=Server, server_host_keys=[key], sftp_factory=files
        )

    async def stop():
        server.close()
        for connection in connections:
            connection.close()
            await connection.wait_closed()

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    server = asyncio.run_coroutine_threadsafe(start(), loop).result()
    (home / ".ssh").mkdir(parents=True, exist_ok=True)
    line = f"[{HOST}]:{server.get_port()} {key.export_public_key().decode()}"
    (home / ".ssh/known_hosts").write_text(line * known)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        login = {"password": "secret", "allow_agent": False, "look_for_keys": False}
        patch.setitem(conf, "sftp", login)
        try:
            yield f"sftp://user@{HOST}:{server.get_port()}"
        finally:
            asyncio.run_coroutine_threadsafe(stop(), loop).result()
            loop.call_soon_threadsafe(loop.stop)


class S3:
    """moto behind a gate: `answer(method, path)` may return a status and a body in its place."""

    def __init__(self):
        self.moto = DomainDispatcherApplication(create_backend_app)
        self.answer = lambda method, path: None

    def __call__(self, environ, start_response):
        answer = self.answer(environ["REQUEST_METHOD"], environ["PATH_INFO"])
        if answer is None:
            return self.moto(environ, start_response)
        start_response(f"{answer[0]} Refused", [("Content-Type", "application/xml")])
        return [answer[1].encode()]

    def start(self, port=0):
        self.server = make_server(HOST, port, self, threaded=True)
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self.server.shutdown()
        self.server.server_close()

    @staticmethod
    def error(status, code):
        return status, f"<Error><Code>{code}</Code><Message>{code}</Message></Error>"


@contextmanager
def s3_server():
    """Workers that start inside this block know the server's address."""
    (s3 := S3()).start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://{HOST}:{s3.server.server_port}")
        patch.setenv("AWS_MAX_ATTEMPTS", "1")
        s3fs.S3FileSystem.clear_instance_cache()
        try:
            yield s3
        finally:
            s3fs.S3FileSystem.clear_instance_cache()
            s3.stop()
