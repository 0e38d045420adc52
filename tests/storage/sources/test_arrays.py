import gzip
import hashlib
import pickle
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
from collections_kit import labels_by_content, make_tree, rows, tar_of

from typica.errors import Failure, TypicaError
from typica.storage.sources.formats import npz
from typica.storage.sources.listing import list_collection
from typica.storage.sources.reading import read_items

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 32, 32, 3), np.uint8)


def listed(tmp_path, save=np.savez, **arrays):
    save(tmp_path / "data.npz", **arrays)
    return list_collection(str(tmp_path / "data.npz"))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("dtype", ["<f4", ">f8", "f2", "i8"])
@pytest.mark.parametrize("order", "CF")
def test_features_come_back_row_for_row(tmp_path, save, dtype, order):
    features = np.arange(60).reshape(12, 5).astype(dtype, order=order)
    listing = listed(tmp_path, save, labels=np.arange(12) % 2, features=features)
    assert listing.kind == "features"
    assert list(listing.items["path"]) == [str(row) for row in range(12)]
    assert list(listing.items["label"]) == ["0", "1"] * 6
    read = np.stack(list(read_items(listing.items.iloc[[7, 8, 2, 11]])))
    assert read.dtype == np.float32
    np.testing.assert_array_equal(read, features[[7, 8, 2, 11]])


@pytest.mark.parametrize(
    ("saved", "expected"),
    [(PIXELS, PIXELS), (PIXELS[..., 0],) * 2, (PIXELS.transpose(0, 3, 1, 2), PIXELS)],
)
def test_images_come_back_with_channels_last(tmp_path, saved, expected):
    listing = listed(tmp_path, images=saved)
    assert set(listing.items["label"]) == {""}
    np.testing.assert_array_equal(list(read_items(listing.items)), expected)


def test_a_row_that_is_not_finite_fails_alone(tmp_path):
    features = np.array([[1, 2], [np.nan, 0], [1e300, 0], [3, 4]])
    first, *failed, last = read_items(listed(tmp_path, features=features).items)
    assert failed == [Failure(row, "the features hold NaN or infinity") for row in "12"]
    assert (list(first), list(last)) == ([1, 2], [3, 4])


def test_names_and_labels_of_every_type(tmp_path):
    labels = np.array([[1.0], [np.nan], [2.5]])
    listing = listed(tmp_path, features=np.eye(3), labels=labels, names=[b"a", b"b", b"a"])
    assert rows(listing) == [("train", "a#0", "1"), ("train", "a#2", "2.5"), ("train", "b", "")]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": PIXELS}, "holds x: save the array as"),
        ({"images": PIXELS / 255}, "float64 .* save it as uint8"),
        ({"features": np.zeros(3)}, "shape"),
        ({"features": np.zeros((0, 3))}, "holds no images"),
        ({"features": np.eye(3), "labels": [1, 2]}, "there are 3 rows"),
        ({"features": np.eye(2), "labels": np.array(["a", "b"], object)}, "pickled"),
    ],
)
def test_arrays_that_cannot_be_used_are_refused(tmp_path, arrays, message):
    with pytest.raises(TypicaError, match=message):
        listed(tmp_path, **arrays)


def test_a_folder_of_arrays_holds_splits_of_one_kind(tmp_path):
    np.savez(tmp_path / "train.npz", features=np.eye(2), labels=["a", "b"])
    np.savez(tmp_path / "pool.npz", features=np.ones((1, 2)))
    listing = list_collection(str(tmp_path))
    assert rows(listing) == [("pool", "0", ""), ("train", "0", "a"), ("train", "1", "b")]
    np.savez(tmp_path / "val.npz", features=np.eye(3))
    with pytest.raises(TypicaError, match="2 features and 3 features"):
        list_collection(str(tmp_path))


