"""A run that would lose images, or build on damage, is refused and changes nothing."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from shapes import draw_shape

from typica import api
from typica.errors import DamagedStoreError, SupersededError, TypicaError
from typica.storage.store.records import write_bytes
from typica.storage.store.root import Store

pytestmark = pytest.mark.usefixtures("services")


def run(source, store, **options):
    return api.run(source, store, model="phog:levels=1", **options)


def test_each_split_is_guarded_by_itself(photos, tmp_path):
    store = tmp_path / "out"
    shutil.copytree(photos / "train", photos / "unlabelled")  # Copies elsewhere save nothing.
    run(photos, store)
    for path in photos.glob("val/*/100[123].png"):
        path.write_bytes(b"not an image")
    with pytest.raises(TypicaError, match="9 of the 12 stored images of val"):
        run(photos, store)
    for path in photos.glob("train/*/?.png"):
        path.unlink()
    with pytest.raises(TypicaError, match="30 of the 36 stored images of train"):
        run(photos, store)
    assert api.status(store).commit == 1


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_a_relocated_source_takes_its_splits_along(photos, tmp_path, relocate):
    store, moved = tmp_path / "out", tmp_path / "moved"
    (photos / "test").mkdir()
    draw_shape("cross", 70).save(photos / "test/1.png")
    run(photos, store)
    relocate(photos, moved)
    (moved / "val").rename(moved / "dev")
    shutil.rmtree(moved / "test")
    with pytest.raises(TypicaError, match="1 stored image of test"):
        run(moved, store)
    assert run(moved, store, allow_removals=True).splits == {"train": 36, "dev": 12}
    assert api.duplicates(store).identical == 0


def test_a_source_that_leaves_an_empty_folder_behind_has_moved(photos, tmp_path):
    run(photos, tmp_path / "out")
    moved = photos.rename(tmp_path / "moved")
    photos.mkdir()
    shutil.copytree(moved / "val", moved / "train", dirs_exist_ok=True)
    shutil.rmtree(moved / "val")
    assert run(moved, tmp_path / "out").splits == {"train": 48}


def test_another_source_with_the_same_paths_does_not_replace_train_unasked(tmp_path):
    for name, rows in {"a": 18, "b": 12}.items():
        features = np.random.default_rng(rows).normal(size=(rows, 4))
        np.savez(tmp_path / name, features=features, labels=np.arange(rows) % 2)
    api.run(tmp_path / "a.npz", tmp_path / "out")
    with pytest.raises(TypicaError, match=r"18 of the 18 stored images of train.*--split NAME"):
        api.run(tmp_path / "b.npz", tmp_path / "out")
    assert api.run((tmp_path / "a.npz").rename(tmp_path / "c.npz"), tmp_path / "out").extracted == 0


def test_a_repair_leaves_a_store_that_reports(photos, tmp_path):
    store = tmp_path / "out"
    run(photos, store)
    assert api.status(store, verify=True).whole
    next(store.glob("runs/*/train/path/c.0")).unlink()
    next(store.glob("packs/*/features/zarr.json")).write_bytes(b"")
    assert len(api.status(store, verify=True).problems) == 2
    run(photos, store, verify=True)
    assert api.status(store, verify=True).whole
    assert api.report(store, tmp_path / "report.html").images == 48
    with pytest.raises(DamagedStoreError, match="only the earlier one"):
        api.changes(store)


def test_a_file_that_fails_is_not_called_removed(photos, tmp_path):
    store = tmp_path / "out"
    run(photos, store)
    (photos / "train/cross/0.png").write_bytes(b"not an image")
    (photos / "val/cross/1000.png").write_bytes(b"")
    (photos / "train/cross/1.png").unlink()
    assert run(photos, store).changes[:2] == [
        "Removed: 1 image (train/cross/1.png).",
        "Now unreadable: 2 images (train/cross/0.png, val/cross/1000.png).",
    ]
    assert run(photos / "val/circle", store, split="new").failed == 0
    assert api.status(store).failed == 2
    shutil.rmtree(photos / "val/square")
    (photos / "val/square").symlink_to(tmp_path / "unmounted")
    run(photos, store)
    assert (api.changes(store).unreadable.count, api.changes(store).removed.count) == (4, 0)


@pytest.mark.parametrize(
    "options", [{"split": "new"}, {"hierarchy": "h.csv"}, {"head": "h.csv"}, {"device": "cuda"}]
)
def test_a_first_run_that_is_refused_makes_no_store(photos, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    Path("h.csv").write_text("class,group\ncros,shape\ncircle,shape")
    with pytest.raises(TypicaError):
        run(photos / "train", "out", **options)
    assert not Path("out").exists()


@pytest.mark.parametrize("grace_hours", [24, 0])
def test_a_store_whose_only_run_was_refused_is_free_for_another_model(
    photos, tmp_path, grace_hours
):
    (tmp_path / "junk/a").mkdir(parents=True)
    (tmp_path / "junk/a/1.jpg").write_bytes(b"junk")
    with pytest.raises(TypicaError, match="No image"):
        api.run(tmp_path / "junk", tmp_path / "out", model="gist")
    api.prune(tmp_path / "out", grace_hours=grace_hours)
    assert run(photos, tmp_path / "out").extracted == 48
    with pytest.raises(TypicaError, match="belongs to phog"):
        api.run(photos, tmp_path / "out", model="gist")


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"")])
@pytest.mark.parametrize(
    "file", ["runs/*/val/distance/c.0", "runs/*/model/zarr.json", "packs/*/thumbnails/c.0"]
)
def test_no_command_takes_a_lost_or_empty_file_for_whole(finished, tmp_path, file, damage):
    store = shutil.copytree(finished / "out", tmp_path / "out")
    damage(path := next(store.glob(file)))
    (problem,) = api.status(store).problems
    assert str(path.parent) in problem
    (tmp_path / "h.csv").write_text("class,group\ncross,shape\ncircle,shape")
    with pytest.raises(DamagedStoreError, match="--verify"):
        api.zeroshot_fit(store, tmp_path / "h.csv")
    with pytest.raises(DamagedStoreError, match="--verify"):
        api.run(finished / "photos", store)
    opened = Store.open(str(store))
    with pytest.raises(DamagedStoreError):
        opened.commit(opened.latest(), after=opened.latest())


def test_all_that_a_commit_names_is_on_the_disk_before_its_record(photos, tmp_path, monkeypatch):
    synced, fsync = [], os.fsync

    def record(descriptor):
        synced.append(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", record)
    run(photos, tmp_path / "out")
    (commit,) = tmp_path.glob("out/commits/*.json")
    before = set(synced[: synced.index(commit.stat().st_ino)])
    assert {path.stat().st_ino for path in tmp_path.glob("out/runs/*/*/**/*")} <= before

    store = Store.open(str(tmp_path / "out"))
    features = store.latest().splits["val"].read("features")
    synced.clear()
    pack = tmp_path / "out/packs" / store.packs.write([bytes(16)], features[:1], [b"jpeg"], {})
    before = set(synced[: synced.index(pack.with_suffix(".json").stat().st_ino)])
    assert {path.stat().st_ino for path in pack.rglob("*")} <= before


def test_of_two_writers_that_commit_at_the_same_moment_one_is_told(finished, tmp_path, monkeypatch):
    store = Store.open(str(shutil.copytree(finished / "out", tmp_path / "out")))
    base, link = store.latest(), os.link

    def rival_first(*arguments):
        monkeypatch.setattr(os, "link", link)
        store.commit(replace(base, summary={"by": "rival"}), after=base)
        link(*arguments)

    monkeypatch.setattr(os, "link", rival_first)
    with pytest.raises(SupersededError):
        store.commit(base, after=base)
    assert store.latest().summary == {"by": "rival"}


def test_a_disk_without_hard_links_still_takes_a_record_once(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    written = [write_bytes(str(tmp_path / "a"), data, exclusive=True) for data in (b"1", b"2")]
    assert (written, [path.read_bytes() for path in tmp_path.iterdir()]) == ([True, False], [b"1"])
