"""Write `<version>.tar.xz`: a tiny store of the current format, with what it says as CSV.

Run `python tests/formats/make_example.py` once for each new version, and keep the older ones.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from typica import api
from typica.storage.store.root import FORMAT

HERE = Path(__file__).resolve().parent


def main():
    sys.path.insert(0, str(HERE.parent))
    from shapes import draw_shape, write_photos

    with tempfile.TemporaryDirectory() as scratch:
        photos, example = write_photos(Path(scratch, "photos"), 2, 1), Path(scratch, "example")
        hierarchy = Path(scratch, "hierarchy.csv")
        hierarchy.write_text("class,group\ncircle,solid\nsquare,solid\ncross,lines\nstar,lines\n")
        api.run(photos, example / "store", model="phog", hierarchy=hierarchy, workers=1)
        for split in ("train", "val"):
            api.export(example / "store", example / f"{split}.csv", split=split)
        draw_shape("cross", 1000).save(example / "val-cross.png")
        shutil.make_archive(str(HERE / str(FORMAT)), "xztar", example)


if __name__ == "__main__":
    main()
