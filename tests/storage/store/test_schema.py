"""The stored format stands apart from the classes in memory, and a new column harms no store."""

import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from small_stores import commit_rows, rows_of

from typica import api
from typica.errors import DamagedStoreError, TypicaError
from typica.storage.store import schema
from typica.storage.store.commits import Commit, Part, Split
from typica.storage.store.records import write_record
from typica.storage.store.root import Store
from typica.storage.store.schema import COLUMNS, FORMAT, TEXT, Column
from typica.vision.models.identity import Identity

NEW = [
    Column("length", np.float32, "A number.", since=FORMAT + 1, exported=True),
    Column("remark", TEXT, "Some text.", since=FORMAT + 1, exported=True),
    Column("votes", np.int32, "Several.", since=FORMAT + 1, dimension="neighbour", exported=True),
]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    splits = {"train": rows_of("cat", 12) + rows_of("dog", 8), "val": rows_of("cat", 3, "val")}
    return commit_rows(tmp_path_factory.mktemp("schema") / "store", splits)


@pytest.fixture
def store(original, tmp_path):
    return Store.open(str(shutil.copytree(original.store, tmp_path / "store")))


@pytest.fixture
def new_columns(store, monkeypatch):
    """Columns that typica has gained since `store` was made."""
    for column in NEW:
        monkeypatch.setitem(COLUMNS, column.name, column)


def rewrite_commit(store, change):
    (path,) = Path(store.url).glob("commits/*.json")
    record = json.loads(path.read_text())
    del record["checksum"]
    write_record(str(path), change(record))


def test_a_split_holds_the_schemas_columns_and_no_others(original):
    train = original.splits["train"]
    stored = xr.open_zarr(train.group.url, consolidated=False, chunks=None)
    assert set(stored) == set(COLUMNS)
    for name, column in COLUMNS.items():
        assert (stored[name].dims, stored[name].shape) == (column.dims, column.shape(20, 64))
        assert train.read(name).dtype == column.dtype
    assert not original.lacks_columns


def test_a_commit_from_before_a_column_is_whole_and_gives_its_fill_value(store, new_columns):
    commit = store.latest()
    assert commit.lacks_columns
    assert api.status(store.url, verify=True).problems == []
    assert commit.splits["train"].read("votes", np.array([4, 2])).tolist() == [[-1] * 20] * 2
    table, dataset = api.open_table(store.url), api.open_dataset(store.url)
    assert table["distance"].notna().all()
    assert dataset["length"][3:9].isnull().values.tolist() == [True] * 6
    assert (dataset["remark"][0].item(), dataset["votes"].shape) == ("", (20, 20))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "npz", "zarr"])
def test_exports_give_the_fill_value_too(store, new_columns, tmp_path, suffix):
    output = tmp_path / f"train.{suffix}"
    columns = api.export(store.url, output).columns
    load = {"csv": pd.read_csv, "parquet": pd.read_parquet, "npz": np.load, "zarr": xr.open_zarr}
    found = load[suffix](output)
    assert np.isnan(np.asarray(found["length"])).tolist() == [True] * 20
    if suffix in ("npz", "zarr"):
        assert columns[-3:] == ("length", "remark", "votes")
        assert np.asarray(found["votes"]).tolist() == [[-1] * 20] * 20
    else:
        assert list(found.columns[-2:]) == ["length", "remark"]


def test_a_new_column_counts_once_a_commit_has_it(store, monkeypatch):
    monkeypatch.setitem(COLUMNS, "length", NEW[0])
    old, run, splits = store.latest(), store.new_run(), {}
    for name, split in old.splits.items():
        shutil.copytree(split.group.url, run.child(name).url)
        splits[name] = replace(split, group=run.child(name), absent=())
        splits[name].declare("length")
        Part(splits[name], slice(0, split.rows)).write(length=np.arange(split.rows))
    store.commit(replace(old, splits=splits), after=old)
    assert not store.latest().lacks_columns
    assert store.latest().read("length").tolist() == [*range(20), 0, 1, 2]

    shutil.rmtree(f"{splits['val'].group.url}/length")
    assert not store.latest().lacks_columns
    assert ["val/length" in problem for problem in api.status(store.url).problems] == [True]
    with pytest.raises(DamagedStoreError, match="val/length"):
        store.latest().read("length")


def test_a_lost_column_is_damage_even_if_the_commit_does_not_list_it(store):
    lost = f"{store.latest().relative(store.latest().splits['train'].group)}/typicality"
    shutil.rmtree(f"{store.url}/{lost}")
    rewrite_commit(store, lambda r: r | {"files": {n: 2 for n in r["files"] if n != lost}})
    assert [lost in problem for problem in api.status(store.url).problems] == [True]
    with pytest.raises(DamagedStoreError, match=lost):
        api.open_table(store.url)


def test_a_new_field_of_a_class_is_not_stored(original, tmp_path):
    @dataclass(frozen=True)
    class LaterSplit(Split):
        extra: int = 1

    @dataclass(frozen=True)
    class LaterCommit(Commit):
        extra: int = 1

    @dataclass(frozen=True)
    class LaterIdentity(Identity):
        extra: int = 1
        key = Identity("phog", "phog", 8).key

    splits = {name: LaterSplit(**vars(split)) for name, split in original.splits.items()}
    record = LaterCommit(**vars(original) | {"splits": splits}).to_record()
    assert record == original.to_record()
    assert LaterCommit.from_record(original.store, record).splits == original.splits
    Store.claim(str(tmp_path), LaterIdentity("phog", "phog", 8), {})
    assert "extra" not in (tmp_path / "zarr.json").read_text()


def test_a_field_that_the_schema_lacks_is_ignored(store):
    def extend(record):
        return record | {"extra": 1, "splits": [s | {"extra": 1} for s in record["splits"]]}

    before = store.latest()
    rewrite_commit(store, extend)
    assert store.latest() == before


@pytest.mark.parametrize(
    ("root", "message"),
    [
        ({"format": FORMAT + 1}, f"has format {FORMAT + 1}.*upgrade typica"),
        ({"format": FORMAT, "model": {}}, "something other than a typica store"),
    ],
)
def test_a_root_that_cannot_be_understood_is_refused(tmp_path, root, message):
    (tmp_path / "zarr.json").write_text(json.dumps({"attributes": {"typica": root}}))
    with pytest.raises(TypicaError, match=message):
        Store.open(str(tmp_path))


def test_positions_count_through_the_splits_in_order(original):
    positions = np.array([22, 0, 20, 19, 22])
    assert original.starts == {"train": 0, "val": 20}
    assert original.split_indices(positions).tolist() == [1, 0, 1, 0, 1]
    located = [(s.name, at.tolist(), rows.tolist()) for s, at, rows in original.locate(positions)]
    assert located == [("train", [0, 19], [0, 19]), ("val", [20, 22], [0, 2])]
    assert original.read("path")[[19, 20]].tolist() == ["dog/7.jpg", "cat/0.jpg"]


def test_the_docs_tables_have_every_column_once():
    exported, others = (schema.markdown(flag).splitlines()[2:] for flag in (True, False))
    assert sorted(line.split("`")[1] for line in exported + others) == sorted(COLUMNS)
    assert exported[0].startswith("| `path` | text | The image's path")
    assert any(line.startswith("| `digest` | uint8 for each `byte` |") for line in others)
