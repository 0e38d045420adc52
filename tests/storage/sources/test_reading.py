import errno
import threading

import fsspec
import pytest
from collections_kit import make_tree
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.memory import MemoryFileSystem

from typica.errors import Failure, TypicaError
from typica.storage.sources import reading
from typica.storage.sources.listing import list_collection

NAMES = [f"cat/{number:02}.jpg" for number in range(40)]


@pytest.fixture
def remote(tmp_path):
    fs = fsspec.filesystem("memory")
    fs.pipe({f"{tmp_path}/{name}": name.encode() for name in NAMES})
    yield list_collection(f"memory://{tmp_path}").items
    fs.rm(str(tmp_path), recursive=True)


def test_an_error_that_passes_costs_no_image_and_no_row_shifts(tmp_path, monkeypatch):
    items = list_collection(make_tree(tmp_path, NAMES[:4])).items
    (tmp_path / NAMES[2]).unlink()
    attempts, cat_file = [], LocalFileSystem.cat_file

    def flaky(self, path, **range_):
        attempts.append(number := int(path[-6:-4]))
        if attempts == [0]:
            raise TimeoutError("timed out")
        if number == 1:
            raise OSError(errno.EIO, "a bad sector")
        return cat_file(self, path, **range_)

    monkeypatch.setattr(reading, "PAUSES", (0, 0))
    monkeypatch.setattr(LocalFileSystem, "cat_file", flaky)
    assert list(reading.read_items(items)) == [
        b"cat/00.jpg",
        Failure("cat/01.jpg", "cannot be read: a bad sector"),
        Failure("cat/02.jpg", "the file is no longer there"),
        b"cat/03.jpg",
    ]
    assert attempts == [0, 0, 1, 1, 2, 2, 3]


@pytest.mark.parametrize("code", [errno.ESTALE, errno.ENOTCONN, errno.ETIMEDOUT, errno.EMFILE])
def test_an_error_of_the_mount_or_the_machine_fails_no_single_image(tmp_path, monkeypatch, code):
    items = list_collection(make_tree(tmp_path, NAMES[:4])).items

    def failing(*_, **__):
        raise OSError(code, errno.errorcode[code])

    monkeypatch.setattr(reading, "PAUSES", (0, 0))
    monkeypatch.setattr(LocalFileSystem, "cat_file", failing)
    with pytest.raises(TypicaError, match=errno.errorcode[code]):
        next(reading.read_items(items))


def test_remote_files_are_fetched_side_by_side_and_yielded_in_order(remote, monkeypatch):
    monkeypatch.setattr(reading, "serves_threads", lambda fs: True)
    together, cat_file = threading.Barrier(8, timeout=20), MemoryFileSystem.cat_file

    def waiting(self, path, **range_):
        together.wait()
        return cat_file(self, path, **range_)

    monkeypatch.setattr(MemoryFileSystem, "cat_file", waiting)
    assert [data.decode() for data in reading.read_items(remote)] == NAMES


def test_reading_ahead_is_bounded(remote, monkeypatch):
    monkeypatch.setattr(reading, "serves_threads", lambda fs: True)
    fetched = []
    monkeypatch.setattr(reading, "_AHEAD_BYTES", 25)
    monkeypatch.setattr(MemoryFileSystem, "cat_file", lambda _, p, **__: fetched.append(p) or b"x")
    for used, _ in enumerate(reading.read_items(remote)):
        assert len(fetched) <= used + 4


def test_a_remote_folder_that_cannot_be_listed_fails_the_listing(monkeypatch):
    for name in ("cat/1.jpg", "dog/1.jpg"):
        MemoryFileSystem().pipe_file(f"/locked/{name}", b"x")
    ls = MemoryFileSystem.ls

    def refusing(self, path, **options):
        if path.endswith("dog"):
            raise PermissionError(path)
        return ls(self, path, **options)

    monkeypatch.setattr(MemoryFileSystem, "ls", refusing)
    with pytest.raises(TypicaError, match="cannot be listed whole"):
        list_collection("memory://locked")


def test_a_file_system_with_one_connection_is_used_by_one_thread(monkeypatch):
    for name in ("cat/1.jpg", "dog/1.jpg", "lost+found/1.jpg"):
        MemoryFileSystem().pipe_file(f"/single/{name}", b"x")
    calls = []
    for name in ("ls", "cat_file"):

        def noting(self, path, real=getattr(MemoryFileSystem, name), **options):  # noqa: B008
            calls.append((threading.get_ident(), "lost" in path))
            return real(self, path, **options)

        monkeypatch.setattr(MemoryFileSystem, name, noting)
    assert list(reading.read_items(list_collection("memory://single").items)) == [b"x", b"x"]
    assert set(calls) == {(threading.get_ident(), False)}
