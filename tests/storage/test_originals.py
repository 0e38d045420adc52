import io
import os
import shutil
import threading
from dataclasses import replace

import numpy as np
import pytest
from cleaning_kit import picture, store_of, write_files
from collections_kit import tar_of, zip_of
from PIL import Image

from typica.errors import Failure, TypicaError
from typica.storage.decisions.collection import Choice, DecidedCollection
from typica.storage.originals import Originals
from typica.storage.sources import locating
from typica.storage.sources.listing import holds_images, list_collection, read_folder
from typica.storage.sources.locating import match_pictures
from typica.storage.urls import resolve

NAMES = [f"{s}/{c}/{n}.png" for s in ("train", "val") for c in ("cat", "dog") for n in range(3)]
FILES = {name: picture(name) for name in NAMES}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TYPICA_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def commit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    return store_of(write_files(folder / "photos", FILES), folder / "store")


def with_source(commit, url):
    splits = {name: replace(split, source=str(url)) for name, split in commit.splits.items()}
    return DecidedCollection(replace(commit, splits=splits))


def everything(collection, source=None, patience=None):
    originals, positions = Originals(collection, source), np.arange(collection.size)
    names = [f"{file.split}/{file.path}" for file in collection.files(positions)]
    return {name: originals.read(at, patience) for at, name in enumerate(names)}


@pytest.mark.parametrize("wrapping", ["{}", "ILSVRC/Data/CLS-LOC/{}", "seg_{}/images"])
def test_loose_files_are_read_without_a_listing(commit, tmp_path, monkeypatch, wrapping):
    moved = {
        f"{wrapping.format(name.split('/')[0])}/{name.split('/', 1)[1]}": data
        for name, data in FILES.items()
    }
    source = write_files(tmp_path / "moved", {**moved, "ILSVRC/Annotations/a/1.xml": b"<a/>"})
    monkeypatch.setattr(locating, "list_images", pytest.fail)
    assert everything(with_source(commit, source), patience=0) == FILES


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tgz"])
def test_an_archive_is_listed_once(commit, tmp_path, monkeypatch, name):
    data = zip_of(FILES) if name == "a.zip" else tar_of(FILES, "gz" * (name == "a.tgz"))
    (tmp_path / name).write_bytes(data)
    listings, list_images = [], locating.list_images
    monkeypatch.setattr(
        locating, "list_images", lambda url: listings.append(url) or list_images(url)
    )
    assert everything(DecidedCollection(commit), str(tmp_path / name)) == FILES
    assert len(listings) == 1


def test_a_slow_listing_keeps_nobody_waiting(commit, tmp_path, monkeypatch):
    (tmp_path / "a.zip").write_bytes(zip_of(FILES))
    ready, list_images = threading.Event(), locating.list_images
    monkeypatch.setattr(locating, "list_images", lambda url: ready.wait(30) and list_images(url))
    originals = Originals(with_source(commit, tmp_path / "a.zip"))
    assert originals.read(0, patience=0.01) is None
    ready.set()
    assert originals.read(0, patience=None) in FILES.values()


def test_what_has_changed_or_gone_is_never_passed_off(commit, tmp_path):
    changes = {"train/cat/1.png": FILES["train/dog/1.png"], "val/dog/0.png": None}
    source = write_files(tmp_path / "photos", FILES | changes)
    os.mkfifo(source / "val/dog/0.png")
    assert everything(with_source(commit, source)) == FILES | dict.fromkeys(changes)
    shutil.rmtree(source)
    assert everything(with_source(commit, source)) == dict.fromkeys(FILES)


def test_a_source_that_comes_back_is_read_again(commit, tmp_path):
    originals = Originals(with_source(commit, tmp_path / "a.zip"))
    assert originals.read(0, patience=None) is None
    (tmp_path / "a.zip").write_bytes(zip_of(FILES))
    assert originals.read(0, patience=None) in FILES.values()


