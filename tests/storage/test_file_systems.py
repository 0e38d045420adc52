"""One suite for each file system that the docs name: as source, table, hierarchy and output."""

import gzip
import io
import uuid
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from collections_kit import labels_by_content, make_tree, named, tar_of, zip_of
from servers_kit import ftp_server, http_server, s3_server, sftp_server

from typica import api
from typica.errors import Failure, TypicaError
from typica.storage.files import read_input, replacing
from typica.storage.filesystems import web
from typica.storage.sources import reading
from typica.storage.sources.formats import tar
from typica.storage.sources.listing import list_collection
from typica.storage.sources.reading import read_items
from typica.storage.tables import parse_table, read_hierarchy
from typica.storage.urls import delete, require_store_support, resolve

pytestmark = pytest.mark.slow

WRITABLE = ["path", "file", "s3", "ftp", "sftp"]
EVERY = [*WRITABLE, "http", "http without ranges"]
MEMBERS = named(["cat/1 + [é].jpg", "cat/2#?.jpg", "dog/3%20.jpg"])
LABELS = {name: name[:3] for name in MEMBERS}


@dataclass
class Place:
    url: str
    folder: Path | None

    def put(self, name, data):
        if self.folder:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(data)
        else:
            fs, root = resolve(self.url)
            fs.pipe_file(f"{root}/{name}", data)
        return f"{self.url}/{name}"

    def files(self):
        fs, root = resolve(str(self.folder or self.url))
        return {path[len(root) + 1 :]: fs.cat_file(path) for path in fs.find(root)}


@pytest.fixture(scope="module")
def s3(finished):
    with s3_server() as server:
        resolve("s3://places")[0].mkdir("places")
        yield server


