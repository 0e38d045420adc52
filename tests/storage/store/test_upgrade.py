"""A store of format 1 gains its images' sizes and quality, and keeps every feature that holds."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from shapes import write_photos

from typica import api
from typica.errors import TypicaError
from typica.methods.audit.quality import DEFECTS
from typica.storage.store import upgrade
from typica.storage.store.records import write_record
from typica.storage.store.root import Store
from typica.storage.store.schema import COLUMNS


@pytest.fixture
def old(tmp_path):
    """The `store` that typica 0.1 made of the sources `photos` and `more`, which lie beside it."""
    archive = Path(__file__).with_name("formats") / "1-pixels.tar.xz"
    shutil.unpack_archive(archive, tmp_path, filter="data")
    return tmp_path


def column(store, split, name):
    found = Store.open(str(store)).latest().splits[split]
    return dict(zip(found.read("path").tolist(), found.read(name).tolist(), strict=True))


def forget_facts(pack):
    """Make a pack as format 1 had it."""
    record = json.loads(pack.read_text())
    del record["checksum"], record["files"]["facts"]
    shutil.rmtree(pack.with_suffix("") / "facts")
    write_record(str(pack), record)


def test_it_opens_as_it_is(old):
    status = api.status(old / "store", verify=True)
    assert (status.format, status.problems) == (1, [])
    assert set(api.open_table(old / "store")["width"]) == {-1}


def test_its_next_runs_make_it_equal_a_fresh_store(old, services, monkeypatch):
    store, fresh = old / "store", old / "fresh"
    first = api.run(old / "photos", store)
    assert first.extracted == 2  # The 12-bit image, and the white shape.
    assert any("Read 17 images again" in note for note in first.notes)
    assert any("--split more to measure" in note for note in first.notes)

    # The split that was not read is judged by its thumbnails.
    assert column(store, "more", "width") == {"square/dark.png": -1, "square/fine.png": -1}
    assert list(column(store, "more", "defect").values()) == [DEFECTS.index("dark"), -1]
    assert column(store, "train", "defect")["circle/dark.png"] == DEFECTS.index("dark")
    pruned = api.prune(store, grace_hours=0)
    assert (pruned.packs, pruned.thumbnails) == (0, 0)

    assert api.run(old / "more", store, split="more").extracted == 0
    api.run(old / "photos", fresh, model="phog:levels=1")
    api.run(old / "more", fresh, split="more")
    updated, made = (Store.open(str(url)).latest() for url in (store, fresh))
    for name in COLUMNS.keys() - {"pack", "row"}:
        np.testing.assert_array_equal(updated.read(name), made.read(name), name)
    assert set(updated.read("width")) == {48}

    status = api.status(store, verify=True)
    assert (status.format, status.problems) == (2, [])
    monkeypatch.setattr(upgrade, "FORMAT", 1)
    with pytest.raises(TypicaError, match="has format 2"):
        api.status(store)


def test_unchanged_files_are_read_once_more_and_the_work_resumes(services, tmp_path):
    photos, store = write_photos(tmp_path / "photos", 3, 1), tmp_path / "store"
    api.run(photos, store, model="phog:levels=1")
    for pack in store.glob("packs/*.json"):
        forget_facts(pack)
    assert api.check(photos, store=store).to_read == 12

    assert api.run(photos, store).extracted == 0
    assert api.check(photos, store=store).to_read == 0

    max(store.glob("commits/*.json")).unlink()  # As if the run had been killed before its commit.
    packs = set(store.glob("packs/*.json"))
    assert (api.run(photos, store).commit, set(store.glob("packs/*.json"))) == (2, packs)

    # A thumbnail goes from the old pack too, while the last commit but one still uses that.
    max(store.glob("commits/*.json")).unlink()
    (photos / "train/circle/0.png").unlink()
    api.run(photos, store)
    assert api.prune(store, grace_hours=0).thumbnails == 2


def test_lost_facts_are_damage_that_a_run_repairs(services, tmp_path):
    photos, store = write_photos(tmp_path / "photos", 3, 1), tmp_path / "store"
    api.run(photos, store, model="phog:levels=1")
    next(store.glob("packs/*/facts/c.*")).unlink()
    assert ["facts" in problem for problem in api.status(store).problems] == [True]
    api.run(photos, store, verify=True)
    assert api.status(store, verify=True).whole
    assert column(store, "val", "file_size") == {
        str(file.relative_to(photos / "val")): file.stat().st_size
        for file in photos.glob("val/*/*")
    }
