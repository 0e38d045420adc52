import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from small_stores import Row, commit_rows, rows_of

from typica import api
from typica.cli import main
from typica.errors import DamagedStoreError, TypicaError
from typica.storage.export import write_csv
from typica.storage.sources.listing import list_collection
from typica.storage.sources.reading import read_items
from typica.storage.store.root import Store

ODD = ["=1+1.jpg", 'a "b",\nc.jpg', "猫.jpg"]
RELEASED = [
    *("path", "label", "predicted", "semantic_value", "distance", "typicality", "suspicion"),
    *("suggested_label", "review"),
]
FORMATS = ["csv", "parquet", "npz", "zarr"]


@pytest.fixture(scope="module")
def commit(tmp_path_factory):
    train, new = rows_of("007", 20) + rows_of("NA", 20), [Row(p, "", p, "NA") for p in ODD]
    return commit_rows(tmp_path_factory.mktemp("export") / "store", {"train": train, "new": new})


@pytest.fixture
def copy(commit, tmp_path):
    """The same commit in a store that a test may change."""
    return Store.open(str(shutil.copytree(commit.store, tmp_path / "store.zarr"))).latest()


def load(path):
    match path.suffix:
        case ".csv":
            return pd.read_csv(path, keep_default_na=False, dtype={"label": str})
        case ".parquet":
            return pd.read_parquet(path)
        case ".npz":
            return dict(np.load(path, allow_pickle=False))
    return xr.open_zarr(path, chunks=None)


@pytest.mark.parametrize("suffix", FORMATS)
def test_all_splits_go_into_one_file(commit, tmp_path, suffix):
    assert api.export(commit.store, tmp_path / f"all.{suffix}", split="all").rows == 43
    found = load(tmp_path / f"all.{suffix}")
    assert list(np.asarray(found["split"])) == ["train"] * 40 + ["new"] * 3
    np.testing.assert_allclose(found["typicality"], commit.read("typicality"), rtol=1e-6)


def test_all_splits_open_as_one(commit):
    assert api.open_table(commit.store, "all")["path"].tolist() == commit.read("path").tolist()
    chosen = api.open_dataset(commit.store, "all").features[[42, 0, 39, 40]]
    np.testing.assert_array_equal(chosen, commit.read("features")[[42, 0, 39, 40]])


def test_an_npz_export_is_a_source_with_the_same_names_labels_and_splits(commit, tmp_path):
    api.export(commit.store, tmp_path / "all.npz", split="all")
    items = list_collection(str(tmp_path / "all.npz")).items
    found = zip(items["split"], items["path"], items["label"], read_items(items), strict=True)
    stored = zip(*map(commit.read, ("split", "path", "label", "features")), strict=True)
    assert {(*row[:3], row[3].tobytes()) for row in found} == {
        (*row[:3], row[3].tobytes()) for row in stored
    }
    api.export(commit.store, tmp_path / "new.npz", split="new")  # One split can take any name.
    assert set(list_collection(str(tmp_path / "new.npz"), split="pool").items["path"]) == set(ODD)


def test_an_export_says_when_it_lacks_decisions(copy, tmp_path):
    assert api.export(copy.store, tmp_path / "a.csv").up_to_date
    api.decide(copy.store, pd.DataFrame({"path": ["NA/0.jpg"], "decision": ["drop"]}))
    done = CliRunner().invoke(main, ["export", copy.store, "-o", str(tmp_path / "a.csv")])
    assert "typica update" in done.output


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format_holds_the_stored_columns(commit, tmp_path, suffix):
    output = tmp_path / f"train.{suffix}"
    api.export(commit.store, output, split="new")
    result = api.export(commit.store, output)  # An earlier export is replaced.
    assert result.rows == 40
    assert ("features" in result.columns) == (suffix in ("npz", "zarr"))
    found = load(output)
    for name in result.columns:
        stored = commit.splits["train"].read(name)
        if stored.dtype.kind == "f":
            np.testing.assert_array_equal(np.asarray(found[name], np.float32), stored)
        else:
            assert np.asarray(found[name]).tolist() == stored.tolist()
    assert list(tmp_path.iterdir()) == [output]


def test_a_name_that_looks_like_a_formula_stays_text(commit, tmp_path):
    arguments = ["export", commit.store, "--split", "new", "-o", str(tmp_path / "a.csv"), "--json"]
    assert json.loads(CliRunner().invoke(main, arguments).stdout)["rows"] == 3
    assert load(tmp_path / "a.csv").path.tolist() == ["'=1+1.jpg", *ODD[1:]]
    api.export(commit.store, tmp_path / "a.parquet", split="new")
    assert load(tmp_path / "a.parquet").path.tolist() == ODD


