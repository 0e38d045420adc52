"""The labels of ImageNet's flat validation set, from the devkit or from Kaggle's table."""

import io
import os
import posixpath

import pandas as pd

from ...errors import TypicaError
from ..tables import parse_table
from . import archives
from .entries import Origin, to_frame
from .reading import read_files

KAGGLE_TABLE = "LOC_val_solution.csv"
GROUND_TRUTH = "ILSVRC2012_validation_ground_truth.txt"
VALIDATION_IMAGE = r"(?:^|/)ILSVRC2012_val_\d{8}\.[^/]*$"


def validation_labels(files: pd.DataFrame) -> tuple[str, pd.DataFrame] | None:
    """Find either source of labels among some files. Return its name, and `path` and `label`."""
    names = files["name"]
    if (table := files[_called(names, KAGGLE_TABLE)][:1]).size:
        ((name, data),) = read_files(table).items()
        return name, kaggle_labels(data, name)
    if (truth := names[_called(names, GROUND_TRUTH)]).size:
        name = truth.iloc[0]
        meta = posixpath.join(posixpath.dirname(name), "meta.mat")
        contents = read_files(files[names.isin([name, meta])])
        return name, _devkit_labels(contents[name], contents.get(meta, b""), name)
    packed = names.str.contains("devkit_t12") & names.str.contains(archives.SUFFIX)
    if (devkit := files[packed & (files["member"] != b"")]).size:
        entry = devkit.iloc[0]
        origin = Origin(Origin.unpack(entry["origin"]).url, file=os.fsdecode(entry["member"]))
        return validation_labels(to_frame(archives.index([(origin, int(entry["stamp"]))])[0]))
    return None


def kaggle_labels(data: bytes, where: str) -> pd.DataFrame:
    """Each row lists an image's boxes, every one led by the same WordNet id."""
    table = parse_table(data, where, ["ImageId", "PredictionString"])
    ids = table["PredictionString"].str.replace(r"\s.*", "", regex=True)
    return pd.DataFrame({"path": table["ImageId"], "label": ids, "split": ""})


def _called(names: pd.Series, name: str) -> pd.Series:
    return (names == name) | names.str.endswith(f"/{name}")


def _devkit_labels(truth: bytes, meta: bytes, where: str) -> pd.DataFrame:
    """Line n holds image n's class in the devkit's own numbering, which no model uses."""
    from scipy.io import loadmat

    try:
        synsets = loadmat(io.BytesIO(meta), squeeze_me=True)["synsets"]
        ids = {int(synset["ILSVRC2012_ID"]): str(synset["WNID"]) for synset in synsets}
        labels = [ids[int(number)] for number in truth.split()]
    except Exception as error:  # SciPy has several of its own for a missing or damaged file.
        raise TypicaError(
            f"{where} needs a matching meta.mat beside it to turn its numbers into classes: "
            "give the whole devkit, ILSVRC2012_devkit_t12."
        ) from error
    lines = range(1, len(labels) + 1)
    paths = [f"ILSVRC2012_val_{line:08d}" for line in lines]
    return pd.DataFrame({"path": paths, "label": labels, "split": ""}, index=lines)