@pytest.fixture(autouse=True)
def quick(tmp_path, monkeypatch):
    monkeypatch.setattr(tar, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(reading, "PAUSES", (0, 0))


@pytest.fixture
def serving():
    """Closing it stops the server of `place`."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def place(request, s3, serving, tmp_path):
    (root := tmp_path / "root").mkdir()
    if request.param == "s3":
        return Place(f"s3://places/{uuid.uuid4().hex}", None)
    if request.param in ("path", "file"):
        return Place(f"{'file://' * (request.param == 'file')}{root}", root)
    server = {
        "ftp": lambda: ftp_server(root),
        "sftp": lambda: sftp_server(root, tmp_path / "home"),
        "http": lambda: http_server(root),
        "http without ranges": lambda: http_server(root, ranges=False),
    }
    return Place(serving.enter_context(server[request.param]()), root)


def on(*kinds):
    return pytest.mark.parametrize("place", kinds, indirect=True)


def folder_of(place, members=MEMBERS):
    for name, data in members.items():
        place.put(f"photos[1]/{name}", data)
    return f"{place.url}/photos[1]"


@on(*WRITABLE)
def test_a_folder_as_source(place):
    place.put("photos1/owl/4.jpg", b"a neighbour that the brackets would match")
    listing = list_collection(folder_of(place))
    assert labels_by_content(listing) == LABELS
    assert listing.items["stamp"].equals(list_collection(f"{place.url}/photos[1]/").items["stamp"])
    fs, root = resolve(f"{place.url}/photos[1]")
    delete(fs, [f"{root}/cat/2#?.jpg", f"{root}/cat/never there.jpg"])
    assert [isinstance(data, Failure) for data in read_items(listing.items)] == [False, True, False]


@on(*EVERY)
def test_archives_and_arrays_as_source(place):
    noise = {"dog/noise.bin": np.random.default_rng(0).bytes(300_000)}
    members = dict(list(MEMBERS.items())[:1]) | noise | MEMBERS
    packed = {"a.zip": zip_of(members), "a.tar": tar_of(members)}
    packed |= {f"a.tar.{kind}": tar_of(members, kind) for kind in ("gz", "bz2", "xz")}
    for name, data in packed.items():
        assert labels_by_content(list_collection(place.put(name, data))) == LABELS
    for save in (np.savez, np.savez_compressed):
        save(file := io.BytesIO(), features=np.eye(3), labels=list("abc"))
        items = list_collection(place.put(f"{save.__name__}.npz", file.getvalue())).items
        np.testing.assert_array_equal(list(read_items(items)), np.eye(3))
    with pytest.raises(TypicaError, match="does not exist"):
        list_collection(f"{place.url}/missing.zip")


@on(*EVERY)
def test_label_tables_and_hierarchies(place, tmp_path):
    source = make_tree(tmp_path / "flat", ["1.jpg", "2.jpg"])
    text = b"path,label,link\n1.jpg,cat,<a href='x'>\n2.jpg,dog,\n"
    tables = {"l.csv": text, "l.csv.gz": gzip.compress(text)}
    tables["l.parquet"] = pd.read_csv(io.BytesIO(text)).to_parquet()
    for name, data in tables.items():
        listing = list_collection(source, labels=place.put(name, data))
        assert labels_by_content(listing) == {"1.jpg": "cat", "2.jpg": "dog"}
    for name, data in {
        "groups.csv": b"class,group\ncat,pets\ndog,pets\n",
        "is_a.txt": b"".join(b"n00000001 n%08d\n" % n for n in range(2, 12)),
    }.items():
        (tmp_path / name).write_bytes(data)
        assert read_hierarchy(place.put(name, data)) == read_hierarchy(str(tmp_path / name))
    with pytest.raises(TypicaError, match="does not exist"):
        read_hierarchy(f"{place.url}/missing.csv")


@on(*WRITABLE)
def test_outputs_replace_their_own_file_and_no_other(place, finished, tmp_path):
    place.put("new1/val1.csv", b"mine")
    for suffix in ("csv", "csv", "parquet", "npz"):
        api.export(finished / "out", f"{place.url}/new[1]/val[1].{suffix}", split="val")
    with pytest.raises(ZeroDivisionError), replacing(f"{place.url}/new[1]/val[1].csv") as file:
        file.write(b"%d" % (1 / 0))
    with replacing(f"{place.url}/large") as file:
        file.write(large := np.random.default_rng(0).bytes(300_000))
    files = place.files()
    assert (files.pop("new1/val1.csv"), files.pop("large")) == (b"mine", large)
    assert len(pd.read_csv(io.BytesIO(files.pop("new[1]/val[1].csv")))) == 12
    assert len(pd.read_parquet(io.BytesIO(files.pop("new[1]/val[1].parquet")))) == 12
    assert len(np.load(io.BytesIO(files.pop("new[1]/val[1].npz")))["features"]) == 12
    assert files == {}


@on("path", "file", "s3")
def test_a_zarr_export_replaces_its_own_folder_and_no_other(place, finished, tmp_path):
    place.put("a1.zarr/zarr.json", b"mine")
    for split in ("train", "val"):
        api.export(finished / "out", f"{place.url}/a[1].zarr", split=split)
    files = place.files()
    assert files.pop("a1.zarr/zarr.json") == b"mine"
    assert {name.split("/")[0] for name in files} == {"a[1].zarr"}
    for name, data in files.items():
        Place("", tmp_path / "copy").put(name.replace("[1]", ""), data)
    assert xr.open_zarr(tmp_path / "copy/a.zarr").sizes["image"] == 12


@on("ftp", "sftp", "http")
def test_what_cannot_work_is_refused(place, finished):
    with pytest.raises(TypicaError, match="cannot hold a store"):
        require_store_support(f"{place.url}/out")
    with pytest.raises(TypicaError, match=r"cannot hold Zarr arrays|can only be read"):
        api.export(finished / "out", f"{place.url}/a.zarr")
    assert place.files() == {}


@pytest.mark.parametrize("url", ["memory://out", "zip://out::/a.zip", "simplecache::s3://b/out"])
def test_other_places_that_cannot_hold_a_store(url):
    with pytest.raises(TypicaError, match="cannot hold a store"):
        require_store_support(url)


@on("http")
def test_http_has_no_folders_and_takes_no_output(place, finished):
    with pytest.raises(TypicaError, match="HTTP cannot list a folder"):
        list_collection(folder_of(place))
    with pytest.raises(TypicaError, match="can only be read"):
        api.export(finished / "out", f"{place.url}/a.csv")


@on("http without ranges")
def test_a_large_archive_needs_ranges(place, monkeypatch):
    monkeypatch.setattr(web, "WHOLE_BYTES", 100)
    with pytest.raises(TypicaError, match="does not send parts of a file"):
        list_collection(place.put("a.tar", tar_of(MEMBERS)))


def test_a_table_of_unstated_size_is_read_to_its_end(tmp_path):
    (tmp_path / "a.csv").write_text("path,label\n" + "1.jpg,cat\n" * 100_000)
    with http_server(tmp_path, sized=False) as url:
        data = read_input(f"{url}/a.csv")
    assert len(parse_table(data, "a.csv", ["path", "label"])) == 100_000


@on("ftp", "sftp", "http")
def test_a_server_that_goes_away_fails_everything_in_one_sentence(place, serving):
    sources = [place.put("a.zip", zip_of(MEMBERS, zipfile.ZIP_STORED))]
    sources += [] if place.url.startswith("http") else [folder_of(place)]
    listings = [list_collection(source).items for source in sources]
    begun = read_items(listings[-1])
    next(begun)
    serving.close()
    for contents in (begun, *map(read_items, listings)):
        with pytest.raises(TypicaError, match=r"can no longer be read|Cannot connect"):
            list(contents)
    with pytest.raises(TypicaError, match=r"cannot be listed|Cannot connect"):
        list_collection(sources[0])
    with pytest.raises(TypicaError, match=r"cannot be read|Cannot connect"):
        read_hierarchy(f"{place.url}/groups.csv")


def test_a_web_server_with_errors_fails_no_single_image(tmp_path):
    (tmp_path / "a.zip").write_bytes(zip_of(MEMBERS))
    with http_server(tmp_path, status=(status := [])) as url:
        items = list_collection(f"{url}/a.zip").items
        status.append(503)
        with pytest.raises(TypicaError, match=r"can no longer be read \(503"):
            list(read_items(items))


def test_a_folder_that_ftp_refuses_to_list_is_not_taken_for_empty(tmp_path):
    make_tree(tmp_path, ["photos/cat/1.jpg", "photos/dog/2.jpg"])
    with ftp_server(tmp_path, locked=[tmp_path / "photos/dog"]) as url:
        with pytest.raises(TypicaError, match="refuses to list /photos/dog"):
            list_collection(f"{url}/photos")
        with pytest.raises(TypicaError, match="Cannot write"), replacing(f"{url}/photos/dog/a"):
            pass


def test_sftp_gives_no_password_to_an_unknown_host(tmp_path):
    server = sftp_server(tmp_path, tmp_path / "home", known=False)
    with server as url, pytest.raises(TypicaError, match="not found in known_hosts"):
        list_collection(f"{url}/photos")


def test_sftp_connects_again_and_follows_links_to_files_only(tmp_path):
    make_tree(tmp_path, ["photos/cat/1.jpg", "other/2.jpg"])
    (tmp_path / "photos/cat/2.jpg").symlink_to("../../other/2.jpg")
    with sftp_server(tmp_path, tmp_path / "home") as url:
        items = list_collection(f"{url}/photos").items
        contents = read_items(items)
        next(contents)
        resolve(url)[0].client.close()
        assert (list(contents), items["size"][1]) == ([b"other/2.jpg"], len("other/2.jpg"))
        (tmp_path / "photos/dog").symlink_to("../other")
        with pytest.raises(TypicaError, match="a link to a folder"):
            list_collection(f"{url}/photos")


@on("sftp")
def test_threads_may_share_an_sftp_connection(place):
    fs, root = resolve(folder_of(place))
    names = list(MEMBERS) * 20
    with ThreadPoolExecutor(4) as pool:
        contents = pool.map(lambda name: fs.cat_file(f"{root}/{name}").decode(), names)
        assert list(contents) == names


@on("s3")
def test_a_key_that_s3_refuses_to_delete_is_named(place, s3, monkeypatch):
    fs, path = resolve(place.put("kept", b"x"))
    error = f"<Error><Key>{path.partition('/')[2]}</Key><Code>AccessDenied</Code></Error>"
    reply = 200, f"<DeleteResult>{error}</DeleteResult>"
    monkeypatch.setattr(s3, "answer", lambda method, _: reply if method == "POST" else None)
    with pytest.raises(TypicaError, match=r"Cannot delete s3://places/\w+/kept \(AccessDenied"):
        delete(fs, [f"{path}.gone", path])
