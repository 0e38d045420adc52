"""Starting programs as a user would, and ending exactly those."""

import os
import signal
import socket
import socketserver
import subprocess
import sysconfig
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

INJECTED = str(Path(__file__).with_name("injected"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition):
    deadline = time.monotonic() + 200
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return found


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def started(program, *arguments, log, **env):
    """Run one of the environment's commands, with its output in the file `log`."""
    command = [Path(sysconfig.get_path("scripts"), program), *map(str, arguments)]
    with log.open("w") as output:
        process = subprocess.Popen(
            command,
            stdout=output,
            stderr=output,
            env=os.environ | env,
            cwd=log.parent,
            # A shell's background job ignores Ctrl-C, and its children would too.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    with process:
        try:
            yield process
        finally:
            if process.poll() is None:
                parent = psutil.Process(process.pid)
                for member in [parent, *parent.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()


@contextmanager
def recording_proxy():
    """Yield an environment that names a proxy, and its requests' first lines. It forwards none."""
    requests = []

    class Record(socketserver.BaseRequestHandler):
        def handle(self):
            requests.append(self.request.recv(4096).partition(b"\r\n")[0])

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Record) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.05]).start()
        url = f"http://127.0.0.1:{proxy.server_address[1]}"
        env = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "ALL_PROXY": url, "NO_PROXY": "other.test"}
        try:
            yield env | {name.lower(): value for name, value in env.items()}, requests
        finally:
            proxy.shutdown()
