from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pictures import CHANGES, cropped, jpeg, scene
from PIL import Image
from small_stores import Row, commit_rows, rows_of

from typica import api
from typica.analysis.duplicates import find_duplicates

pytestmark = pytest.mark.slow


def like(name, original, label="cat"):
    """A row whose features are near those of the other rows that are like `original`."""
    return Row(name, label, name, original, 0.2)


def table_of(commit):
    columns = ("split", "path", "group_key", "copy_group", "keep")
    return pd.DataFrame({name: commit.read(name).tolist() for name in columns}).set_index("path")


def groups_of(table):
    return {frozenset(rows.index) for name, rows in table.groupby("copy_group") if name}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    whole = scene("whole")
    files = {f"a-{name}": jpeg(change(scene("a"))) for name, change in CHANGES.items()}
    files |= {
        "a": jpeg(scene("a"), 98),
        "whole": jpeg(whole, 70),
        "enlarged-crop": jpeg(cropped(whole).resize(whole.size), 98),
        **{name: jpeg(scene(name[0]), 80 + int(name[1])) for name in ("b1", "b2", "b3", "b4")},
        **{name: jpeg(scene(name[0]), 80 + int(name[1])) for name in ("c1", "c2", "d1", "d2")},
        **{f"blank{n}": jpeg(Image.new("RGB", (200, 150), "white"), 80 + n) for n in range(2)},
    }
    splits = {
        "train": [
            *rows_of("cat", 15),
            *rows_of("dog", 15),
            *(like(name, "a") for name in files if name[0] == "a"),
            *(like("whole", "whole"), like("enlarged-crop", "whole", "dog")),
            *(like("b1", "b"), like("b2", "b"), like("blank0", "blank"), like("blank1", "blank")),
            like("look-alike", "a"),
        ],
        "val": [
            like("b3", "b"),
            like("b4", "b"),
            like("c1", "c"),
            like("c2", "c"),
            like("d1", "d"),
        ],
        "test": [like("d2", "d"), replace(rows_of("cat", 1)[0], path="exact")],
    }
    url = tmp_path_factory.mktemp("copies")
    image = lambda row: files.get(row.content) or jpeg(scene(row.content))  # noqa: E731
    return commit_rows(url, splits, image=image)


def test_copies_are_grouped_within_and_across_all_splits(store):
    table = table_of(store)
    assert groups_of(table) == {
        frozenset(members)
        for members in (
            ["a", *(f"a-{name}" for name in CHANGES)],
            ["whole", "enlarged-crop"],
            ["b1", "b2", "b3", "b4"],
            ["c1", "c2"],
            ["d1", "d2"],
            ["cat/0.jpg", "exact"],
        )
    }
    smallest = pd.Series(store.keys()).groupby(table.group_key.to_numpy()).transform("min")
    np.testing.assert_array_equal(table.group_key, smallest)


def test_the_best_original_stays_and_so_does_every_leaked_image_outside_train(store):
    dropped = set(table_of(store).query("not keep").index)
    assert dropped == {
        *(f"a-{name}" for name in CHANGES),
        *("enlarged-crop", "b1", "b2", "c1", "cat/0.jpg"),
    }


@pytest.mark.parametrize(("right", "wrong"), [("cat", "dog"), ("dog", "cat")])
def test_of_copies_whose_labels_conflict_the_rightly_labelled_one_stays(tmp_path, right, wrong):
    rows = rows_of("cat", 15) + rows_of("dog", 15) + [Row("wrong", wrong, f"{right}0", right)]
    commit = commit_rows(tmp_path, {"train": sorted(rows, key=lambda row: row.label)})
    assert table_of(commit).query("not keep").index.tolist() == ["wrong"]


def test_duplicates_lists_one_pair_fewer_than_each_group_has_members(store, tmp_path):
    counts = api.duplicates(store.store, tmp_path / "pairs.csv")
    pairs, table = pd.read_csv(tmp_path / "pairs.csv"), table_of(store)
    assert counts.pairs == len(pairs) == len(table) - table.group_key.nunique()
    assert (counts.identical, counts.across_splits, counts.labels_differ) == (1, 5, 1)
    assert table.group_key[pairs.path].tolist() == table.group_key[pairs.other_path].tolist()
    assert pairs.similarity.between(0.9, 1).all()


def test_a_small_copy_is_found_though_its_features_are_far_away(tmp_path):
    def image(row):
        original = scene(row.content.replace("dog0", "cat0"), (32, 32))
        return CHANGES["mirrored"](original) if row.label == "dog" else original

    commit = commit_rows(tmp_path, {"train": rows_of("cat", 30) + rows_of("dog", 30)}, image=image)
    assert groups_of(table_of(commit)) == {frozenset(["cat/0.jpg", "dog/0.jpg"])}


def test_a_commit_without_stored_groups_is_answered_from_its_features(tmp_path):
    twins = [Row(f"{n}", "cat", f"{n}", f"picture {n // 2}", 0.02) for n in range(6)]
    commit = commit_rows(tmp_path, {"train": rows_of("cat", 30) + twins[:3], "val": twins[3:]})
    absent = ("group_key", "copy_group", "keep")
    older = {name: replace(split, absent=absent) for name, split in commit.splits.items()}
    for each in commit, replace(commit, splits=older):
        paths = each.read("path")[find_duplicates(each).pairs].tolist()
        assert sorted(map(sorted, paths)) == [["0", "1"], ["2", "3"], ["4", "5"]]
