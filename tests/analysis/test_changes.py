from dataclasses import replace

from small_stores import Row, commit_rows, rows_of

from typica import api
from typica.analysis.changes import Changes, changes_between

CATS, DOGS = rows_of("cat", 60), rows_of("dog", 60)
KINDS = ("new", "edited", "moved", "relabelled", "removed")


def between(folder, before, after):
    commit_rows(folder, before)
    commit_rows(folder, after)
    return api.changes(folder)


def paths(changes):
    found = {kind: sorted(map(str, getattr(changes, kind).examples)) for kind in KINDS}
    return {kind: names for kind, names in found.items() if names}


def test_the_first_commit_and_an_unchanged_one(tmp_path):
    first = commit_rows(tmp_path, {"train": CATS + DOGS})
    assert api.changes(tmp_path).lines() == ["This is the first commit, with 120 images."]
    second = commit_rows(tmp_path, {"train": DOGS + CATS[::-1]})
    assert changes_between(first, second) == Changes(since=1)
    assert "No image" in changes_between(first, second).lines()[0]


def test_each_kind_of_change_is_told_apart(tmp_path):
    train = [
        replace(CATS[0], content="retouched"),
        replace(CATS[1], path="cat/renamed.jpg"),
        replace(CATS[2], path="dog/was-cat.jpg", label="dog"),
        replace(CATS[3], label="dog"),
        replace(CATS[6], path="cat/copy.jpg"),
        Row("cat/odd.jpg", "cat", "odd", "cat", spread=3),
        *CATS[6:],
        *DOGS,
    ]
    val = rows_of("dog", 2, prefix="val")
    changes = between(
        tmp_path, {"train": CATS + DOGS, "val": val}, {"train": train, "val": [*val, CATS[4]]}
    )
    assert paths(changes) == {
        "new": ["train/cat/copy.jpg", "train/cat/odd.jpg"],
        "edited": ["train/cat/0.jpg"],
        "moved": ["train/cat/renamed.jpg", "val/cat/4.jpg"],
        "relabelled": ["train/cat/3.jpg", "train/dog/was-cat.jpg"],
        "removed": ["train/cat/5.jpg"],
    }
    outliers = {image.path for image in changes.outliers.examples}
    assert "cat/odd.jpg" in outliers
    assert "cat/copy.jpg" not in outliers
    assert "Removed: 1 image (train/cat/5.jpg)." in changes.lines()


def test_rows_that_only_shift_are_moved_and_not_edited(tmp_path):
    def numbered(rows):
        return {"train": [replace(row, path=str(number)) for number, row in enumerate(rows)]}

    changes = between(tmp_path, numbered(CATS[1:]), numbered(CATS))
    assert [getattr(changes, kind).count for kind in KINDS] == [1, 0, 59, 0, 0]


def test_only_a_class_whose_images_changed_in_kind_drifts(tmp_path):
    wolves = [replace(row, looks="wolf") for row in rows_of("dog", 90)[60:]]
    before = {"train": CATS + DOGS + rows_of("eel", 1)}
    after = {"train": rows_of("cat", 63) + DOGS + wolves + rows_of("fox", 1)}
    changes = between(tmp_path, before, after)
    assert list(changes.drifted) == ["dog"]
    assert (changes.new_classes, changes.removed_classes) == (("fox",), ("eel",))
