"""The stored findings, and the ways to read them, on stores made from features."""

import json
import shutil
import subprocess
import sys
import tarfile
from dataclasses import replace
from unittest import mock

import pandas as pd
import pytest
import xarray as xr
from checkout import ROOT
from click.testing import CliRunner
from small_stores import Row, commit_rows, rows_of

from typica import api
from typica.cli import main
from typica.errors import DamagedStoreError, TypicaError
from typica.flows.stages import audit
from typica.storage.store import findings as stored
from typica.storage.store.root import Store
from typica.tasks import audit as tasks

COLUMNS = ["kind", "split", "path", "label", "score", "suggested_label", "group", "keep"]
FORMULA = "=1+1"


def like(looks, label, count):
    return [Row(f"{looks}-{n}.jpg", label, f"{looks} as {label} {n}", looks) for n in range(count)]


def splits():
    train = [row for label in ("cat", "dog", "elk", "fox", "gnu") for row in rows_of(label, 30)]
    junk = [Row(f"junk-{n}.jpg", "junk", f"junk {n}", f"stray {n}") for n in range(20)]
    train += [*like("kangaroo", "cat", 12), *like("dog", "hound", 25), *junk]
    train += [Row(FORMULA, "elk", "misfiled", "fox"), replace(train[70], path="again.jpg")]
    val = [train[0], replace(train[130], label="yak"), Row("roo.jpg", "cat", "roo", "kangaroo")]
    return {"train": train, "val": [*val, Row("odd.jpg", "gnu", "odd", "elk")]}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    commit_rows(place := tmp_path_factory.mktemp("findings") / "store", splits())
    return place


def test_a_store_of_features_gets_every_finding_that_needs_no_pixels(store):
    table = api.findings(store)
    assert list(table.columns) == COLUMNS
    kinds = dict(list(table.groupby("kind")))
    assert kinds["incoherent_class"][["path", "label"]].to_numpy().tolist() == [["", "junk"]]
    pairs = kinds["overlapping_classes"][["path", "label", "suggested_label"]]
    assert pairs.to_numpy().tolist() == [["", "dog", "hound"]]
    guests = {"roo.jpg", *(f"kangaroo-{n}.jpg" for n in range(12))}
    assert set(kinds["mixed_class"].path) == guests
    assert set(kinds["mixed_class"].group) == {"cat (smaller part)"}
    wrong = kinds["wrong_label"].set_index("path").suggested_label.to_dict()
    assert wrong == {FORMULA: "fox", "odd.jpg": "elk"}
    assert "off_topic" not in kinds

    assert kinds["leak"][["split", "path"]].to_numpy().tolist() == [
        ["val", "gnu/10.jpg"],
        ["val", "cat/0.jpg"],
    ]
    copies = kinds["duplicate"]
    assert copies.suggested_label.tolist() == ["gnu", "gnu", "", "", "", ""]
    assert copies.groupby("group").keep.sum().tolist() == [1, 1, 1]
    assert api.count_findings(store).conflicting_groups == 1


def test_class_figures_and_confusions_agree_with_the_export(store):
    table = pd.concat([api.open_table(store, split) for split in ("train", "val")])
    table = table[table.label != "yak"].assign(recognised=lambda t: t.label == t.predicted)
    figures = api.open_classes(store).set_index(["split", "label"])
    by_class = table.groupby(["split", "label"]).recognised
    assert figures.images.to_dict() == by_class.size().to_dict()
    assert figures.recognised.to_dict() == by_class.sum().to_dict()
    assert figures.mixed_class[lambda n: n > 0].to_dict() == {
        ("train", "cat"): 12,
        ("val", "cat"): 1,
    }
    confusions = api.open_confusions(store).set_index(["split", "label", "predicted"]).images
    mistakes = table[~table.recognised].groupby(["split", "label", "predicted"]).size()
    assert confusions.to_dict() == mistakes.to_dict()
    assert confusions.is_monotonic_decreasing


@pytest.mark.slow
def test_the_order_of_files_and_the_division_of_work_change_nothing(store, tmp_path):
    backwards = {name: rows[::-1] for name, rows in splits().items()}
    with (
        mock.patch.object(audit, "TASK_ROWS", 40),
        mock.patch.object(tasks, "BLOCK_ROWS", 2),
        mock.patch.object(stored, "BLOCK_ROWS", 2),
    ):
        commit_rows(tmp_path / "store", backwards)
        api.count_findings(tmp_path / "store", tmp_path / "all.parquet")
    ours, theirs = pd.read_parquet(tmp_path / "all.parquet"), api.findings(store)
    # Only their order tells two files with the same bytes apart.
    ours, theirs = (table.replace("again.jpg", "elk/10.jpg") for table in (ours, theirs))
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-4)


