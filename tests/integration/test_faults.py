"""One quick test of each kind of fault, through the real flow on a real cluster."""

import contextvars
import errno
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from collections_kit import assert_same_results
from processes_kit import INJECTED, alive, wait_for
from shapes import draw_shape, write_photos

from typica import api
from typica.errors import DamagedStoreError, TypicaError
from typica.flows.services import local_services, running
from typica.storage.store.root import Store


@pytest.fixture(scope="module", autouse=True)
def faulty_cluster(services):
    """A cluster of its own, whose workers suffer the faults in `injected/sitecustomize.py`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", INJECTED, os.pathsep)
        with local_services(workers=3):
            group = running.get().cluster.process.pid
            yield
            family = [psutil.Process(group), *psutil.Process(group).children(recursive=True)]
    wait_for(lambda: not any(map(alive, family)))


@pytest.fixture(scope="module")
def clean(faulty_cluster, tmp_path_factory):
    """The store that the `photos` give when nothing goes wrong."""
    folder = tmp_path_factory.mktemp("clean")
    run(with_gate(write_photos(folder / "photos")), folder / "out")
    return folder / "out"


def run(source, store, **options):
    return api.run(source, store, model="phog", **options)


def with_gate(photos):
    (photos / "train/cross/1.png").rename(photos / "train/cross/waits.png")
    return photos


@pytest.fixture
def photos(photos):
    return with_gate(photos)


def close_gate(photos):
    """Hold up the worker that opens `waits.png`, until the returned file is deleted."""
    (photos / "train/cross/.hold").touch()
    return photos / "train/cross/.hold"


def held_worker(hold):
    return int(wait_for(lambda: list(hold.parent.glob(".waiting-*")))[0].name.split("-")[1])


@pytest.fixture
def in_background(tmp_path):
    with ThreadPoolExecutor() as pool:
        yield lambda *arguments: pool.submit(contextvars.copy_context().run, run, *arguments)
        for hold in tmp_path.rglob(".hold"):
            hold.unlink()


def commit_of(store):
    return Store.open(str(store)).latest()


def test_a_half_mounted_source_changes_nothing(photos, clean, tmp_path):
    store = shutil.copytree(clean, tmp_path / "out")
    for shape in ("circle", "cross"):
        for split in ("train", "val"):
            shutil.rmtree(photos / split / shape)
    before = sorted(store.rglob("*"))
    with pytest.raises(TypicaError, match=r"24 of the 36 stored images of train .*-removals"):
        run(photos, store)
    assert sorted(store.rglob("*")) == before
    assert run(photos, store, allow_removals=True).images == 16


def test_a_run_in_which_everything_fails_is_a_failed_run(photos, clean, tmp_path):
    store = shutil.copytree(clean, tmp_path / "out")
    for path in photos.rglob("*.png"):
        path.write_bytes(b"version https://git-lfs")
    with pytest.raises(TypicaError, match="not an image"):
        run(photos, store)
    assert commit_of(store).id == commit_of(clean).id


def test_a_first_run_whose_source_withholds_most_of_a_split_fails(photos, tmp_path):
    for path in list(photos.glob("val/*/100[012].png")):
        path.rename(path.with_name(f"forbidden-{path.name}"))
    with pytest.raises(TypicaError, match=r"9 of the 12 files of val .*Permission denied"):
        run(photos, tmp_path / "out")
    done = run(photos, tmp_path / "out", allow_removals=True)
    assert (done.extracted, done.failed, done.commit) == (0, 9, 1)


def test_a_full_disk_at_each_stage_keeps_the_last_commit(photos, clean, tmp_path, monkeypatch):
    store, full = tmp_path / "full-disk/out", tmp_path / "full-disk/.full"
    (photos / "train/cross/0.png").rename(tmp_path / "later.png")
    run(photos, store)
    (tmp_path / "later.png").rename(photos / "train/cross/0.png")

    def refuse(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    for stage in ("packs/", "/typicality/", "the commit's record"):
        full.write_text(stage)
        with monkeypatch.context() as patch, pytest.raises(TypicaError, match="No space left"):
            patch.setattr(os, "fsync", refuse)  # in this process, which syncs only the commit
            run(photos, store)
        status = api.status(store, verify=True)
        assert (status.commit, status.images, status.whole) == (1, 47, True)
    assert run(photos, store).extracted == 0
    assert_same_results(store, clean)


@pytest.mark.parametrize("damage", ["deleted", "flipped"])
def test_damaged_chunks_are_named_and_rebuilt(photos, clean, tmp_path, damage):
    store = shutil.copytree(clean, tmp_path / "out")
    result, packed = (next(store.glob(f"{p}/features/c.*")) for p in ("runs/*/train", "packs/*"))
    for chunk in (result, packed):
        data = bytearray(chunk.read_bytes())
        data[len(data) // 2] ^= 1
        chunk.unlink() if damage == "deleted" else chunk.write_bytes(data)
    with pytest.raises(DamagedStoreError, match=f"{result}.*--verify"):
        api.export(store, tmp_path / "train.npz")
    assert not (tmp_path / "train.npz").exists()
    problems = api.status(store, verify=damage == "flipped").problems
    assert sorted(problem.split()[0] for problem in problems) == [str(packed), str(result)]
    assert run(photos, store, verify=True).extracted == 48
    assert_same_results(store, clean)


def test_an_image_that_crashes_its_worker_fails_alone(photos, clean, tmp_path):
    store, later = tmp_path / "out", (photos / "train/cross/0.png").rename(tmp_path / "later.png")
    run(photos, store)
    later.rename(photos / "train/cross/0.png")
    draw_shape("cross", 78).save(later)
    later.rename(photos / "train/cross/crashes.png")
    done = run(photos, store)
    (failure,) = done.failures
    assert (failure.path, "crashes" in failure.reason) == ("train/cross/crashes.png", True)
    assert done.extracted == 1
    assert_same_results(store, clean)


def test_a_killed_worker_costs_no_image(photos, clean, tmp_path, in_background):
    hold = close_gate(photos)
    future = in_background(photos, tmp_path / "out")
    os.kill(held_worker(hold), signal.SIGKILL)
    hold.unlink()
    assert (future.result().images, future.result().failed) == (48, 0)
    assert_same_results(tmp_path / "out", clean)


def test_two_runs_and_a_prune_at_once(photos, clean, tmp_path, in_background):
    store, other = tmp_path / "out", shutil.copytree(photos, tmp_path / "other")
    shutil.rmtree(other / "val")
    hold = close_gate(photos)
    slow = in_background(photos, store)
    held_worker(hold)
    run(other, store)
    assert api.prune(store).busy
    status = api.status(store, verify=True)
    assert (status.splits, status.whole) == ({"train": 36}, True)
    hold.unlink()
    assert slow.result().commit == 2
    api.prune(store)
    assert_same_results(store, clean)


def test_the_slower_writer_builds_on_what_was_committed_meanwhile(
    photos, clean, tmp_path, in_background
):
    store, more = shutil.copytree(clean, tmp_path / "out"), tmp_path / "more"
    draw_shape("cross", 77).save(photos / "train/cross/waits.png")
    shutil.copytree(photos / "val/circle", more)
    (tmp_path / "h.csv").write_text("class,group\ncircle,a\ncross,a\nsquare,a\nstar,a")
    hold = close_gate(photos)
    slow = in_background(photos, store)
    held_worker(hold)
    run(more, store, split="new")
    api.zeroshot_fit(store, tmp_path / "h.csv", seed=7)
    draw_shape("circle", 78).save(photos / "val/circle/late.png")
    run(photos, store, split="val")
    api.prune(store)
    hold.unlink()
    assert (slow.result().commit, slow.result().extracted) == (5, 1)
    status = api.status(store, verify=True)
    assert (status.splits, status.whole) == ({"train": 36, "new": 4, "val": 13}, True)
    assert (status.zeroshot, status.settings["zeroshot"]["seed"]) == (True, 7)


def test_a_killed_driver_leaves_no_process_and_loses_only_work_in_flight(photos, clean, tmp_path):
    store = shutil.copytree(clean, tmp_path / "out")
    for seed in range(100, 356):  # enough for a job of their own
        draw_shape("circle", seed).save(photos / f"train/circle/{seed}.png")
    draw_shape("cross", 77).save(tmp_path / "edited.png")
    (tmp_path / "edited.png").replace(photos / "train/cross/waits.png")
    hold, packs = close_gate(photos), set(store.glob("packs/*.json"))
    command = [sys.executable, "-m", "typica.cli", "run", photos, "--store", store, "--workers=2"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as driver:
        try:
            held_worker(hold)
            wait_for(lambda: set(store.glob("packs/*.json")) > packs)
            family = psutil.Process(driver.pid).children(recursive=True)
        finally:
            driver.kill()
    assert len(family) >= 4  # the server, the scheduler and two workers
    wait_for(lambda: not any(map(alive, family)))
    assert_same_results(store, clean)
    hold.unlink()
    assert run(photos, store).extracted == 1
    run(photos, tmp_path / "fresh")
    assert_same_results(store, tmp_path / "fresh")
