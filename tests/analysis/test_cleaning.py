import shutil

import numpy as np
import pandas as pd
import pytest
from cleaning_kit import ANIMALS, encoded, picture, pixels, read_files, store_of, write_files
from small_stores import commit_rows, rows_of

from typica import api
from typica.errors import TypicaError


def marked(name):
    """The same scene with a small, faint subject, which a thumbnail hides."""
    array = pixels(name, 480)
    array[200:203, 300:303] += 20
    return encoded(array)


FILES = {
    f"train/{animal}/{n}.png": picture(f"{animal}{n}") for animal in ANIMALS for n in range(30)
}
FILES |= {
    f"val/{animal}/{n}.png": picture(f"val {animal}{n}") for animal in ANIMALS for n in range(3)
}
FILES |= {
    "train/cat/0-small.png": encoded(pixels("cat0", 48)),
    "train/cat/0-twin.png": encoded(pixels("cat0", 48)),
    "val/dog/leak.png": encoded(pixels("dog1")[:, ::-1]),
    "pool/copy.png": FILES["train/dog/2.png"],
    "train/owl/blank.png": encoded(np.zeros((64, 64, 3), np.uint8)),
    "train/owl/misfiled.png": picture("another cat"),
    "train/owl/frame-1.png": encoded(pixels("owl trap", 480)),
    "train/owl/frame-2.png": marked("owl trap"),
}
EXPECTED = {
    "train/cat/0-small.png": ("duplicate", "train/cat/0.png"),
    "train/cat/0-twin.png": ("duplicate", "train/cat/0.png"),
    "train/dog/1.png": ("leak", "val/dog/leak.png"),
    "train/owl/blank.png": ("blank", ""),
    "train/owl/misfiled.png": ("wrong_label", "cat"),
}

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("automatic")
    store_of(write_files(folder / "photos", FILES), folder / "store", scored=True)
    return folder


@pytest.fixture
def store(made, tmp_path):
    return shutil.copytree(made / "store", tmp_path / "store")


def automatic(store, *decisions, **options):
    if decisions:
        api.decide(store, pd.DataFrame(decisions))
    changes = api.clean(store, auto=True, dry_run=True, **options).changes
    found = (change for change in changes if change.reason != "decision")
    return {f"{c.split}/{c.path}": (c.reason, c.copy_of or c.new_label) for c in found}


def test_what_is_safe_is_applied_and_not_recorded(made, tmp_path):
    copies = api.findings(made / "store", kind="duplicate").set_index("path")
    assert copies["keep"]["dog/2.png"]  # Its copy has no label.
    assert {"owl/frame-1.png", "owl/frame-2.png"} <= set(copies.index)
    assert automatic(made / "store") == EXPECTED

    before = read_files(made)
    result = api.clean(made / "store", tmp_path / "clean", auto=True)
    assert set(read_files(tmp_path / "clean")) == {"train/cat/misfiled.png", *FILES} - set(EXPECTED)
    assert read_files(made) == before
    assert "left for `typica review`: duplicate 1." in result.notes[0]


def test_a_label_stays_below_the_confidence(made):
    assert "train/owl/misfiled.png" not in automatic(made / "store", confidence=1)


def test_the_owner_always_wins(store):
    decisions = [{"path": name, "decision": "keep"} for name in EXPECTED if "twin" not in name]
    assert set(automatic(store, *decisions)) == {"train/cat/0-twin.png"}


def test_a_group_whose_keeper_is_dropped_keeps_another(store):
    keepers = [
        {"path": name, "decision": "drop"} for name in ("train/cat/0.png", "val/dog/leak.png")
    ]
    found = automatic(store, *keepers)
    assert found["train/cat/0-twin.png"] == ("duplicate", "train/cat/0-small.png")
    assert not {"train/cat/0-small.png", "train/dog/1.png"} & set(found)


def test_copies_whose_labels_conflict_wait_for_review(store):
    found = automatic(store, {"path": "train/cat/0.png", "decision": "relabel", "label": "lynx"})
    assert not any(name.startswith("train/cat/0") for name in found)


def test_a_corrected_label_follows_its_class(store):
    found = automatic(store, {"class": "cat", "decision": "relabel", "label": "lynx"})
    assert found["train/owl/misfiled.png"] == ("wrong_label", "lynx")
    assert "train/owl/misfiled.png" not in automatic(store, {"class": "lynx", "decision": "drop"})


def test_near_copies_are_never_dropped_without_their_images(made, tmp_path):
    with pytest.raises(TypicaError, match="give --source"):
        automatic(made / "store", source=tmp_path / "gone")
    source = write_files(tmp_path / "photos", FILES | {"train/cat/0.png": picture("changed")})
    assert "train/cat/0-small.png" not in automatic(made / "store", source=source)


def test_equal_features_are_copies_but_no_class_loses_most_of_its_images(tmp_path):
    train = [*rows_of("cat", 20), *rows_of("dog", 20)]
    val = [*rows_of("cat", 2), *rows_of("dog", 20)]
    store = commit_rows(tmp_path / "store", {"train": train, "val": val}).store
    assert automatic(store) == {f"train/cat/{n}.jpg": ("leak", f"val/cat/{n}.jpg") for n in (0, 1)}
    assert "Over half of 'dog'" in api.clean(store, auto=True, dry_run=True).notes[0]
    with pytest.raises(TypicaError, match="has only features"):
        api.clean(store, tmp_path / "clean")
