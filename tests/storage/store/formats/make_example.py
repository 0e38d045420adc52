"""Write an example store, with what it says as CSV, to `<format>.tar.xz` or a name like it.

The examples stand for stores that users already have, so an archive is never made again once its
format has been released. `python make_example.py plain 2` and `decided 2-decided` make those of
format 2. Those of format 1 were made by typica 0.1, which `PYTHONPATH` can name, with `plain 1`,
`topics 1-topics` and `pixels 1-pixels`.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image

from typica import api

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[2] / "support"))

from shapes import draw_shape, write_photos  # noqa: E402


def plain(scratch, store, hierarchy):
    """One run, which also fits the default zero-shot model."""
    photos = write_photos(scratch / "photos", 2, 1)
    api.run(photos, store, model="phog", hierarchy=hierarchy, workers=1)


def topics(scratch, store, hierarchy):
    """A split from a second source with a label table, and a zero-shot model with options."""
    api.run(write_photos(scratch / "photos", 4, 1), store, model="phog:levels=1", workers=1)
    (scratch / "more").mkdir()
    for shape in ("circle", "square"):
        draw_shape(shape, 2000).save(scratch / "more" / f"{shape}.png")
    (scratch / "labels.csv").write_text("path,label\ncircle.png,circle\nsquare.png,square\n")
    api.run(scratch / "more", store, split="more", labels=scratch / "labels.csv", workers=1)
    api.zeroshot_fit(store, hierarchy, method="topics", trees=3, topics=4, iterations=5, seed=7)


def pixels(scratch, store, hierarchy):
    """Deep, transparent and dark images. Their two sources are kept beside the store."""
    folder = write_photos(store.with_name("photos"), 3, 1) / "train" / "circle"
    more = store.with_name("more") / "square"
    more.mkdir(parents=True)
    colour = np.asarray(draw_shape("circle", 50))
    Image.fromarray(colour[..., 0].astype(np.uint16) * 16).save(folder / "12-bit.tif")
    Image.fromarray(colour[..., 1].astype(np.uint16) * 250).save(folder / "16-bit.tif")
    Image.fromarray(colour[..., 2].astype(np.float32) / 255).save(folder / "float.tif")
    (folder / "16-bit.png").write_bytes(imagecodecs.png_encode(colour.astype(np.uint16) * 250))
    alpha = np.where(colour[..., 0] < 128, 255, 0).astype(np.uint8)
    for name, grey in {"white": 255, "black": 0}.items():
        Image.fromarray(np.dstack([np.full_like(colour, grey), alpha])).save(folder / f"{name}.png")
    Image.fromarray(colour // 8).save(folder / "dark.png")
    draw_shape("square", 51).save(more / "fine.png")
    Image.fromarray(np.asarray(draw_shape("square", 52)) // 8).save(more / "dark.png")
    api.run(store.with_name("photos"), store, model="phog:levels=1", workers=1)
    api.run(more.parent, store, split="more", workers=1)


def decided(scratch, store, hierarchy):
    """Decisions that an update has applied, and one that it has not."""
    api.run(write_photos(scratch / "photos", 3, 1), store, model="phog:levels=1", workers=1)
    first, second, third = api.open_table(store)["path"][:3]
    table, header = scratch / "decisions.csv", "split,path,decision,label,class\n"
    rows = f"train,{first},drop,,\ntrain,{second},relabel,cross,\n,,rename,box,square\n"
    table.write_text(header + rows)
    api.decide(store, table)
    api.update(store, workers=1)
    table.write_text(f"{header}train,{third},keep,,\n")
    api.decide(store, table, store.with_name("decisions.csv"))


def main(recipe, name):
    with tempfile.TemporaryDirectory() as folder:
        scratch, example = Path(folder), Path(folder, "example")
        hierarchy = scratch / "hierarchy.csv"
        hierarchy.write_text("class,group\ncircle,solid\nsquare,solid\ncross,lines\nstar,lines\n")
        recipes = {"plain": plain, "topics": topics, "pixels": pixels, "decided": decided}
        recipes[recipe](scratch, example / "store", hierarchy)
        for split in api.status(example / "store").splits:
            api.export(example / "store", example / f"{split}.csv", split=split)
        draw_shape("cross", 1000).save(example / "val-cross.png")
        shutil.make_archive(str(HERE / name), "xztar", example)


if __name__ == "__main__":
    main(*sys.argv[1:])