def test_a_remote_source_is_read_only_once_the_user_has_named_it(commit, tmp_path):
    url = f"memory://{tmp_path.name}"
    fs, root = resolve(url)
    fs.pipe({f"{root}/{name}": data for name, data in FILES.items()})
    collection = with_source(commit, url)
    assert everything(collection) == dict.fromkeys(FILES)
    assert url in Originals(collection).notes[0]
    assert everything(collection, url) == FILES
    list_collection(url)
    assert everything(collection) == FILES


def test_rows_of_an_array_come_back_as_pixels(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 255, (8, 9, 9, 3), np.uint8)
    np.savez_compressed(tmp_path / "a.npz", images=pixels, labels=[0, 1] * 4)
    collection = DecidedCollection(store_of(tmp_path / "a.npz", tmp_path / "store"))
    found = everything(collection)
    assert np.array_equal([found[f"train/{row}"] for row in range(8)], pixels)


def test_a_dropped_image_keeps_its_picture(tmp_path):
    source = write_files(tmp_path / "photos", FILES)
    DecidedCollection(store_of(source, tmp_path / "store")).decide([Choice(0, "drop")])
    collection = DecidedCollection(store_of(source, tmp_path / "store"))
    assert collection.commit.images == len(FILES) - 1
    assert everything(collection) == FILES
    assert all(Originals(collection).thumbnails(range(collection.size)))


@pytest.mark.parametrize(
    "spelling",
    ["{split}/{path}", "{path}", "{root}/{split}/{path}", "{stem}", "photos/{split}/{path}"],
)
def test_features_get_their_pictures_from_a_folder(tmp_path, spelling):
    files = {f"{name[:-5]}{number}.png": data for number, (name, data) in enumerate(FILES.items())}
    root, wanted = write_files(tmp_path / "photos", files), {}
    for name, data in files.items():
        split, path = name.split("/", 1)
        wanted[split, spelling.format(root=root, split=split, path=path, stem=path[4:-4])] = data
    (tmp_path / "features").mkdir()
    for split in ("train", "val"):
        names = [name for own, name in wanted if own == split] + ["unknown.png"]
        features = np.random.default_rng(len(split)).random((len(names), 64))
        np.savez(tmp_path / f"features/{split}.npz", features=features, names=names)
    commit = store_of(tmp_path / "features", tmp_path / "store")
    named = DecidedCollection(replace(commit, settings={"images": {"train": str(root)}}))
    assert not Originals(named).has_pictures  # A store cannot choose a folder by itself.

    listing = list_collection(str(tmp_path / "features"))
    settings = {"images": match_pictures(str(root), listing)}
    assert "without a picture" in listing.notes[0]
    collection = DecidedCollection(replace(commit, settings=settings))
    originals, positions = Originals(collection), np.arange(collection.size)
    for at, file in zip(positions, collection.files(positions), strict=True):
        assert originals.read(at, None) == wanted.get((file.split, file.path))
    jpegs = list(filter(None, originals.thumbnails(positions)))
    assert [Image.open(io.BytesIO(jpeg)).format for jpeg in jpegs] == ["JPEG"] * len(files)


def test_names_that_fit_several_pictures_are_refused(tmp_path):
    np.savez(tmp_path / "train.npz", features=np.eye(3))  # Its rows are called 0, 1 and 2.
    with pytest.raises(TypicaError, match="names one image"):
        match_pictures(
            str(write_files(tmp_path / "photos", FILES)),
            list_collection(str(tmp_path / "train.npz")),
        )


def test_a_folder_is_read_however_it_is_nested(tmp_path):
    files = {"a/b/c/1.png": b"1", "a/2.JPG": b"2", "3.png": b"", ".4.png": b"4", "notes.txt": b"5"}
    source = str(write_files(tmp_path / "new", files))
    found = {name.removeprefix(f"{source}/"): data for name, data in read_folder(source)}
    assert isinstance(found.pop("3.png"), Failure)
    assert found == {"a/b/c/1.png": b"1", "a/2.JPG": b"2"}
    assert [holds_images(source), holds_images(f"{source}/a/2.JPG")] == [True, False]
    with pytest.raises(TypicaError, match="holds no images"):
        list(read_folder(str(write_files(tmp_path / "other", {"notes.txt": b"5"}))))
