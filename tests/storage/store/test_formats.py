"""A store of every format that typica has written still opens whole, with it and without."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image

from typica import api
from typica.storage.store.root import FORMAT, Store


@pytest.fixture(params=range(1, FORMAT + 1))
def example(request, tmp_path):
    archive = Path(__file__).with_name("formats") / f"{request.param}.tar.xz"
    shutil.unpack_archive(archive, tmp_path, filter="data")
    return tmp_path


def assert_as_written(table, example, split):
    written = pd.read_csv(example / f"{split}.csv")
    pd.testing.assert_frame_equal(table[written.columns], written, check_dtype=False, atol=1e-6)


def test_typica_reads_all_of_it(example):
    store = Store.open(str(example / "store"))
    status = api.status(store.url, verify=True)
    assert (status.whole, status.zeroshot, status.splits) == (True, True, {"train": 6, "val": 3})
    for name, split in store.latest().splits.items():
        assert_as_written(api.open_table(store.url, name), example, name)
        thumbnails = store.thumbnails(split, np.arange(split.rows))
        assert {Image.open(io.BytesIO(jpeg)).size for jpeg in thumbnails} == {(48, 48)}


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