@pytest.mark.slow
def test_a_compressed_array_is_read_in_one_pass_and_little_memory(tmp_path, monkeypatch):
    features = np.zeros((4000, 4096), np.float32)
    features[:, 0] = np.arange(4000)
    items = listed(tmp_path, np.savez_compressed, features=features).items
    opened, open_array = [], npz._open_array
    monkeypatch.setattr(npz, "_open_array", lambda o: opened.append(o) or open_array(o))
    tracemalloc.start()
    firsts = [row[0] for at in range(0, 4000, 1000) for row in read_items(items[at : at + 1000])]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (firsts, len(opened)) == (list(range(4000)), 1)
    assert peak < features.nbytes / 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "ending", "labels"),
    [("MNIST/raw", "", ["9", "1"]), ("fashion-mnist", ".gz", ["Ankle boot", "Trouser"])],
)
def test_mnist_and_its_relatives(tmp_path, folder, ending, labels):
    (tmp_path / folder).mkdir(parents=True)
    pack = gzip.compress if ending else bytes
    for prefix, images in {"train": PIXELS[:2, ..., 0], "t10k": PIXELS[2:4, ..., 0]}.items():
        for name, data in {
            "images-idx3": struct.pack(">4i", 0x803, 2, 32, 32) + images.tobytes(),
            "labels-idx1": struct.pack(">2i2B", 0x801, 2, 9, 1),
        }.items():
            (tmp_path / folder / f"{prefix}-{name}-ubyte{ending}").write_bytes(pack(data))
    for source in (tmp_path, tmp_path / folder):
        items = list_collection(str(source)).items
        assert list(items["split"]) == ["test", "test", "train", "train"]
        assert list(items["label"]) == labels * 2
        np.testing.assert_array_equal(list(read_items(items)), PIXELS[[2, 3, 0, 1], ..., 0])


@pytest.mark.slow
def test_cifar_100_is_unpickled_only_if_it_is_the_published_one(tmp_path, monkeypatch):
    from torchvision.datasets import CIFAR100

    batch = {"data": PIXELS[:2].transpose(0, 3, 1, 2).reshape(2, -1), "fine_labels": [1, 0]}
    files = {"train": batch, "test": batch, "meta": {"fine_label_names": ["apple", "train"]}}
    files = {name: pickle.dumps(content) for name, content in files.items()}
    source = tmp_path / "cifar-100-python.tar.gz"
    source.write_bytes(tar_of({f"cifar-100-python/{n}": data for n, data in files.items()}, "gz"))
    with monkeypatch.context() as patch, pytest.raises(TypicaError, match="published"):
        patch.delattr(pickle, "load")
        list_collection(str(source))

    sums = {name: hashlib.md5(data).hexdigest() for name, data in files.items()}
    monkeypatch.setattr(CIFAR100, "train_list", [["train", sums["train"]]])
    monkeypatch.setattr(CIFAR100, "test_list", [["test", sums["test"]]])
    monkeypatch.setitem(CIFAR100.meta, "md5", sums["meta"])
    items = list_collection(str(source), split="train").items
    assert list(items["label"]) == ["train", "apple"]
    np.testing.assert_array_equal(list(read_items(items)), PIXELS[:2])


@pytest.mark.slow
def test_caltech_256_gets_torchvision_s_images_and_classes(tmp_path):
    from torchvision.datasets import Caltech256

    root = "caltech256/256_ObjectCategories"
    images = [f"{root}/001.ak47/001_0001.jpg", f"{root}/002.dog/002_0001.jpg"]
    oddities = [f"{root}/002.dog/greg/vacation309.jpg", f"{root}/001.ak47/RENAME2", f"{root}.tar"]
    listing = list_collection(make_tree(tmp_path, images + oddities))
    theirs = Caltech256(str(tmp_path))
    assert labels_by_content(listing) == {
        image: theirs.categories[number] for image, number in zip(images, theirs.y, strict=True)
    }


@pytest.mark.parametrize("name", ["images", "labels"])
def test_a_member_that_is_not_a_npy_file_is_explained(tmp_path, name):
    np.savez(tmp_path / "data.npz", features=np.ones((5, 3)))
    with zipfile.ZipFile(tmp_path / "data.npz", "a") as archive:
        archive.writestr(name, "cat")
    with pytest.raises(TypicaError, match=f"not a .npz file .*{name}.npy"):
        list_collection(str(tmp_path / "data.npz"))
