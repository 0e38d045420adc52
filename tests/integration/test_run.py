"""The main job through the real flow."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from networks_kit import photographs, save_random_weights
from shapes import SHAPES, draw_shape

from typica import api
from typica.errors import TypicaError
from typica.storage.sources.listing import Listing
from typica.storage.store.root import Store
from typica.storage.store.schema import FORMAT
from typica.vision.engines.base import cosines
from typica.vision.models.cards import network_card

pytestmark = pytest.mark.usefixtures("services")


def column(store, name, split="train"):
    return Store.open(str(store)).latest().splits[split].read(name)


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def weights(tmp_path):
    return save_random_weights(tmp_path / "weights.safetensors")


def test_a_second_run_extracts_nothing_and_writes_no_commit(photos, tmp_path):
    (photos / "train/cross/broken.png").write_bytes(b"not an image")
    first = api.run(photos, tmp_path / "out", model="gist")
    assert (first.images, first.classes, first.extracted, first.reused) == (48, 3, 48, 0)
    assert [failure.path for failure in first.failures] == ["train/cross/broken.png"]
    second = api.run(photos, tmp_path / "out")
    assert (second.extracted, second.reused, second.commit) == (0, 48, first.commit)
    assert second.failures == first.failures
    paths, predicted = (column(tmp_path / "out", name, "val") for name in ("path", "predicted"))
    assert [path.split("/")[0] for path in paths] == predicted.tolist()


def test_a_further_split_is_kept_by_later_runs(photos, tmp_path):
    (incoming := tmp_path / "incoming").mkdir()
    for shape in SHAPES:
        draw_shape(shape, 77).save(incoming / f"{shape}.png")
    with pytest.raises(TypicaError, match="no `train` split"):
        api.run(incoming, tmp_path / "out", model="gist", split="new")
    api.run(photos, tmp_path / "out", model="gist")
    with pytest.raises(TypicaError, match="--split NAME"):
        api.run(incoming, tmp_path / "out")
    assert api.run(incoming, tmp_path / "out", split="new").extracted == 3
    (photos / "train/cross/0.png").unlink()
    assert api.run(photos, tmp_path / "out").splits == {"train": 35, "new": 3, "val": 12}
    assert column(tmp_path / "out", "predicted", "new").tolist() == list(SHAPES)


def test_a_users_weights_and_head_stay_with_the_store(photos, weights, tmp_path):
    head = network_card("test_resnet", weights).head()
    api.run(photos, tmp_path / "out", model="test_resnet", weights=weights)
    with pytest.raises(TypicaError, match="belongs to test_resnet"):
        other = save_random_weights(tmp_path / "other", seed=1)
        api.run(photos, tmp_path / "out", model="test_resnet", weights=other)
    for options in ({"model": "gist"}, {"precision": "float32"}):
        with pytest.raises(TypicaError, match="belongs to test_resnet"):
            api.run(photos, tmp_path / "out", **options)
    weights.unlink()
    (tmp_path / "classes.txt").write_text("square\ncircle\n")
    with pytest.raises(TypicaError, match="lacks the class 'cross'"):
        api.run(photos, tmp_path / "out", head=tmp_path / "classes.txt")
    # A random head scores at chance, which stops a run unless there are too few images to tell.
    (tmp_path / "classes.txt").write_text("square\ncircle\ncross\n")
    with pytest.raises(TypicaError, match="probably in another order"):
        api.run(photos, tmp_path / "out", head=tmp_path / "classes.txt")
    for path in photos.glob("train/*/[0-7].png"):
        path.unlink()
    api.run(photos, tmp_path / "out", head=tmp_path / "classes.txt", allow_removals=True)
    stored = Store.open(str(tmp_path / "out")).latest().model.read("weights")
    np.testing.assert_array_equal(stored, head[0][[1, 2, 0]])


def test_imagenet_classes_find_their_rows_by_wordnet_id(tmp_path):
    card = network_card("resnet18.a1_in1k")
    palace, daisy = "n03877845", "n11939491"

    def write(folder, *names):
        for i, image in enumerate(photographs(20)):
            (folder / names[i % 2]).mkdir(parents=True, exist_ok=True)
            image.save(folder / names[i % 2] / f"{i}.jpg")
        return folder

    with pytest.raises(TypicaError, match="probably in another order"):
        api.run(write(tmp_path / "swapped", daisy, palace), tmp_path / "out", model="resnet18")
    assert api.run(write(tmp_path / "right", palace, daisy), tmp_path / "out").extracted == 0
    rows = [card.wordnet_ids.index(name) for name in (palace, daisy)]
    stored = Store.open(str(tmp_path / "out")).latest().model
    np.testing.assert_array_equal(stored.read("weights"), card.head()[0][rows])


def test_lenet_is_trained_once_and_kept(photos, tmp_path):
    api.run(photos, tmp_path / "out", model="lenet")
    identity = api.status(tmp_path / "out").model
    assert column(tmp_path / "out", "signature").shape == (36, 32)
    assert (
        column(tmp_path / "out", "predicted", "val") == column(tmp_path / "out", "label", "val")
    ).all()
    draw_shape("cross", 99).save(photos / "train/cross/99.png")
    assert api.run(photos, tmp_path / "out", model="lenet").extracted == 1
    assert api.status(tmp_path / "out").model == identity


def test_int8_is_calibrated_once_and_faithful(photos, weights, tmp_path):
    options = {"model": "test_resnet", "weights": weights}
    assert api.run(photos, tmp_path / "8", precision="int8", **options).engines == ["openvino int8"]
    identity = api.status(tmp_path / "8").model
    api.run(photos, tmp_path / "32", precision="float32", **options)
    assert cosines(*(column(tmp_path / name, "features") for name in ("8", "32"))).mean() > 0.995
    draw_shape("cross", 99).save(photos / "train/cross/99.png")
    assert api.run(photos, tmp_path / "8", precision="int8", **options).extracted == 1
    assert api.status(tmp_path / "8").model == identity


def test_a_run_in_which_everything_fails_is_a_failed_run(tmp_path):
    (tmp_path / "in/a").mkdir(parents=True)
    (tmp_path / "in/a/1.jpg").write_bytes(b"junk")
    with pytest.raises(TypicaError, match="No image"):
        api.run(tmp_path / "in", tmp_path / "out", model="gist")
    assert api.status(tmp_path / "out").commit is None


@pytest.mark.parametrize(
    ("source", "store", "options", "message"),
    [
        ("missing", "out", {}, "does not exist"),
        ("empty", "out", {}, "holds no images"),
        ("photos", "out", {"model": "resnet5O"}, "no model named 'resnet5O'.*perhaps resnet50"),
        ("photos", "notes/a.txt/out", {}, "Cannot write to"),
        ("photos", "notes", {}, "other than a typica store"),
        ("photos", "notes/a.txt", {}, "other than a typica store"),
        ("photos", "photos", {}, "other than a typica store"),
        ("photos", "out", {"split": "../up"}, "cannot be called"),
        ("photos", "out", {"model": "gist", "precision": "int8"}, "not a network"),
        ("photos", "out", {"labels": "s3://me:secret@bucket/l.csv"}, "^A URL holds a password"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(
    source, store, options, message, photos, tmp_path
):
    for name in ("empty", "notes"):
        (tmp_path / name).mkdir()
    (tmp_path / "notes/a.txt").write_text("mine")
    before = snapshot(tmp_path)
    with pytest.raises(TypicaError, match=message):
        api.run(tmp_path / source, tmp_path / store, **options)
    assert snapshot(tmp_path) == before


def test_a_newer_format_is_refused(finished, tmp_path):
    root = shutil.copytree(finished / "out", tmp_path / "out") / "zarr.json"
    root.write_text(root.read_text().replace(f'"format": {FORMAT}', f'"format": {FORMAT + 1}'))
    with pytest.raises(TypicaError, match="upgrade typica"):
        api.status(tmp_path / "out")


def test_the_command_prints_json_and_no_chatter(photos, tmp_path):
    command = [sys.executable, "-m", "typica.cli", "run", photos, "--store", tmp_path / "out"]
    done = subprocess.run([*command, "--model", "gist", "--json"], capture_output=True, text=True)
    assert json.loads(done.stdout)["extracted"] == 48
    (bar,) = done.stderr.splitlines()
    assert "48/48" in bar and "images/s" in bar
    refused = subprocess.run([*command, "--model", "phog"], capture_output=True, text=True)
    assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (1, "", 1)


def test_the_whole_listing_never_travels_to_the_workers(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(Listing, "__reduce_ex__", lambda *_: 1 / 0)
    assert api.run(photos, tmp_path / "out", model="gist").extracted == 48
