"""The distributed stage, through the real flow."""

import shutil

import numpy as np
import pytest
from blobs import blobs, burst, mislabel
from checkout import ROOT

from typica import api
from typica.flows.services import local_services
from typica.methods.descriptor import PrototypeDescriptor
from typica.methods.typicality.evidence import Images
from typica.storage.store import models
from typica.storage.store.root import Store

pytestmark = pytest.mark.usefixtures("services")


def described(folder, store="out", workers=None, **splits):
    (folder / "source").mkdir(exist_ok=True)
    for name, arrays in splits.items():
        np.savez(folder / "source" / f"{name}.npz", **arrays)
    with local_services(workers=workers):
        api.run(folder / "source", folder / store)
    return Store.open(str(folder / store)).latest()


def assert_equals_serial(commit):
    train, val = commit.splits["train"], commit.splits["val"]
    labels = train.read("label").tolist()
    serial = PrototypeDescriptor().fit(train.read("features"), labels)
    for name, values in vars(serial.prototypes_).items():
        np.testing.assert_allclose(commit.model.read(name), values, rtol=1e-4, atol=1e-5)
    new = serial.describe(val.read("features"), val.read("label").tolist())
    for split, table in (train, serial.scores_), (val, new):
        for column in table:
            found, expected = split.read(column), table[column].to_numpy()
            if found.dtype.kind == "f":
                np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3, err_msg=column)
            else:
                assert found.tolist() == expected.tolist(), column
    signatures = serial.transform(val.read("features"))
    np.testing.assert_allclose(val.read("signature"), signatures, rtol=1e-3, atol=1e-3)


def collection(rows, width):
    (features, labels), val = blobs(rows, width, classes=5), blobs(50, width, classes=5, seed=1)
    return {
        "train": {"features": features, "labels": mislabel(labels, 0.1)},
        "val": {"features": val[0], "labels": val[1]},
    }


def test_any_number_of_workers_equals_the_serial_estimator(tmp_path, monkeypatch):
    # Lower limits give this collection the several tasks and cells of a large one.
    monkeypatch.setattr("typica.flows.stages.score.PART_ROWS", 4096)
    monkeypatch.setattr("typica.methods.neighbours.EXACT_ROWS", 1000)
    monkeypatch.setattr("typica.methods.neighbours.CELL_ROWS", 200)
    splits = collection(4500, width=16)
    two, one = described(tmp_path, **splits), described(tmp_path, "other", workers=1)
    assert len(two.model.read("index_centroids")) > 1
    assert_equals_serial(two)
    for column in ["predicted", "typicality", "suspicion", "signature", "nearest"]:
        np.testing.assert_array_equal(*(c.splits["train"].read(column) for c in (one, two)))


def test_a_run_on_a_file_of_features_equals_the_estimator_on_its_arrays(tmp_path):
    features, truth = blobs(300, classes=12, spread=2)
    features, labels = features.astype(np.float64) / 3, mislabel(truth, 0.1)
    features[[12, 24]], labels[[0, 12, 24]] = features[0], [2, 10, 2]
    features[[14, 26]], labels[[14, 26]] = features[2], labels[2]
    train = described(tmp_path, train={"features": features, "labels": labels}).splits["train"]
    rows = train.read("path").astype(int)
    expected = PrototypeDescriptor().fit(features, labels).scores_.iloc[rows]
    for column in "predicted", "suggested_label", "review", "outlier":
        np.testing.assert_array_equal(train.read(column).astype(int), expected[column])
    for column in "semantic_value", "distance", "typicality", "suspicion", "off_topic":
        np.testing.assert_allclose(train.read(column), expected[column], rtol=1e-4, atol=1e-4)


def test_bursts_and_leaks_equal_the_serial_estimator_and_hide_no_wrong_label(tmp_path):
    splits = collection(200, width=64)
    train, val = splits.values()
    stranger = blobs(1, 64, seed=2)[0]
    train["features"] = np.vstack([train["features"], burst(stranger, 50)])
    train["labels"] = np.r_[train["labels"], [1] * 50]
    val["features"][0], val["labels"][0] = train["features"][-1], 1
    commit = described(tmp_path, **splits)
    assert_equals_serial(commit)
    for name, frames in ("train", np.arange(200, 250)), ("val", [0]):
        split = commit.splits[name]
        rows = np.isin(split.read("path").astype(int), frames)
        assert split.read("review")[rows].all()
        assert set(split.read("suggested_label")[rows]) == {"0"}


def test_an_older_store_scores_new_images_as_it_did(tmp_path):
    shutil.unpack_archive(ROOT / "tests/storage/store/formats/1.tar.xz", tmp_path, filter="data")
    commit = Store.open(str(tmp_path / "store")).latest()
    assert commit.model.has("matcher_weights")
    assert not commit.model.has("typicality_weights")
    val = commit.splits["val"]
    labels, neighbours = models.read_labels(commit, val), models.read_neighbours(val, slice(None))
    found = models.read_model(commit).score(
        Images.new(val.read("features"), labels, neighbours, np.full(val.rows, -1))
    )
    for column in "fit", "typicality":
        np.testing.assert_allclose(found[column], val.read(column), rtol=1e-3, atol=1e-4)
    assert found["suggested_label"].tolist() == val.read("suggested_label").tolist()
    assert np.isnan(found["off_topic"]).all()
    assert not found["outlier"].any()


def test_wide_features_equal_the_serial_estimator(tmp_path):
    assert_equals_serial(described(tmp_path, **collection(60, width=1700)))


def test_rows_without_a_known_label_are_described_by_their_predicted_class(tmp_path):
    features, truth = blobs(120, classes=3)
    names = np.array(["a", "b", "c"])[truth]
    commit = described(
        tmp_path,
        train={"features": features[:90], "labels": np.r_[names[:81], [""] * 9]},
        val={"features": features[90:], "labels": ["unheard of"] * 30},
    )
    for split, first in (commit.splits["train"], 0), (commit.splits["val"], 90):
        rows = slice(split.bounds[-1], split.rows)
        assert rows.stop - rows.start in (9, 30)
        source_rows = first + np.array(split.read("path", rows).tolist(), int)
        assert split.read("predicted", rows).tolist() == names[source_rows].tolist()
        assert (split.read("suspicion", rows) == 0).all()
        value, distance = (half.sum(axis=1) for half in np.hsplit(split.read("signature", rows), 2))
        np.testing.assert_allclose(value, split.read("semantic_value", rows), rtol=1e-4)
        np.testing.assert_allclose(distance, split.read("distance", rows), rtol=1e-4)


def test_a_collection_without_labels_is_one_unnamed_class(tmp_path):
    train = described(tmp_path, train={"features": blobs(30)[0]}).splits["train"]
    assert set(train.read("predicted")) == {""}
    np.testing.assert_allclose(np.sort(train.read("typicality")), np.arange(1, 31) / 30, 1e-6)
