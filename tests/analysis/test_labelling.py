"""`label`, on stores whose truth is known."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from checkout import ROOT
from click.testing import CliRunner
from small_stores import Row, commit_rows, rows_of

from typica import api
from typica.analysis import labelling
from typica.cli import main
from typica.errors import TypicaError
from typica.methods.labelling import placement

pytestmark = pytest.mark.slow

KNOWN = ["cat", "dog", "fox", "owl", "pig", "yak"]
TRAIN = [row for name in KNOWN for row in rows_of(name, 20)]


def unlabelled(prefix, **counts):
    rows = (row for name, count in counts.items() for row in rows_of(name, count, prefix))
    return [replace(row, label="") for row in rows]


MIXED = unlabelled("mixed", cat=12, dog=12, fox=3, owl=30, ant=14, bee=9)
STRAY = Row("stray/0.jpg", "", "stray", "stray")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    splits = {
        "train": TRAIN + unlabelled("train", pig=4, elk=8),
        "mixed": MIXED,
        "misleading": [replace(row, label=KNOWN[n % 6]) for n, row in enumerate(MIXED[::-1])],
        "known": unlabelled("known", cat=90, dog=2, fox=10),
        "foreign": unlabelled("foreign", cat=3, **dict.fromkeys("abcdefgh", 12)),
        "one": unlabelled("one", yak=1),
        "copies": [replace(STRAY, path=f"stray/{n}.jpg") for n in range(6)],
    }
    return commit_rows(tmp_path_factory.mktemp("labelling") / "store", splits).store


def labelled(store, split, **options):
    table = api.label(store, split=split, **options).table
    return table.assign(truth=table.path.str.partition("/")[0]).set_index("path").sort_index()


def assert_right(table):
    known, new = table[table.truth.isin(KNOWN)], table[~table.truth.isin(KNOWN)]
    assert (known.predicted == known.truth).all()
    assert (known.runner_up != known.predicted).all()
    assert (known.status == "labelled").mean() >= 0.75
    assert set(known.group) == {""}
    assert set(new.status) <= {"new"}
    assert new.group.nunique() == new.truth.nunique() == len(new.groupby(["group", "truth"]))


@pytest.mark.parametrize("split", ["mixed", "known", "foreign", "one", "train"])
def test_known_images_are_labelled_and_each_new_class_is_one_group(store, split):
    assert_right(labelled(store, split))


def test_a_splits_own_labels_and_order_change_nothing(store):
    own = ["split", "decision", "new_label"]  # Only an image without a label gets a decision.
    plain, misled = (labelled(store, s).drop(columns=own) for s in ("mixed", "misleading"))
    pd.testing.assert_frame_equal(plain, misled, atol=1e-5)


def test_copies_of_one_stray_image_are_new_but_no_class(store):
    table = labelled(store, "copies")
    assert (set(table.status), set(table.group), table.confidence.nunique()) == ({"new"}, {""}, 1)


def test_the_export_and_score_give_the_same_confidence(store):
    table = labelled(store, "mixed")
    exported = api.open_table(store, "mixed").set_index("path").confidence
    assert exported.sort_index().tolist() == table.confidence.tolist()
    paths = ["ant/0.jpg", "owl/3.jpg"]
    for path, found in zip(
        paths, api.score(store, [f"mixed/{p}" for p in paths]).scores, strict=True
    ):
        assert (found.status, found.confidence) == (table.status[path], table.confidence[path])


def test_a_large_split_is_placed_in_sections_and_keeps_its_groups_names(
    store, tmp_path, monkeypatch
):
    monkeypatch.setattr(placement, "SECTION_ROWS", 60)
    monkeypatch.setattr(labelling, "LINKED_ROWS", 30)
    more = unlabelled("more", pig=30, yak=20)
    table = labelled(commit_rows(tmp_path, {"train": TRAIN, "new": MIXED + more}).store, "new")
    assert_right(table)
    assert set(table.group) == set(labelled(store, "mixed").group)


@pytest.mark.parametrize("sizes", [{"cat": 20}, {"cat": 20, "dog": 3}, {"cat": 1, "dog": 1}])
def test_few_or_tiny_classes_give_no_wrong_label(tmp_path, sizes):
    train = [row for name, size in sizes.items() for row in rows_of(name, size)]
    commit = commit_rows(tmp_path, {"train": train, "new": unlabelled("new", cat=15, ant=15)})
    table = labelled(commit.store, "new")
    assert set(table.status[table.truth == "ant"]) == {"new" if sizes["cat"] > 1 else "unsure"}
    assert "new" not in set(table.status[table.truth == "cat"])


def test_the_table_is_one_that_decide_reads(store, tmp_path):
    store, output = str(shutil.copytree(store, tmp_path / "store")), tmp_path / "labels.csv"
    decided = {"path": ["ant/0.jpg", "cat/0.jpg"], "decision": ["drop", "relabel"]}
    api.decide(store, pd.DataFrame(decided | {"split": "mixed", "label": ["", "dog"]}))
    command = ["label", store, "--split", "mixed", "-o", str(output), "--json"]
    answer = json.loads(CliRunner().invoke(main, command).stdout)
    assert ([group["images"] for group in answer["groups"]], answer["up_to_date"]) == (
        [13, 9],
        False,
    )
    assert "ant/0.jpg" not in set(pd.read_csv(output).path)
    assert api.decide(store, output).recorded == answer["labelled"] - 1
    labels = api.open_decisions(store).set_index("path").label
    assert (labels["cat/0.jpg"], labels["cat/1.jpg"]) == ("dog", "cat")
    assert set(api.label(store, split="misleading").table.decision) == {""}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "lost"}, "no split called 'lost'"),
        ({"split": "mixed", "accuracy": 97}, "accuracy of 97"),
        ({"split": "mixed", "accuracy": np.nan}, "accuracy of nan"),
        ({"split": "mixed", "output": "labels.txt"}, r"\.csv"),
    ],
)
def test_bad_options_are_named(store, options, message):
    with pytest.raises(TypicaError, match=message):
        api.label(store, **options)


def test_a_store_that_cannot_label_says_why(tmp_path):
    blank = commit_rows(tmp_path / "blank", {"train": MIXED}).store
    with pytest.raises(TypicaError, match="no labels to learn from"):
        api.label(blank, split="train")
    assert api.score(blank, "cat/0.jpg").scores[0].status == ""
    shutil.unpack_archive(ROOT / "tests/storage/store/formats/1.tar.xz", tmp_path, filter="data")
    with pytest.raises(TypicaError, match="repeat its `typica run`"):
        api.label(tmp_path / "store", split="val")
    with pytest.raises(TypicaError, match="has a label already"):
        api.label(tmp_path / "store", split="train")
