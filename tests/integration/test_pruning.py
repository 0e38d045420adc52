"""`prune` frees what nothing needs, and keeps what an unfinished run will resume from."""

import os
import shutil
import time
from contextlib import suppress

import numpy as np
import pytest
from collections_kit import assert_same_results
from shapes import draw_shape

from typica import api
from typica.errors import TypicaError
from typica.flows import describe
from typica.storage.store.root import Store

pytestmark = pytest.mark.usefixtures("services")


def run(source, store, **options):
    return api.run(source, store, model="phog", **options)


def age(folder, hours):
    for path in folder.rglob("*"):
        os.utime(path, (time.time() - 3600 * hours,) * 2)


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def interrupt(source, store, monkeypatch, error):
    """Run until the features are in their packs."""

    def stop(*arguments):
        raise error

    with monkeypatch.context() as patch, pytest.raises(type(error)):
        patch.setattr(describe, "gather_splits", stop)
        run(source, store)


def test_old_commits_go_with_their_runs_and_packs(photos, tmp_path):
    store = tmp_path / "out[1]"
    run(photos, store)
    for seed in (70, 71, 72):
        draw_shape("cross", seed).save(photos / "train/cross/changing.png")
        run(photos, store)
    before = size(store)
    pruned = api.prune(store)
    assert (pruned.commits, pruned.runs, pruned.packs, pruned.thumbnails) == (2, 2, 1, 0)
    assert pruned.bytes == before - size(store) > 0
    assert [len(list((store / folder).iterdir())) for folder in ("commits", "runs")] == [2, 4]
    assert api.changes(store).edited.count == 1
    assert api.status(store, verify=True).whole
    assert (api.prune(store).bytes, run(photos, store).extracted) == (0, 0)


@pytest.mark.parametrize("error", [KeyboardInterrupt(), TypicaError("No space left on device")])
def test_an_interrupted_run_resumes_after_a_prune(photos, tmp_path, monkeypatch, error):
    store = tmp_path / "out"
    interrupt(photos, store, monkeypatch, error)
    age(store / "packs", 72)  # It ran for days, and stopped just now.
    pruned = api.prune(store)
    assert (pruned.packs, pruned.resumable) == (0, True)
    assert api.prune(store).packs == 0
    assert run(photos, store).extracted == 0


@pytest.mark.parametrize("mark", [".stopped", ".ended", None], ids=["stopped", "0.1", "killed"])
def test_the_grace_period_says_how_long_unfinished_work_is_kept(finished, tmp_path, mark):
    store = Store.open(str(shutil.copytree(finished / "out", tmp_path / "out")))
    with suppress(KeyboardInterrupt), store.running() as unfinished:
        pack = store.packs.write([bytes(range(16))], np.ones((1, 4), "f4"), [], {})
        raise KeyboardInterrupt
    stopped = tmp_path / f"{unfinished.url}.stopped"
    stopped.rename(stopped.with_suffix(mark)) if mark else stopped.unlink()
    age(tmp_path / "out", 30)
    assert api.prune(store.url, grace_hours=31).packs == 0
    assert pack in store.packs.names()
    assert api.prune(store.url).packs == 1
    assert not list(tmp_path.glob(f"out/*/{pack}*"))
    assert len(list(tmp_path.glob("out/runs/*"))) == 2
    assert_same_results(store.url, finished / "out")
    with pytest.raises(TypicaError, match="0 or more"):
        api.prune(store.url, grace_hours=-5)


def test_a_deleted_images_thumbnail_is_erased_after_the_grace_period(photos, tmp_path):
    def thumbnails():
        opened = Store.open(str(store))
        train = opened.latest().splits["train"]
        jpegs = opened.thumbnails(train, np.arange(train.rows))
        return dict(zip(train.read("path").tolist(), jpegs, strict=True))

    def is_stored(jpeg):
        return any(jpeg in path.read_bytes() for path in store.rglob("*") if path.is_file())

    store = tmp_path / "out"
    run(photos, store)
    before = thumbnails()
    private = before.pop("cross/3.png")
    (photos / "train/cross/3.png").rename(tmp_path / "3.png")
    run(photos, store)
    assert (api.prune(store).thumbnails, is_stored(private)) == (0, True)
    assert (api.prune(store, grace_hours=0).thumbnails, is_stored(private)) == (1, False)
    assert api.prune(store, grace_hours=0).thumbnails == 0
    assert (thumbnails(), api.status(store, verify=True).problems) == (before, [])

    (tmp_path / "3.png").rename(photos / "train/cross/3.png")
    assert run(photos, store).extracted == 1
    assert thumbnails()["cross/3.png"] == private
