"""A store of every format that typica has written still opens whole, and can be updated."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image
from shapes import draw_shape, write_photos
from small_stores import apply_decisions

from typica import api
from typica.storage.store import schema, upgrade
from typica.storage.store.root import Store

FORMATS = Path(__file__).with_name("formats")

#: What `formats/make_example.py` put into each archive: the splits' sizes, and zero-shot options.
EXAMPLES = {
    "1": ({"train": 6, "val": 3}, {"method": "prototypes"}),
    "1-topics": (
        {"train": 12, "more": 2, "val": 3},
        {"method": "topics", "trees": 3, "topics": 4, "iterations": 5, "seed": 7},
    ),
    "2": ({"train": 6, "val": 3}, {"method": "prototypes"}),
}


@pytest.fixture(params=EXAMPLES)
def example(request, tmp_path):
    folder = tmp_path / request.param
    shutil.unpack_archive(FORMATS / f"{request.param}.tar.xz", folder, filter="data")
    return folder


def assert_whole_with_its_settings(store, example):
    status = api.status(store, verify=True)
    assert (status.problems, status.zeroshot) == ([], True)
    options = EXAMPLES[example.name][1].items()
    assert options <= status.settings["zeroshot"].items()
    assert options <= Store.open(str(store)).latest().zeroshot.attrs["settings"].items()
    return status


def assert_as_written(table, example, split):
    written = pd.read_csv(example / f"{split}.csv", keep_default_na=False)
    pd.testing.assert_frame_equal(table[written.columns], written, check_dtype=False, atol=1e-6)


def test_every_format_has_an_example():
    archives = {path.name.removesuffix(".tar.xz") for path in FORMATS.glob("*.xz")}
    assert archives == {*EXAMPLES, "2-decided", "1-pixels"}  # The last is for test_upgrade.py.
    assert {str(number) for number in range(1, schema.FORMAT + 1)} <= set(EXAMPLES)


def test_typica_reads_all_of_it(example):
    store = Store.open(str(example / "store"))
    assert assert_whole_with_its_settings(store.url, example).splits == EXAMPLES[example.name][0]
    for name, split in store.latest().splits.items():
        assert_as_written(api.open_table(store.url, name), example, name)
        thumbnails = store.thumbnails(split, np.arange(split.rows))
        assert {Image.open(io.BytesIO(jpeg)).size for jpeg in thumbnails} == {(48, 48)}


def test_records_are_written_with_the_fields_that_it_has(example):
    def load(pattern):
        record = json.loads(max((example / "store").glob(pattern)).read_text())
        return {name: value for name, value in record.items() if name != "checksum"}

    commit = Store.open(str(example / "store")).latest()
    later = {"format": 1, "text": None, "batches": 0, "emptied": {}}
    assert json.loads(json.dumps(commit.to_record())) == later | load("commits/*.json")
    assert tuple(load("packs/*.json")) == schema.PACK_FIELDS
    root = load("zarr.json")["attributes"]["typica"]
    assert (tuple(root), tuple(root["model"])) == (schema.ROOT_FIELDS, schema.MODEL_FIELDS)


@pytest.mark.parametrize("example", ["1", "1-topics"], indirect=True)
def test_zeroshot_settings_that_only_the_model_has_are_found(example):
    commit = Store.open(str(example / "store")).latest()
    assert "zeroshot" not in commit.settings
    record = upgrade.settings_record(commit)
    assert EXAMPLES[example.name][1].items() <= record["zeroshot"].items()
    assert (record["hierarchy"], record["head"]) == (upgrade.SOME_FILE, "auto")


def test_its_models_still_score_an_image_as_they_did(example):
    store, image = example / "store", example / "val-cross.png"
    written = pd.read_csv(example / "val.csv").set_index("label").loc["cross"]
    (score,) = api.score(store, [image]).scores
    assert (score.predicted, score.distance) == ("cross", pytest.approx(written["distance"], 1e-4))
    assert api.zeroshot_predict(store, [image]).predictions[0].predicted_unseen == "star"


def test_plain_xarray_reads_all_of_it(example):
    store = example / "store"
    commit = json.loads(max(store.glob("commits/*.json")).read_text())

    def load(group):
        return xr.open_zarr(store / group, consolidated=False, chunks=None).load()

    for split in commit["splits"]:
        data = load(split["group"])
        columns = {
            name: column.values.tolist() for name, column in data.items() if column.ndim == 1
        }
        assert_as_written(pd.DataFrame(columns), example, split["name"])
        places = zip(columns["pack"], columns["row"], strict=True)
        packed = [load(f"packs/{pack}")["features"][row] for pack, row in places]
        np.testing.assert_array_equal(data["features"], packed)
    assert load(commit["model"])["mean"].sizes == {"class": 3, "feature": data.sizes["feature"]}
    assert load(commit["zeroshot"]).data_vars


def test_it_is_updated_without_losing_work_or_settings(example, services):
    store, (splits, _) = example / "store", EXAMPLES[example.name]
    photos = write_photos(example / "photos", splits["train"] // 3, 1)
    before = {name: api.open_dataset(store, name).load() for name in splits}

    same = api.run(photos, store)
    assert (same.extracted, same.splits) == (0, splits)
    assert_whole_with_its_settings(store, example)
    for name in splits:
        xr.testing.assert_equal(api.open_dataset(store, name).features, before[name].features)

    draw_shape("cross", 77).save(photos / "train/cross/new.png")
    assert api.run(photos, store).extracted == 1
    assert list(map(str, api.changes(store).new.examples)) == ["train/cross/new.png"]

    pruned = api.prune(store, grace_hours=0)
    assert (pruned.commits, pruned.thumbnails) == (same.commit - 1, 0)
    assert pruned.packs == example.name.startswith("1")  # It was replaced by a measured one.
    assert assert_whole_with_its_settings(store, example).images == sum(splits.values()) + 1
    assert api.run(photos, store).extracted == 0


@pytest.mark.slow
@pytest.mark.parametrize("example", ["2-decided"], indirect=True)
def test_stored_decisions_hold_and_can_be_undone(example):
    store = example / "store"
    written = pd.read_csv(example / "decisions.csv", keep_default_na=False, dtype="str")
    assert api.open_decisions(store).to_numpy().tolist() == written.to_numpy().tolist()
    assert written["decision"].tolist() == ["relabel", "drop", "relabel", "keep"]
    assert_as_written(api.open_table(store), example, "train")
    assert api.status(store, verify=True).pending_decisions
    api.decide(store, written.assign(decision="undo"))
    apply_decisions(store)
    labels = api.open_table(store)["label"].value_counts().to_dict()
    assert labels == {"circle": 3, "cross": 3, "square": 3}


@pytest.mark.slow
@pytest.mark.parametrize("example", ["1-topics"], indirect=True)
def test_a_store_of_format_1_takes_decisions(example):
    store = example / "store"
    api.decide(store, api.open_table(store, "more")[["path"]].assign(decision="drop"))
    api.zeroshot_remove(store)
    assert apply_decisions(store).emptied.keys() == {"more"}
    assert api.status(store, verify=True).splits == {"train": 12, "val": 3}
