"""Write an example store, with what it says as CSV, to `<format>.tar.xz` or a name like it.

The examples stand for stores that users already have, so an archive is never made again. For a
new format, run `python make_example.py plain 2`. The present ones were made by typica 0.1, which
`PYTHONPATH` can name, with `plain 1` and `topics 1-topics`.
"""

import shutil
import sys
import tempfile
from pathlib import Path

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


def main(recipe, name):
    with tempfile.TemporaryDirectory() as folder:
        scratch, example = Path(folder), Path(folder, "example")
        hierarchy = scratch / "hierarchy.csv"
        hierarchy.write_text("class,group\ncircle,solid\nsquare,solid\ncross,lines\nstar,lines\n")
        {"plain": plain, "topics": topics}[recipe](scratch, example / "store", hierarchy)
        for split in api.status(example / "store").splits:
            api.export(example / "store", example / f"{split}.csv", split=split)
        draw_shape("cross", 1000).save(example / "val-cross.png")
        shutil.make_archive(str(HERE / name), "xztar", example)


if __name__ == "__main__":
    main(*sys.argv[1:])
