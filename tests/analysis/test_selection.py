"""`select`, on stores whose truth is known."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from checkout import ROOT
from click.testing import CliRunner
from small_stores import Row, commit_rows, rows_of

from typica import api
from typica.analysis import selection
from typica.cli import main
from typica.errors import TypicaError

pytestmark = pytest.mark.slow

SIZES = {"cat": 40, "dog": 12, "fox": 4}
KINDS = {"cat": 40, "dog": 20, "ant": 10, "bee": 8, "elk": 8}


def rows(sizes, prefix=""):
    return [row for name, size in sizes.items() for row in rows_of(name, size, prefix)]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    train = rows(SIZES)
    train += [replace(train[0], path="cat/copy.jpg"), Row("cat/wrong.jpg", "cat", "wrong", "dog")]
    new = [replace(row, label="") for row in rows(KINDS, "new")]
    splits = {"train": train, "new": new}
    return commit_rows(tmp_path_factory.mktemp("selection") / "store", splits).store


@pytest.fixture
def store(original, tmp_path):
    return str(shutil.copytree(original, tmp_path / "store"))


def chosen(store, count, split="train"):
    return api.select(store, count=count, split=split).table.path.tolist()


def kinds(paths):
    return [path.partition("/")[0] for path in paths]


def decide(store, split, paths, decision, labels=""):
    table = {"split": split, "path": paths, "decision": decision, "label": labels}
    api.decide(store, pd.DataFrame(table))


def test_classes_take_turns_and_a_smaller_choice_starts_a_larger_one(original):
    paths = chosen(original, 20)
    assert kinds(paths) == ["cat", "dog", "fox"] * 4 + ["cat", "dog"] * 4
    assert chosen(original, 9) == paths[:9]


def test_a_blind_choice_has_each_kind_and_passes_over_those_that_are_labelled(store):
    first = chosen(store, 5, "new")
    assert sorted(kinds(first)) == sorted(KINDS)
    done = [path for path in first if path[:3] in ("cat", "ant", "bee")]
    decide(store, "new", done, "relabel", kinds(done))
    assert sorted(kinds(chosen(store, 2, "new"))) == ["dog", "elk"]


def test_copies_doubted_labels_and_dropped_images_are_skipped(store):
    result = api.select(store, count=1000)
    assert (result.selected, result.skipped) == (56, {"copies": 1, "doubted labels": 1})
    (kept,) = (copies := {"cat/0.jpg", "cat/copy.jpg"}) & set(result.table.path)
    decide(store, "train", [kept, "dog/1.jpg"], "drop")
    decide(store, "train", ["cat/wrong.jpg"], "relabel", "dog")
    table = api.select(store, count=1000).table.set_index("path")
    assert copies & set(table.index) == copies - {kept}
    assert ("dog/1.jpg" in table.index, table.label["cat/wrong.jpg"]) == (False, "dog")


def test_a_defective_image_is_skipped(tmp_path):
    def image(row):
        noise = np.random.default_rng(list(row.digest)).integers(256, size=(48, 48, 3), dtype="u1")
        return noise * (row.path != "cat/3.jpg")

    store = commit_rows(tmp_path, {"train": rows_of("cat", 12)}, image=image).store
    assert set(chosen(store, 12)) == {f"cat/{n}.jpg" for n in range(12)} - {"cat/3.jpg"}


@pytest.mark.parametrize("split", ["train", "new"])
def test_a_split_that_is_too_large_to_hold_is_covered_in_cells(original, split, monkeypatch):
    for name, value in {"MOST_ROWS": 16, "CLUSTER_ROWS": 10, "PART_BYTES": 8192}.items():
        monkeypatch.setattr(selection, name, value)
    paths = chosen(original, 30, split)
    assert (len(set(paths)), set(kinds(paths))) == (30, set(SIZES if split == "train" else KINDS))


def test_the_command_writes_the_table_and_names_a_bad_count(original, tmp_path):
    command = ["select", original, "--count", "4", "-o", str(tmp_path / "chosen.csv")]
    assert (
        "Chose 4 of 56 candidates in train, by class." in CliRunner().invoke(main, command).stdout
    )
    assert pd.read_csv(tmp_path / "chosen.csv").path.tolist() == chosen(original, 4)
    with pytest.raises(TypicaError, match="Cannot choose 0 images"):
        api.select(original, count=0)


def test_a_store_of_format_1_can_be_chosen_from(tmp_path):
    shutil.unpack_archive(ROOT / "tests/storage/store/formats/1.tar.xz", tmp_path, filter="data")
    assert len(set(chosen(tmp_path / "store", 5))) == 5
