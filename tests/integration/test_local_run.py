"""A run with nothing configured: where it listens, what it contacts, and what it leaves."""

import signal
import tempfile
from pathlib import Path

import psutil
from processes_kit import INJECTED, alive, started, wait_for

WATCH = """
import sys
def note(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto", "socket.getaddrinfo"):
        where = arguments if event == "socket.getaddrinfo" else arguments[1]
        if isinstance(where, tuple):
            with open({log!r}, "a") as file:
                print(event, where[0], file=file)
sys.addaudithook(note)
"""


def test_a_default_run_stays_on_loopback(photos, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(WATCH.format(log=str(tmp_path / "sockets")))
    command = ["typica", "run", photos, "--store", tmp_path / "out", "--model", "gist"]
    with started(*command, log=tmp_path / "log", PYTHONPATH=str(tmp_path)) as run:
        assert run.wait() == 0
    events = {tuple(line.split()) for line in (tmp_path / "sockets").read_text().splitlines()}
    assert {("socket.bind", "127.0.0.1"), ("socket.connect", "127.0.0.1")} <= events
    assert {host for _, host in events} <= {"127.0.0.1", "::1"}


def test_ctrl_c_leaves_no_process_no_temporary_file_and_no_traceback(photos, tmp_path):
    (photos / "train/cross/1.png").rename(photos / "train/cross/waits.png")
    (photos / "train/cross/.hold").touch()
    temporary = Path(tempfile.mkdtemp())
    command = ["typica", "run", photos, "--store", tmp_path / "out", "--model", "gist"]
    with started(*command, log=tmp_path / "log", PYTHONPATH=INJECTED, TMPDIR=str(temporary)) as run:
        wait_for(lambda: list(photos.glob("train/cross/.waiting-*")))
        family = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(signal.SIGINT)
        assert run.wait() != 0
    wait_for(lambda: not any(map(alive, family)))
    assert "Traceback" not in (tmp_path / "log").read_text()
    assert list(temporary.iterdir()) == []
    temporary.rmdir()