def test_copies_of_one_stray_do_not_make_a_part(tmp_path):
    stray = Row("", "cat", "one picture", "kangaroo")
    burst = [replace(stray, path=f"{n}.jpg") for n in range(15)]
    commit_rows(tmp_path, {"train": [*rows_of("cat", 30), *rows_of("dog", 30), *burst]})
    counts = api.count_findings(tmp_path).counts
    assert (counts["mixed_class"], counts["duplicate"]) == (0, 15)


@pytest.mark.parametrize(
    ("names", "kind"), [(["cat", "dog"], "mixed_class"), (["cat", "dog", "elk"], "wrong_label")]
)
def test_many_wrong_labels_among_few_classes_get_their_true_class(tmp_path, names, kind):
    train = [row for name in names for row in rows_of(name, 40)]
    wrong = [row for a in names for b in names if a != b for row in like(a, b, 20 // len(names))]
    commit_rows(tmp_path, {"train": [*train, *wrong]})
    table = api.findings(tmp_path, kind=kind)
    assert (table.path.str[:3] == table.suggested_label).all()
    assert len(table) >= 0.9 * len(wrong)


@pytest.mark.parametrize("train", [rows_of("cat", 1), rows_of("", 12)], ids=["one", "unlabelled"])
def test_a_collection_with_no_findings_gives_an_empty_table(tmp_path, train):
    commit_rows(tmp_path / "store", {"train": train})
    table = api.findings(tmp_path / "store", tmp_path / "none.csv")
    assert (len(table), list(table.columns)) == (0, COLUMNS)
    assert list(pd.read_csv(tmp_path / "none.csv").columns) == COLUMNS
    assert api.count_findings(tmp_path / "store").lines() == ["Nothing was found."]


def test_the_command_counts_and_lists_and_keeps_text_as_text(store, tmp_path):
    def command(*arguments):
        return CliRunner().invoke(main, ["findings", str(store), *map(str, arguments)])

    text = command().output
    assert "mixed_class: 13." in text and "dog and hound" in text
    assert "The labels conflict in 1 group" in text
    counts = json.loads(command("--json").output)["counts"]
    assert {k: n for k, n in counts.items() if n} == api.findings(
        store
    ).kind.value_counts().to_dict()

    printed = command("--kind", "wrong_label", "-o", tmp_path / "wrong.csv", "--json").output
    assert json.loads(printed)["counts"] == {"wrong_label": 2}
    assert set(pd.read_csv(tmp_path / "wrong.csv").path) == {f"'{FORMULA}", "odd.jpg"}
    for arguments, message in [
        (["--kind", "blury"], "did you mean 'blurred'"),
        (["-o", tmp_path / "list.xlsx"], "name a .csv or .parquet file"),
    ]:
        refused = command(*arguments)
        assert refused.exit_code == 1 and message in refused.output


def test_a_table_that_a_run_read_is_never_overwritten(store, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("mine")
    commit = replace(Store.open(str(store)).latest(), settings={"inputs": [str(labels)]})
    with (
        mock.patch.object(Store, "latest", return_value=commit),
        pytest.raises(TypicaError, match="part of the input"),
    ):
        api.findings(store, labels)
    assert labels.read_text() == "mine"


def test_a_store_from_before_findings_says_how_to_get_them(tmp_path):
    with tarfile.open(ROOT / "tests/storage/store/formats/1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    (old,) = (commits.parent for commits in tmp_path.rglob("commits"))
    with pytest.raises(TypicaError, match="repeat its `typica run`"):
        api.findings(old)
    api.report(old, tmp_path / "report.html")
    assert "before typica stored findings" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("lost", ["text/c.0.0", "zarr.json"])
def test_lost_findings_are_named(store, tmp_path, lost):
    (group,) = shutil.copytree(store, tmp_path / "store").glob("runs/*/model/findings")
    (group / lost).unlink()
    with pytest.raises(DamagedStoreError, match=lost):
        api.findings(tmp_path / "store")
    assert api.status(tmp_path / "store").problems


def test_xarray_opens_the_findings(store):
    (group,) = store.glob("runs/*/model/findings")
    dataset = xr.open_zarr(group, consolidated=False)
    table = pd.DataFrame(dataset.text.values.tolist(), columns=dataset.attrs["text"])
    assert table.path.tolist() == api.findings(store).path.tolist()


@pytest.mark.slow
def test_counting_imports_nothing_heavy(store):
    program = (
        "import sys; from typica import api; api.count_findings(sys.argv[1]); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", program, store], text=True).split()
    assert not {"prefect", "dask", "torch", "sklearn", "pandas", "scipy", "numba"} & set(modules)