def test_csv_escapes_formulas_and_spares_numbers(tmp_path):
    risky, safe = ["=a", "+a", "-1+1", "@a", "\t=a", " =a", "'=a"], ["-1", "+2.5", "a=b", "'a"]
    write_csv(str(tmp_path / "a.csv"), [{"name": risky}, {"name": safe}])
    with (tmp_path / "a.csv").open(newline="") as file:
        assert [row["name"] for row in csv.DictReader(file)] == [f"'{r}" for r in risky] + safe


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_failed_export_keeps_the_earlier_one_and_leaves_nothing(copy, tmp_path, suffix):
    output = tmp_path / "exports" / f"train.{suffix}"
    api.export(copy.store, output)
    before = contents(output.parent)
    Path(copy.splits["train"].group.url, "suspicion", "c.1").unlink()
    with pytest.raises(DamagedStoreError, match=r"suspicion/c\.1"):
        api.export(copy.store, output)
    assert contents(output.parent) == before
    assert list(output.parent.iterdir()) == [output]


def test_export_replaces_neither_a_store_nor_a_folder_nor_the_source(copy, tmp_path):
    train = replace(copy.splits["train"], source=str(tmp_path / "source.npz"))
    Store.open(copy.store).commit(replace(copy, splits={"train": train}), after=copy)
    api.export(copy.store, tmp_path / "added-to.zarr")
    for name in ("source.npz", "mine.zarr/notes", "mine.csv/notes", "added-to.zarr/notes"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("precious")
    before = contents(tmp_path)
    for name in ("store.zarr", "mine.zarr", "mine.csv", "added-to.zarr", "source.npz"):
        with pytest.raises(TypicaError, match=name):
            api.export(copy.store, tmp_path / name)
    assert contents(tmp_path) == before


def test_bad_requests_name_the_remedy(commit, tmp_path):
    with pytest.raises(TypicaError, match="train, new"):
        api.export(commit.store, tmp_path / "a.csv", split="val")
    with pytest.raises(TypicaError, match=r"\.parquet"):
        api.export(commit.store, tmp_path / "a.xlsx")
    (tmp_path / "file").touch()
    for suffix in FORMATS:
        with pytest.raises(TypicaError, match="Cannot write"):
            api.export(commit.store, tmp_path / "file" / f"a.{suffix}")


def test_a_dataset_selects_like_numpy(commit):
    dataset, train = api.open_dataset(commit.store), commit.splits["train"]
    for key in (3, -1, slice(5, 30, 2), slice(None, None, -1), [30, 2, 2], (4, 7), ([9, 1], 2)):
        np.testing.assert_array_equal(dataset.features[key], train.read("features")[key])
    assert dataset.path[21].item() == "NA/1.jpg"
    assert dataset.groupby("label").count().distance.values.tolist() == [20, 20]
    total = dataset.chunk(image=16).features.sum().compute(scheduler="synchronous")
    assert total == pytest.approx(train.read("features").sum(), rel=1e-4)


def test_a_table_keeps_names_as_written(commit):
    table = api.open_table(commit.store)
    assert list(table.columns[:9]) == RELEASED
    assert set(table.label) == {"007", "NA"}


def test_a_missing_chunk_is_an_error_only_once_it_is_read(copy):
    Path(copy.splits["train"].group.url, "distance", "c.1").unlink()
    dataset = api.open_dataset(copy.store)
    assert np.isfinite(dataset.distance[:16]).all()
    with pytest.raises(DamagedStoreError):
        dataset.distance.load()
    with pytest.raises(DamagedStoreError):
        api.open_table(copy.store)


def test_an_export_never_replaces_what_a_run_has_read(services, tmp_path):
    (source := tmp_path / "in").mkdir()
    np.savez(source / "train.npz", features=np.eye(8), names=list("abcdefgh"))
    rows = [f"{name},{'cat' if name < 'e' else 'dog'}" for name in "abcdefgh"]
    (labels := tmp_path / "labels.csv").write_text("\n".join(["path,label", *rows]))
    (groups := tmp_path / "groups.csv").write_text("class,group\ncat,pet\ndog,pet")
    api.run(source, tmp_path / "out", labels=labels)
    api.zeroshot_fit(tmp_path / "out", groups)
    assert api.run(source, tmp_path / "out", labels=labels).commit == 2
    for read in (labels, groups, source / "train.npz"):
        before = read.read_bytes()
        with pytest.raises(TypicaError, match="part of the input"):
            api.export(tmp_path / "out", read)
        assert read.read_bytes() == before
