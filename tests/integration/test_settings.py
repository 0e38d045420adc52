"""What a store was told holds until it is changed, can be cleared, and shows in `status`."""

import json
import shutil

import pytest
from shapes import SHAPES, draw_shape

from typica import api
from typica.errors import TypicaError
from typica.methods.zeroshot import hierarchy as matching
from typica.storage.store.records import write_record

pytestmark = pytest.mark.usefixtures("services")


def run(source, store, **options):
    return api.run(source, store, model="phog:levels=1", **options)


def label(store, path, split="train"):
    return api.open_table(store, split).set_index("path")["label"][path]


def write_labels(file, folder, corrections):
    paths = [str(path.relative_to(folder)) for path in folder.rglob("*.png")]
    rows = [f"{path},{corrections.get(path, path.split('/')[-2])}" for path in paths]
    file.write_text("\n".join(["path,label", *rows]))
    return file


def add_class(folder, seed):
    folder.mkdir(parents=True)
    for n in range(3):
        draw_shape("cross", seed + n).save(folder / f"{n}.png")


@pytest.fixture
def hierarchy(tmp_path):
    rows = [f"{name},shape" for name in (*SHAPES, "star")]
    (tmp_path / "h.csv").write_text("\n".join(["class,group", *rows]))
    return tmp_path / "h.csv"


@pytest.fixture
def tree(photos):
    for shape, group in zip(SHAPES, ("solid", "lines", "solid"), strict=True):
        shutil.copytree(photos / "train" / shape, photos.with_name("tree") / group / shape)
    return photos.with_name("tree")


def test_a_label_table_holds_moves_with_its_source_and_can_be_cleared(photos, tmp_path):
    store = tmp_path / "out"
    table = write_labels(photos / "labels.csv", photos, {"train/cross/0.png": "circle"})
    run(photos, store, labels=table)
    assert (run(photos, store).commit, label(store, "cross/0.png")) == (1, "circle")
    assert f"Labels   {table} (train, val)" in api.status(store).lines()
    assert api.check(photos, store=store).counts["train"]["circle"] == 13

    moved = photos.rename(tmp_path / "moved")
    write_labels(moved / "labels.csv", moved, {"train/cross/0.png": "square"})
    run(moved, store)
    assert label(store, "cross/0.png") == "square"
    (moved / "labels.csv").unlink()
    with pytest.raises(TypicaError, match=r"does not exist.*--clear labels"):
        run(moved, store)
    run(moved, store, clear=["labels"])
    assert (label(store, "cross/0.png"), api.status(store).settings["labels"]) == ("cross", {})


def test_each_split_keeps_its_own_table_and_name(photos, tmp_path):
    store, more = tmp_path / "out", tmp_path / "more"
    add_class(more / "cross", 70)
    table = write_labels(tmp_path / "val.csv", photos / "val", {"cross/1000.png": "circle"})
    run(photos, store)
    run(photos, store, split="val", labels=table)
    run(more, store, split="new")
    assert run(photos, store).commit == 3
    assert label(store, "cross/1000.png", "val") == "circle"
    (more / "cross/0.png").unlink()
    assert run(more, store).splits == {"train": 36, "new": 2, "val": 12}
    (photos / "val").rename(photos / "test")
    assert run(photos, store, drop_split=["new"]).splits == {"train": 36, "test": 12}
    assert label(store, "cross/1000.png", "test") == "circle"


def test_a_table_that_makes_splits_can_be_given_again_or_left_out(photos, tmp_path):
    store, more, table = tmp_path / "out", tmp_path / "more", tmp_path / "more.csv"
    add_class(more, 70)
    table.write_text("path,label,split\n0.png,cross,val\n1.png,cross,test\n2.png,cross,test")
    run(photos / "train", store)
    assert run(more, store, labels=table).splits == {"train": 36, "test": 2, "val": 1}
    assert (run(more, store, labels=table).commit, run(more, store).commit) == (2, 2)


def test_a_store_that_did_not_record_its_table_keeps_the_corrections(photos, tmp_path):
    store = tmp_path / "out"
    table = write_labels(tmp_path / "labels.csv", photos, {"train/cross/0.png": "circle"})
    run(photos, store, labels=table)
    (path,) = store.glob("commits/*.json")
    record = json.loads(path.read_text())
    del record["checksum"], record["settings"]["labels"]
    write_record(str(path), record)
    with pytest.raises(TypicaError, match=r"may have come from .*labels\.csv.* once more"):
        run(photos, store)
    other = tmp_path / "val.csv"
    other.write_text("path,label\nval/cross/1000.png,cross")
    with pytest.raises(TypicaError, match="1 labels of 'train'"):
        run(photos, store, labels=other)
    run(photos, store, labels=table)
    assert label(store, "cross/0.png") == "circle"


def test_a_hierarchy_file_overrules_the_tree_until_it_is_cleared(tree, hierarchy, tmp_path):
    store = tmp_path / "out"
    run(tree, store, hierarchy=hierarchy)
    add_class(tree / "lines/plus", 70)
    assert "1 unseen ('star')" in " ".join(run(tree, store).notes)
    assert api.status(store).settings["hierarchy"] == str(hierarchy)
    assert "0 unseen" in " ".join(run(tree, store, clear=["hierarchy"]).notes)

    assert api.zeroshot_remove(store).removed
    (tree / "lines/plus/0.png").unlink()
    run(tree, store)
    assert (api.status(store).zeroshot, api.zeroshot_remove(store).removed) == (False, False)
    assert api.zeroshot_fit(store).seen == ["circle", "cross", "plus", "square"]

    for folder in list(tree.glob("*/*")):
        folder.rename(tree / folder.name)
    run(tree, store, clear=["hierarchy"])
    assert api.status(store).settings["zeroshot"] is None


def test_a_fit_with_no_options_keeps_the_stored_ones(finished, hierarchy, tmp_path):
    store = shutil.copytree(finished / "out", tmp_path / "out")
    options = {"method": "paper", "unseen": ["square"], "trees": 2, "iterations": 1, "seed": 3}
    api.zeroshot_fit(store, hierarchy, **options)
    again = api.zeroshot_fit(store)
    assert (again.method, again.unseen) == ("paper", ["square", "star"])
    assert api.status(store).settings["zeroshot"] == options
    assert any("method paper; unseen 'square'" in line for line in api.status(store).lines())
    cleared = api.zeroshot_fit(store, clear=["method", "unseen"])
    assert (cleared.method, cleared.unseen) == ("prototypes", ["star"])
    with pytest.raises(TypicaError, match="both given and cleared"):
        api.zeroshot_fit(store, seed=1, clear=["seed"])


def test_a_new_class_that_resembles_an_unseen_one_blocks_nothing(photos, hierarchy, tmp_path):
    store = tmp_path / "out"
    run(photos, store, hierarchy=hierarchy)
    add_class(photos / "train/stair", 70)
    done = run(photos, store, hierarchy=hierarchy)  # as a schedule repeats it
    assert (done.classes, "1 unseen ('star')" in " ".join(done.notes)) == (4, True)
    assert api.zeroshot_fit(store).unseen == ["star"]


def test_a_model_that_cannot_be_fitted_waits_and_the_run_goes_on(tree, tmp_path, monkeypatch):
    store = tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr(matching, "MAX_CLASSES", 2)
        done = run(tree, store)
        assert (done.classes, api.status(store).zeroshot) == (3, False)
        assert any("No zero-shot model" in note and "up to 2" in note for note in done.notes)
        assert run(tree, store).commit == 1
    assert (run(tree, store).commit, api.status(store).zeroshot) == (2, True)
