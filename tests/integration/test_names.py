"""Classes by name, with the real text model on a few drawn shapes."""

import json
import shutil
import subprocess
import sys

import pytest
from shapes import write_photos

from typica import api
from typica.analysis.unseen import Recognised
from typica.errors import TypicaError
from typica.storage.decisions.collection import DecidedCollection
from typica.storage.decisions.record import ClassDecision
from typica.storage.store.root import Store


def latest(store):
    return Store.open(str(store)).latest()


@pytest.fixture(scope="module")
def folder(services, tmp_path_factory):
    """A store in which `cross` is unseen, although train has it."""
    folder = tmp_path_factory.mktemp("names")
    api.run(write_photos(folder / "photos", 8, 6), folder / "out", model="gist")
    (folder / "unseen.txt").write_text("cross: a plus sign\r\nzebra\r\n", "utf-16")
    fitted = api.zeroshot_fit(folder / "out", unseen_list=folder / "unseen.txt")
    assert (fitted.method, fitted.unseen) == ("names", ["cross", "zebra"])
    assert {cost.name for cost in fitted.costs} == {"circle", "square"}
    return folder


def test_a_split_is_predicted_by_name_with_no_text_model(folder):
    script = """
import sys
from typica.cli import main
main(sys.argv[1:], standalone_mode=False)
assert not {"prefect", "openvino", "tokenizers", "torch"} & set(sys.modules)
"""
    command = [
        sys.executable,
        "-c",
        script,
        "zeroshot",
        "predict",
        folder / "out",
        "--split",
        "val",
    ]
    found = json.loads(subprocess.check_output([*command, "--json"]))
    right = [row["path"].startswith(row["predicted"]) for row in found["predictions"]]
    assert sum(right) >= 16
    assert (found["transductive"], found["unseen"]["zebra"]) == (True, 0)
    cross, zebra = Recognised.of(latest(folder / "out")).classes
    assert (cross.description, cross.labelled, zebra.accuracy) == ("a plus sign", 14, None)


def test_classes_can_be_held_out_without_a_hierarchy(folder):
    evaluation = api.zeroshot_evaluate(folder / "out", seeds=1)
    assert evaluation.transductive
    assert len(evaluation.results[0].trials[0].unseen_classes) == 1


def test_later_runs_refit_and_follow_a_renamed_class(folder, tmp_path):
    store = shutil.copytree(folder / "out", tmp_path / "out")
    DecidedCollection(latest(store)).decide(classes=[ClassDecision("cross", "relabel", "plus")])
    api.run(folder / "photos", store, clear="hierarchy")
    plus, _ = Recognised.of(latest(store)).classes
    assert (plus.name, plus.description) == ("plus", "a plus sign")
    assert api.status(store).settings["zeroshot"]["unseen"] == ["cross", "zebra"]
    with pytest.raises(TypicaError, match="needs a table of classes and groups"):
        api.zeroshot_fit(store, method="topics")


def test_a_collection_without_labels_is_sorted_by_names_alone(folder, tmp_path):
    (tmp_path / "flat").mkdir()
    for file in (folder / "photos/val").rglob("*.png"):
        shutil.copy(file, tmp_path / "flat" / f"{file.parent.name}-{file.name}")
    api.run(tmp_path / "flat", store := tmp_path / "out", model="gist")
    with pytest.raises(TypicaError, match="two classes to choose from"):
        api.zeroshot_fit(store, unseen="circle")
    fitted = api.zeroshot_fit(store, unseen=["circle", "cross: a plus sign", "square"])
    assert (fitted.seen, sum(fitted.found["train"].values())) == ([], 18)
    found = api.zeroshot_predict(store, split="train").predictions
    assert sum(each.path.startswith(each.predicted) for each in found) >= 15
