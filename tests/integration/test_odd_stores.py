"""Every read command on small, odd stores that real runs made."""

import json
import re
from contextlib import nullcontext
from dataclasses import astuple, dataclass

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from PIL import Image

from typica import api
from typica.errors import TypicaError
from typica.storage.store.root import Store

pytestmark = pytest.mark.usefixtures("services")


@dataclass(frozen=True)
class Collection:
    """A letter of `train` or `val` is an image's label, and a space is none. Width 0 is pixels."""

    train: str
    val: str = ""
    width: int = 8
    content: str = "random"

    @property
    def classes(self):
        return sorted(set(self.train) - {" "})

    def write(self, folder):
        rng = np.random.default_rng(0)
        folder.mkdir()
        for split, labels in {"train": self.train, "val": self.val}.items():
            values = rng.random((len(labels), self.width or 16 * 16))
            values = {
                "random": values,
                "identical": 0 * values + np.linspace(0.1, 0.9, values.shape[1]),
                "zero": 0 * values,
                "extreme": np.sign(values - 0.5) * 10 ** (80 * rng.random(values.shape) - 42),
            }[self.content]
            arrays = {"features": values}
            if not self.width:
                arrays = {"images": (255 * values.clip(0, 1)).astype("u1").reshape(-1, 16, 16)}
            if labels:
                np.savez(folder / f"{split}.npz", labels=[a.strip() for a in labels], **arrays)
        return folder


COLLECTIONS = st.builds(
    Collection,
    train=st.text("abc ", min_size=1, max_size=7),
    val=st.text("az ", max_size=2),
    width=st.sampled_from([0, 1, 2, 40]),
    content=st.sampled_from(["random", "identical", "zero", "extreme"]),
)


def assert_finite(value):
    if hasattr(value, "__dataclass_fields__"):
        value = astuple(value)
    if isinstance(value, pd.DataFrame | xr.Dataset | dict):
        value = [np.asarray(value[name]) for name in value]
    if isinstance(value, list | tuple):
        for part in value:
            assert_finite(part)
    elif np.asarray(value).dtype.kind == "f":
        assert np.isfinite(value).all()


def refused_unless(possible):
    return nullcontext() if possible else pytest.raises(TypicaError)


def read_everything(store, folder, collection):
    assert api.status(store, verify=True).whole
    assert api.changes(store).lines()
    assert_finite(api.duplicates(store, folder / "pairs.csv"))
    assert_finite(pd.read_csv(folder / "pairs.csv", keep_default_na=False))

    assert api.report(store, folder / "report.html").classes == len(collection.classes)
    page = (folder / "report.html").read_text()
    data = re.search(r'id="snapshot"[^>]*>(.*?)</script>', page, re.DOTALL)[1]
    assert json.loads(data, parse_constant=pytest.fail)

    split = "val" if collection.val else "train"
    for suffix in "csv", "parquet", "npz", "zarr":
        exported = api.export(store, folder / f"export.{suffix}", split=split)
        assert exported.rows == len(collection.val or collection.train)
    with np.load(folder / "export.npz") as arrays:
        assert_finite(dict(arrays))
    assert_finite([api.open_table(store), api.open_dataset(store)])

    images = ["0", f"{split}/0"]
    if not collection.width:
        images.append(np.arange(256, dtype=np.uint8).reshape(16, 16))
    assert_finite(api.score(store, images).scores)
    for by in "features", "signature":
        matches = api.similar(store, "0", by=by).matches
        assert len(matches) == len(collection.train) - 1
        assert_finite(matches)
    assert_finite(api.explain(store, images[-1], picture=folder / "why.png"))
    with Image.open(folder / "why.png") as picture:
        assert picture.width > 500
    with refused_unless(len(collection.classes) > 1):
        assert_finite(api.compare(store))
    return images


@settings(max_examples=3, phases=[Phase.explicit, Phase.generate])
@given(COLLECTIONS)
@example(Collection("a", "z", width=1))
@example(Collection("   ", width=0, content="identical"))
@example(Collection("aabbc", "zz", width=0))
@example(Collection("aabb", " ", content="zero"))
@example(Collection("aabbb ", "a", content="extreme"))
def test_every_read_command_answers_or_refuses_clearly(tmp_path_factory, collection):
    folder = tmp_path_factory.mktemp("odd")
    store, classes = folder / "out", collection.classes
    api.run(collection.write(folder / "source"), store, model=None if collection.width else "phog")
    images = read_everything(store, folder, collection)

    groups = pd.DataFrame({"class": [*classes, "unseen"], "group": "all"})
    groups.to_csv(folder / "groups.csv", index=False)
    with refused_unless(len(classes) > 1):
        api.zeroshot_fit(store, folder / "groups.csv")
    with refused_unless(len(classes) > 1):
        assert_finite(api.zeroshot_predict(store, images).predictions)


@pytest.mark.parametrize("kept", [lambda rows: rows % 2 == 1, lambda rows: rows == 1])
def test_readers_cope_with_erased_thumbnails(finished, tmp_path, monkeypatch, kept):
    read, store = Store.thumbnails, finished / "out"

    def erased(self, split, rows):
        jpegs = zip(read(self, split, rows), kept(np.asarray(rows)), strict=True)
        return [jpeg if keep else b"" for jpeg, keep in jpegs]

    monkeypatch.setattr(Store, "thumbnails", erased)
    left = kept(np.arange(36)).sum()
    api.report(store, tmp_path / "report.html")
    assert "data:image/jpeg" in (tmp_path / "report.html").read_text()
    for path in api.open_table(store)["path"][:2]:
        assert api.explain(store, path, picture=tmp_path / "why.png").nearest
    found = api.compare(store)
    hand_made = "GIST" in {result.descriptor for result in found.results}
    assert (found.images, hand_made) == ((left, True) if left > 1 else (36, False))
