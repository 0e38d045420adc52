"""One suite for a path, a file:// URL and a real S3 server, with the source there too."""

import io
import logging
import uuid

import numpy as np
import pandas as pd
import pytest
import s3fs
from collections_kit import assert_same_results, labels_by_content, named, tar_of, zip_of
from distributed import get_task_stream
from moto.server import ThreadedMotoServer
from shapes import draw_shape

from typica import api
from typica.errors import DamagedStoreError, TypicaError
from typica.flows.runtime import fanout
from typica.flows.runtime.cluster import connect
from typica.flows.services import local_services
from typica.storage.sources.formats import tar
from typica.storage.sources.listing import list_collection
from typica.storage.sources.reading import read_items
from typica.storage.store.arrays import Group
from typica.storage.store.root import Store
from typica.storage.urls import resolve


@pytest.fixture(scope="module")
def bucket(services, tmp_path_factory):
    """An S3 server on loopback, and a cluster whose workers know its address."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    cache = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        patch.setattr(tar, "cache_folder", lambda: cache)
        s3fs.S3FileSystem.clear_instance_cache()
        resolve("s3://bucket")[0].mkdir("bucket")
        with local_services(workers=1):
            yield "s3://bucket"
    s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


@pytest.fixture(params=["path", "file", "s3"])
def place(request, bucket, tmp_path):
    remote = f"{bucket}/{uuid.uuid4().hex}"
    return {"path": f"{tmp_path}/a b", "file": f"file://{tmp_path}/a b", "s3": remote}[
        request.param
    ]


def put(url, data):
    fs, path = resolve(url)
    fs.pipe_file(path, data)
    return url


def upload(photos, url):
    for path in photos.rglob("*.png"):
        put(f"{url}/{path.relative_to(photos)}", path.read_bytes())
    return url


def test_sources_of_every_form(place):
    members = named(["cat/1 + [é].jpg", "dog/2%20.jpg"])
    for name, data in (members | named([".DS_Store", "old/zarr.json", "old/1.jpg"])).items():
        put(f"{place}/folder/{name}", data)
    sources = [put(f"{place}/a.zip", zip_of(members)), put(f"{place}/a.tar", tar_of(members))]
    sources += [put(f"{place}/a.tgz", tar_of(members, "gz")), f"{place}/folder/"]
    for source in sources:
        assert labels_by_content(list_collection(source)) == {name: name[:3] for name in members}
    table = put(f"{place}/labels.csv", b"file;class\n2%20.jpg;owl")
    assert list(list_collection(sources[-1], labels=table).items["label"]) == ["", "owl"]
    for save in (np.savez, np.savez_compressed):
        save(file := io.BytesIO(), features=np.eye(3))
        items = list_collection(put(f"{place}/a.npz", file.getvalue())).items
        np.testing.assert_array_equal(list(read_items(items)), np.eye(3))
    with pytest.raises(TypicaError, match="does not exist"):
        list_collection(f"{place}/fold")


def test_folder_markers_and_doubled_slashes_in_a_bucket_lose_nothing(bucket):
    members = named(["cat/1.jpg", "cat//2.jpg", "dog/3.jpg"])
    fs, _ = resolve(bucket)
    for name, data in (members | {"dog/": b"", "owl/": b""}).items():
        fs.call_s3("put_object", Bucket="bucket", Key=f"odd/{name}", Body=data)
    listing = list_collection(f"{bucket}/odd")
    assert labels_by_content(listing) == {name: name[:3] for name in members}
    assert (listing.failures, listing.ignored) == ([], {})


def test_workers_list_folders_and_nested_tars_as_one_process_does(bucket, monkeypatch):
    monkeypatch.setattr(fanout, "_WORTH_SPREADING", 3)
    classes = {f"c{n}.tar": tar_of(named([f"{n}a.jpg", f"{n}b.jpg"])) for n in range(5)}
    put(f"{bucket}/spread/train.tar", tar_of(classes))
    for name, data in named(
        [f"val/c{n}/{file}" for n in range(5) for file in ("1.jpg", ".x")]
    ).items():
        put(f"{bucket}/spread/{name}", data)
    with connect(None), get_task_stream(fanout.cluster()) as tasks:
        shared = list_collection(f"{bucket}/spread", mapper=fanout.map_on_workers)
    assert len(tasks.data) == 4
    assert labels_by_content(shared)["3b.jpg"] == labels_by_content(shared)["val/c3/1.jpg"] == "c3"
    alone = list_collection(f"{bucket}/spread")
    assert (len(shared.items), shared.ignored) == (15, alone.ignored)
    assert shared.items.equals(alone.items)


def test_a_file_in_a_bucket_costs_one_request(bucket, caplog):
    put(f"{bucket}/single/cat/1.jpg", b"x")
    items = list_collection(f"{bucket}/single").items
    with caplog.at_level(logging.INFO, "werkzeug"):
        caplog.clear()
        assert list(read_items(items)) == [b"x"]
    assert ["GET" in record.getMessage() for record in caplog.records] == [True]


def test_arrays_name_a_missing_or_damaged_chunk(place):
    group, values = Group(f"{place}/group").make({"a": 1}), np.zeros((6, 2), np.float32)
    group.put("values", values, ("row", "column"), chunk_rows=2)
    np.testing.assert_array_equal(group.read("values"), values)
    fs, path = resolve(f"{place}/group/values")
    fs.rm_file(f"{path}/c.1.0")
    fs.pipe_file(f"{path}/c.2.0", b"\1" + fs.cat_file(f"{path}/c.2.0")[1:])
    assert (group.attrs, group.read("values", slice(2)).shape) == ({"a": 1}, (2, 2))
    with pytest.raises(DamagedStoreError, match=r"c\.1\.0 is missing"):
        group.read("values", slice(2, 4))
    fs.pipe_file(f"{path}/c.1.0", fs.cat_file(f"{path}/c.0.0"))
    with pytest.raises(DamagedStoreError, match=r"c\.2\.0 fails its checksum"):
        group.read("values", slice(4, 6))


def test_a_folder_that_is_not_a_store_is_refused(place):
    put(f"{place}/thesis.txt", b"mine")
    with pytest.raises(TypicaError, match="other than a typica store"):
        Store.find(place)


def test_run_update_prune_and_export(place, photos, finished, caplog):
    source, store = upload(photos, f"{place}/photos"), f"{place}/out"
    draw_shape("cross", 99).save(file := io.BytesIO(), "PNG")
    edited = put(f"{source}/train/cross/0.png", file.getvalue())
    assert api.run(source, store, model="gist").extracted == 48

    put(edited, (photos / "train/cross/0.png").read_bytes())
    assert api.run(source, store).extracted == 1
    with caplog.at_level(logging.INFO, "werkzeug"):
        caplog.clear()
        assert api.run(source, store).commit == 2
    requests = [record.getMessage() for record in caplog.records if record.name == "werkzeug"]
    assert bool(requests) == place.startswith("s3")
    assert not [request for request in requests if ".png" in request]

    assert api.prune(store).commits == 0
    assert_same_results(store, finished / "out")
    api.export(store, f"{place}/val.csv", split="val")
    assert len(pd.read_csv(f"{place}/val.csv")) == 12
