import os
import pickle
import shutil

import pytest
from collections_kit import labels_by_content, make_tree, rows

from typica.errors import Failure, TypicaError
from typica.storage.sources.listing import list_collection
from typica.storage.sources.reading import read_items

# Each line: a file, then the split, path and label that it must get.
LAYOUTS = {
    "classes": "cat/1.jpg train cat/1.jpg cat; 007/1.JPG train 007/1.JPG 007",
    "one class": "cat/1.jpg train cat/1.jpg cat",
    "no classes": "1.jpg train 1.jpg",
    "a class called train": "train/1.jpg train train/1.jpg train; bus/1.jpg train bus/1.jpg bus",
    "classes ending in train": (
        "toy_train/1.jpg train toy_train/1.jpg toy_train; "
        "old_train/1.jpg train old_train/1.jpg old_train"
    ),
    "splits with a class called train": (
        "train/train/1.jpg train train/1.jpg train; train/bus/1.jpg train bus/1.jpg bus; "
        "test/train/2.jpg test train/2.jpg train"
    ),
    "splits of any name": (
        "Train/cat/1.jpg train cat/1.jpg cat; valid/cat/1.jpg valid cat/1.jpg cat; "
        "pool/1.jpg pool 1.jpg"
    ),
    "flat splits": "train/1.jpg train 1.jpg; test/1.jpg test 1.jpg",
    "train alone": "train/cat/1.jpg train cat/1.jpg cat",
    "wrapped": "a/b/cat/1.jpg train cat/1.jpg cat; a/b/dog/1.jpg train dog/1.jpg dog",
    "wrapped splits": "a/train/cat/1.jpg train cat/1.jpg cat; a/val/1.jpg val 1.jpg",
    "unpacked twice": (
        "seg_train/seg_train/sea/1.jpg train sea/1.jpg sea; "
        "seg_test/seg_test/sea/1.jpg test sea/1.jpg sea"
    ),
    "Tiny ImageNet": (
        "train/n1/images/1.jpg train n1/images/1.jpg n1; "
        "train/n2/images/1.jpg train n2/images/1.jpg n2; val/images/1.jpg val 1.jpg"
    ),
    "a subfolder in a class": (
        "cat/1.jpg train cat/1.jpg cat; cat/old/1.jpg train cat/old/1.jpg cat; "
        "dog/1.jpg train dog/1.jpg dog"
    ),
    "a stray image": "cat/1.jpg train cat/1.jpg cat; cover.png train cover.png",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(tmp_path, layout):
    lines = [[*line.split(), ""][:4] for line in LAYOUTS[layout].split(";")]
    listing = list_collection(make_tree(tmp_path, [line[0] for line in lines]))
    assert rows(listing) == sorted(tuple(line[1:]) for line in lines)
    assert labels_by_content(listing) == {line[0]: line[3] for line in lines}
    assert (listing.kind, listing.groups) == ("images", None)


def test_a_group_tree_supplies_its_hierarchy(tmp_path):
    names = ["pets/cat/1.jpg", "pets/dog/1.jpg", "vehicles/bus/1.jpg"]
    listing = list_collection(make_tree(tmp_path, [*(f"train/{n}" for n in names), "val/1.jpg"]))
    assert list(listing.items["label"]) == ["cat", "dog", "bus", ""]
    assert listing.groups == {"cat": ["pets"], "dog": ["pets"], "bus": ["vehicles"]}
    assert "group/class tree" in listing.notes[0]


@pytest.mark.parametrize(
    "names",
    [
        "pets/cat/1.jpg pets/dog/1.jpg bus/1.jpg",
        "pets/cat/1.jpg bus/1.jpg",
        "cat/2019/1.jpg cat/2020/1.jpg dog/2019/1.jpg",
        "life/pets/cat/1.jpg life/farm/cow/1.jpg things/road/bus/1.jpg",
    ],
)
def test_an_unclear_tree_is_refused_with_the_remedy(tmp_path, names):
    with pytest.raises(TypicaError, match="--labels"):
        list_collection(make_tree(tmp_path, names.split()))


def test_split_picks_one_or_names_the_only_one(tmp_path):
    source = make_tree(tmp_path, ["train/cat/1.jpg", "val/cat/2.jpg"])
    assert rows(list_collection(source, split="val")) == [("val", "cat/2.jpg", "cat")]
    assert rows(list_collection(f"{source}/val", split="new")) == [("new", "cat/2.jpg", "cat")]
    with pytest.raises(TypicaError, match="choose from train, val"):
        list_collection(source, split="test")


def test_every_file_is_listed_ignored_or_failed(tmp_path):
    clutter = [".DS_Store", "cat/._1.jpg", "cat/Thumbs.db", "__MACOSX/cat/1.jpg"]
    clutter += ["cat/.ipynb_checkpoints/1.jpg"]
    stores = ["old/zarr.json", "old/x.jpg", "out/x.jpg"]
    source = make_tree(tmp_path, ["cat/1.jpg", "notes.txt", "backup.zip", *clutter, *stores])
    (tmp_path / "empty class").mkdir()
    (tmp_path / "cat/empty.jpg").touch()
    (tmp_path / "cat/dead.jpg").symlink_to("nowhere")
    (tmp_path / "dog").symlink_to("unmounted")
    os.mkfifo(tmp_path / "cat/pipe.jpg")
    listing = list_collection(source, exclude=[f"file://{source}/out"])
    assert rows(listing) == [("train", "cat/1.jpg", "cat")]
    assert listing.ignored == {
        "hidden or system files": 5,
        "stores": 2,
        "files that are not images": 1,
        "archives beside or inside the images' folders": 1,
        "pipes, sockets and devices": 1,
    }
    assert listing.failures == [
        Failure("cat/dead.jpg", "a link to nothing"),
        Failure("cat/empty.jpg", "the file is empty"),
        Failure("dog", "a link to nothing"),
    ]


def test_links_are_followed_but_not_in_circles(tmp_path):
    make_tree(tmp_path, ["photos/cat/1.jpg", "elsewhere/2.jpg"])
    (tmp_path / "photos/dog").symlink_to("../elsewhere")
    (tmp_path / "photos/cat/3.jpg").symlink_to("../../elsewhere/2.jpg")
    (tmp_path / "photos/cat/up").symlink_to("../..")
    (tmp_path / "elsewhere/back").symlink_to("../photos")
    listing = list_collection(str(tmp_path / "photos"))
    assert list(listing.items["path"]) == ["cat/1.jpg", "cat/3.jpg", "dog/2.jpg"]
    assert list(read_items(listing.items))[1:] == [b"elsewhere/2.jpg"] * 2
    assert listing.ignored == {"links that loop": 2}


def test_any_characters_in_names(tmp_path):
    classes = ["NA", "nan", " a ", "[x]*?", "a::b", "%20#?", "猫", "line\nbreak", "a\\b", "=1+1"]
    names = [f"{name}/{name}.jpg" for name in classes]
    listing = list_collection(make_tree(tmp_path / "a [b]::c", names))
    assert labels_by_content(listing) == dict(zip(names, classes, strict=True))


def test_a_name_that_is_not_utf8_is_escaped_and_still_read(tmp_path):
    listing = list_collection(make_tree(tmp_path, ["caf\udce9/1.jpg", "tea/1.jpg"]))
    assert rows(listing)[0] == ("train", "caf\\xe9/1.jpg", "caf\\xe9")
    assert next(read_items(listing.items)) == b"caf\xe9/1.jpg"


def test_stamps_change_with_the_content_alone(tmp_path):
    source = make_tree(tmp_path, ["cat/1.jpg", "cat/2.jpg"])
    before = list_collection(source).items["stamp"]
    shutil.copy2(tmp_path / "cat/2.jpg", tmp_path / "twin")
    (tmp_path / "twin").write_bytes(b"same size")
    shutil.copystat(tmp_path / "cat/2.jpg", tmp_path / "twin")
    (tmp_path / "twin").replace(tmp_path / "cat/2.jpg")
    assert list(list_collection(source).items["stamp"] == before) == [True, False]


def test_a_slice_pickles_without_the_rest(tmp_path):
    items = list_collection(make_tree(tmp_path, [f"cat/{i:0200}.jpg" for i in range(300)])).items
    assert len(pickle.dumps(items[:2])) < len(pickle.dumps(items)) / 20


@pytest.mark.parametrize(
    ("names", "source", "message"),
    [
        ([], "missing", "does not exist"),
        ([], "", "holds no images"),
        (["a.txt"], "", "files that are not images: 1"),
        (["zarr.json"], "", "is a store"),
        (["1.jpg"], "1.jpg", "is one image"),
    ],
)
def test_a_source_without_a_collection_is_refused(tmp_path, names, source, message):
    make_tree(tmp_path, names)
    with pytest.raises(TypicaError, match=message):
        list_collection(str(tmp_path / source))


def test_a_folder_that_cannot_be_listed_fails_the_listing(tmp_path, monkeypatch):
    source, scandir = make_tree(tmp_path, ["cat/1.jpg", "dog/1.jpg"]), os.scandir

    def stale(folder):
        if folder.endswith("dog"):
            raise OSError(116, "Stale file handle", str(folder))
        return scandir(folder)

    with monkeypatch.context() as patch, pytest.raises(TypicaError, match=r"listed whole.*dog"):
        patch.setattr(os, "scandir", stale)
        list_collection(source)
