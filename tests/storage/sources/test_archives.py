import io
import tarfile
import zipfile

import pytest
from collections_kit import labels_by_content, make_tree, named, rows, tar_of, zip_of

from typica.errors import Failure, TypicaError
from typica.storage.sources.formats import tar
from typica.storage.sources.listing import list_collection
from typica.storage.sources.reading import read_items

MEMBERS = named(["photos/dog/2.jpg", "photos/cat/1.jpg", f"photos/dög/{'long' * 40}.jpg"])
PACKERS = {
    "a.zip": zip_of,
    "stored.ZIP": lambda members: zip_of(members, zipfile.ZIP_STORED),
    "lzma.zip": lambda members: zip_of(members, zipfile.ZIP_LZMA),
    "a.tar": tar_of,
    "a.tgz": lambda members: tar_of(members, "gz"),
    "a.tar.bz2": lambda members: tar_of(members, "bz2"),
    "a.tar.xz": lambda members: tar_of(members, "xz"),
    "misnamed.tar": lambda members: tar_of(members, "gz"),
}


def save(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return str(path)


@pytest.mark.parametrize("name", PACKERS)
def test_an_archive_reads_like_its_folder(tmp_path, name):
    members = MEMBERS | named(["__MACOSX/photos/cat/._1.jpg", "./photos/.DS_Store"])
    listing = list_collection(save(tmp_path / name, PACKERS[name](members)))
    assert rows(listing) == rows(list_collection(make_tree(tmp_path / "unpacked", MEMBERS)))
    assert labels_by_content(listing) == {name: name.split("/")[1] for name in MEMBERS}
    assert listing.ignored == {"hidden or system files": 2}
    backward = listing.items[::-1]
    assert [data.decode() for data in read_items(backward)] == list("photos/" + backward["path"])


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tgz"])
@pytest.mark.parametrize("cut", [0.1, 0.5])
def test_an_archive_cut_short_is_refused(tmp_path, name, cut):
    data = PACKERS[name](named(f"cat/{i}.jpg" for i in range(100)))
    with pytest.raises(TypicaError, match="cut short"):
        list_collection(save(tmp_path / name, data[: int(len(data) * cut)]))


def test_a_damaged_tar_header_does_not_hide_the_rest(tmp_path):
    data = bytearray(tar_of(named(["cat/1.jpg", "cat/2.jpg", "cat/3.jpg"])))
    data[1024] ^= 1
    with pytest.raises(TypicaError, match="damaged"):
        list_collection(save(tmp_path / "a.tar", data))


def test_a_damaged_zip_member_fails_alone(tmp_path):
    data = zip_of({"cat/1.jpg": b"first", "cat/2.jpg": b"second"}, zipfile.ZIP_STORED)
    listing = list_collection(save(tmp_path / "a.zip", data.replace(b"first", b"worst")))
    failed, second = read_items(listing.items)
    assert (failed.path, "CRC" in failed.reason, second) == ("cat/1.jpg", True, b"second")


def test_links_and_replaced_members_of_a_tar(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for data in (b"old", b"new"):
            info = tarfile.TarInfo("cat/1.jpg")
            info.size = 3
            archive.addfile(info, io.BytesIO(data))
        for name, kind, target in [
            ("dog/hard.jpg", tarfile.LNKTYPE, "cat/1.jpg"),
            ("dog/soft.jpg", tarfile.SYMTYPE, "../cat/1.jpg"),
            ("dog/out.jpg", tarfile.SYMTYPE, "../../beside.jpg"),
        ]:
            info = tarfile.TarInfo(name)
            info.type, info.linkname = kind, target
            archive.addfile(info)
    make_tree(tmp_path, ["beside.jpg"])
    listing = list_collection(str(tmp_path / "a.tar"))
    assert list(read_items(listing.items)) == [b"new"] * 3
    assert listing.failures == [Failure("dog/out.jpg", "a link to no file in the archive")]


def test_a_folder_of_archives_holds_classes_or_splits(tmp_path):
    save(tmp_path / "classes/cat.tar", tar_of(named(["1.jpg"])))
    save(tmp_path / "classes/dog.zip", zip_of(named(["dog/2.jpg"])))
    listing = list_collection(str(tmp_path / "classes"))
    assert rows(listing) == [("train", "cat/1.jpg", "cat"), ("train", "dog/2.jpg", "dog")]

    source = make_tree(tmp_path / "splits", ["train/cat/1.jpg"])
    save(tmp_path / "splits/train.zip", zip_of(named(["cat/already unpacked.jpg"])))
    save(tmp_path / "splits/val.zip", zip_of(named(["val/cat/2.jpg"])))
    assert rows(list_collection(source)) == [
        ("train", "cat/1.jpg", "cat"),
        ("val", "cat/2.jpg", "cat"),
    ]


def test_an_archive_replaced_after_the_listing_shifts_no_label(tmp_path):
    source = save(tmp_path / "a.tar", tar_of(named(["cat/1.jpg", "dog/1.jpg"])))
    before = list_collection(source).items
    save(tmp_path / "a.tar", tar_of(named(["dog/1.jpg", "cat/1.jpg"])))
    with pytest.raises(TypicaError, match="changed during the run"):
        next(read_items(before))
    assert not set(before["stamp"]) & set(list_collection(source).items["stamp"])


def test_a_large_tar_is_indexed_once(tmp_path, monkeypatch):
    monkeypatch.setenv("TYPICA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(tar, "_WORTH_CACHING", 0)
    source = save(tmp_path / "a.tar", tar_of(MEMBERS))
    first = list_collection(source)
    with monkeypatch.context() as patch:
        patch.delattr(tar, "_scan")
        assert list_collection(source).items.equals(first.items)
    save(tmp_path / "a.tar", tar_of(named(["owl/1.jpg"])))
    assert labels_by_content(list_collection(source)) == {"owl/1.jpg": "owl"}


def test_a_cache_that_cannot_be_written_does_not_fail_the_listing(tmp_path, monkeypatch):
    monkeypatch.setenv("TYPICA_CACHE", save(tmp_path / "a file", b""))
    monkeypatch.setattr(tar, "_WORTH_CACHING", 0)
    listing = list_collection(save(tmp_path / "a.tar", tar_of(MEMBERS)))
    assert set(labels_by_content(listing)) == set(MEMBERS)
