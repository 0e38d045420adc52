"""A source that goes away fails the run, resumably. Only a file's own fault fails that file."""

import io
import os
import shutil
import threading
import uuid

import numpy as np
import pytest
from collections_kit import assert_same_results, make_tree, named, tar_of, zip_of
from servers_kit import s3_server

from typica import api
from typica.errors import Failure, TypicaError
from typica.flows.services import local_services
from typica.flows.stages import extract as extraction
from typica.storage.sources import reading
from typica.storage.sources.listing import list_collection
from typica.storage.sources.reading import read_items
from typica.storage.store.root import Store
from typica.storage.urls import resolve

NAMES = ["cat/1.jpg", "cat/2.jpg", "dog/3.jpg", "dog/4.jpg"]


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(reading, "PAUSES", (0, 0))


@pytest.fixture(scope="module")
def s3(finished):
    with s3_server() as server, local_services(workers=1):
        yield server


@pytest.fixture
def bucket(s3):
    fs, name = resolve(f"s3://{uuid.uuid4().hex}")
    fs.mkdir(name)
    fs.pipe({f"{name}/photos/{file}": data for file, data in named(NAMES).items()})
    return name


def after_the_first_job(monkeypatch, mishap):
    """Let one job finish, and cause the mishap before the second starts."""
    submit, first, once = extraction.Extraction._submit, [], threading.Lock()

    def submitting(self, *args):
        if first and once.acquire(blocking=False):
            first[0].result()
            mishap()
        first.append(submit(self, *args))
        return first[-1]

    monkeypatch.setattr(extraction.Extraction, "_submit", submitting)
    monkeypatch.setattr(extraction, "job_sizes", lambda *_: (12, 12))


def assert_fails_and_resumes(source, store, mend, finished):
    with pytest.raises(TypicaError, match="can no longer be read"):
        api.run(source, store, model="gist")
    packs = Store.open(str(store)).packs
    kept = sum(len(digests) for _, digests in packs.digests(packs.names()))
    assert (Store.open(str(store)).commit_names(), 0 < kept < 48) == ([], True)
    mend()
    # A job that was still trying again may have finished since.
    assert api.run(source, store).extracted <= 48 - kept
    assert_same_results(store, finished / "out")


def test_a_run_whose_s3_server_goes_away(s3, bucket, photos, finished, tmp_path, monkeypatch):
    files = {f"{bucket}/all/{p.relative_to(photos)}": p.read_bytes() for p in photos.rglob("*.png")}
    resolve(f"s3://{bucket}")[0].pipe(files)
    after_the_first_job(monkeypatch, s3.stop)
    port = s3.server.server_port
    assert_fails_and_resumes(
        f"s3://{bucket}/all", tmp_path / "out", lambda: s3.start(port), finished
    )


def test_a_run_whose_folder_is_moved_away(s3, photos, finished, tmp_path, monkeypatch):
    away = tmp_path / "away"
    after_the_first_job(monkeypatch, lambda: photos.rename(away))
    assert_fails_and_resumes(photos, tmp_path / "out", lambda: away.rename(photos), finished)


@pytest.mark.parametrize(
    ("status", "code"),
    [(500, "InternalError"), (400, "ExpiredToken"), (403, "AccessDenied"), (404, "NoSuchBucket")],
)
def test_a_bucket_that_stops_answering(s3, bucket, monkeypatch, status, code):
    items = list_collection(f"s3://{bucket}/photos").items
    monkeypatch.setattr(s3, "answer", lambda *_: s3.error(status, code))
    with pytest.raises(TypicaError, match="can no longer be read"):
        list(read_items(items))


def test_a_key_that_is_locked_or_deleted_fails_alone(s3, bucket, monkeypatch):
    items = list_collection(f"s3://{bucket}/photos").items
    resolve(f"s3://{bucket}")[0].rm_file(f"{bucket}/photos/dog/3.jpg")
    refusal = s3.error(403, "AccessDenied")
    monkeypatch.setattr(s3, "answer", lambda _, path: refusal if "1.jpg" in path else None)
    assert list(read_items(items)) == [
        Failure("cat/1.jpg", "cannot be read: AccessDenied"),
        b"cat/2.jpg",
        Failure("dog/3.jpg", "the file is no longer there"),
        b"dog/4.jpg",
    ]


@pytest.mark.parametrize("mount", ["photos", "photos/dog"])
def test_an_unmount_that_leaves_an_empty_folder(tmp_path, mount):
    items = list_collection(make_tree(tmp_path / "photos", NAMES)).items
    shutil.rmtree(tmp_path / mount)
    (tmp_path / mount).mkdir()
    with pytest.raises(TypicaError, match="has gone"):
        list(read_items(items))


def npz_of(save, rows):
    save(file := io.BytesIO(), features=np.eye(rows))
    return file.getvalue()


@pytest.mark.parametrize("begun", [False, True])
@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("a.zip", lambda n: zip_of(named(NAMES[-n:]))),
        ("a.tar", lambda n: tar_of(named(NAMES[-n:]))),
        ("a.tgz", lambda n: tar_of(named(NAMES[-n:]), "gz")),
        ("a.npz", lambda n: npz_of(np.savez, n)),
        ("b.npz", lambda n: npz_of(np.savez_compressed, n)),
    ],
)
def test_an_archive_that_changes_or_vanishes(tmp_path, name, pack, begun):
    path = tmp_path / name
    for mishap, message in [(lambda: path.write_bytes(pack(3)), "changed"), (path.unlink, "gone")]:
        path.write_bytes(pack(4))
        os.utime(path, (0, 0))
        contents = read_items(list_collection(str(path)).items)
        if begun:
            next(contents)
        mishap()
        with pytest.raises(TypicaError, match=message):
            list(contents)
