"""Every kind of problem, planted in one collection and found by the real flow."""

import colorsys

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageFilter
from scipy import ndimage

from typica import api

pytestmark = pytest.mark.usefixtures("services")

SIDE = 128
FABRICS = {name: (n / 8, 22.5 * (3 * n % 8)) for n, name in enumerate("abcdefgh")}


def fabric(hue, angle, seed):
    """Streaks of one colour and direction, which GIST tells apart, and no two of which match."""
    rng = np.random.default_rng(seed)
    streaks = ndimage.gaussian_filter(rng.normal(size=(2 * SIDE, 2 * SIDE)), (5, 0.8))
    middle = slice(SIDE // 2, 3 * SIDE // 2)
    streaks = ndimage.rotate(streaks, angle, reshape=False, order=1)[middle, middle]
    shade = 0.62 + 0.16 * streaks / streaks.std() + 0.04 * rng.normal(size=streaks.shape)
    colour = 255 * np.array(colorsys.hsv_to_rgb(hue + 0.01, 0.55, 1))
    return Image.fromarray((shade.clip(0, 1)[..., None] * colour).astype(np.uint8))


def stray(seed):
    """Blots of a size, shape and palette of their own."""
    rng = np.random.default_rng(seed)
    cells = rng.integers(3, size=rng.integers(3, 40, 2))
    blots = Image.fromarray(rng.permuted([[230, 150, 40]] * 3, axis=1).astype(np.uint8)[cells])
    return blots.resize((SIDE, SIDE), Image.Resampling.NEAREST)


def plant(root):
    seeds = iter(range(10_000))

    def new(name):
        return fabric(*FABRICS[name], next(seeds))

    images = {f"train/{name}/{n}.png": new(name) for name in "abcdef" for n in range(20)}
    images |= {f"train/a/guest-{n}.png": new("g") for n in range(9)}
    images |= {f"train/twin/{n}.png": new("b") for n in range(20)}
    images |= {f"train/junk/{n}.png": stray(n) for n in range(12)}
    images |= {
        "train/c/wrong_label.png": new("d"),
        "train/d/off_topic.png": new("h"),
        "train/e/blank.png": Image.new("RGB", (SIDE, SIDE), "grey"),
        "train/e/dark.png": new("e").point(lambda value: value // 8),
        "train/e/overexposed.png": new("e").point(lambda value: 4 * value),
        "train/f/blurred.png": new("f").filter(ImageFilter.GaussianBlur(3)),
        "train/f/tiny.png": new("f").resize((16, 16)),
        "train/c/smaller.jpg": images["train/c/0.png"].resize((96, 96)),
        "val/d/leak.jpg": images["train/d/0.png"],
        "val/d/fresh.png": new("d"),
    }
    for path, image in images.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        image.save(root / path)
    return root


def test_one_run_finds_every_kind_and_an_updated_store_equals_a_fresh_one(tmp_path):
    photos, store = plant(tmp_path / "photos"), tmp_path / "out"
    summary = api.run(photos, store, model="gist")
    table = api.findings(store)
    found = {kind: set(rows.split + "/" + rows.path) for kind, rows in table.groupby("kind")}
    single = {"wrong_label": "c", "off_topic": "d", "blurred": "f", "tiny": "f"}
    single |= dict.fromkeys(["blank", "dark", "overexposed"], "e")
    assert found == {
        **{kind: {f"train/{label}/{kind}.png"} for kind, label in single.items()},
        "duplicate": {"train/c/0.png", "train/c/smaller.jpg", "train/d/0.png", "val/d/leak.jpg"},
        "leak": {"val/d/leak.jpg"},
        "mixed_class": {f"train/a/guest-{n}.png" for n in range(9)},
        "incoherent_class": {"train/"},
        "overlapping_classes": {"train/"},
    }
    about_classes = table[table.path == ""][["label", "suggested_label"]]
    assert about_classes.to_numpy().tolist() == [["junk", ""], ["b", "twin"]]
    assert set(table[~table.keep].path) == {"c/smaller.jpg", "d/0.png"}
    assert summary.findings == table.kind.value_counts().to_dict()
    assert "mixed_class 9" in summary.lines()[-1]
    assert summary.lines()[-1].endswith(f"typica findings {store}")

    for path in [*photos.glob("train/a/guest-*"), photos / "train/e/blank.png"]:
        path.unlink()
    updated = api.run(photos, store)
    assert (updated.extracted, updated.findings["mixed_class"], updated.findings["blank"]) == (
        0,
    ) * 3
    api.run(photos, tmp_path / "fresh", model="gist")
    pd.testing.assert_frame_equal(api.findings(store), api.findings(tmp_path / "fresh"), atol=1e-4)


def test_the_demo_shows_several_kinds(tmp_path):
    done = api.demo(tmp_path)
    table = api.findings(done.run.store)
    names = {"blank": "wiped", "dark": "darkened", "off_topic": "pattern", "duplicate": "copy"}
    for kind, name in (names | {"mixed_class": "sideways"}).items():
        assert table[table.kind == kind].path.str.endswith(name).sum() >= 2, kind
    wrong = table[table.kind == "wrong_label"]
    assert (wrong.path.str[-1] == wrong.suggested_label).sum() >= 9
    assert (table.kind != "mixed_class").sum() < 0.03 * done.run.images
