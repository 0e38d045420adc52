"""The zero-shot commands, through their flows and a store."""

import csv
import hashlib
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from checkout import ROOT
from click.testing import CliRunner
from families import CLASSES, SEEN, UNSEEN, families
from PIL import Image
from prefect.client.orchestration import get_client

from typica import api
from typica.analysis.recognition import OUTDATED
from typica.analysis.unseen import Recognised
from typica.cli import main
from typica.errors import TypicaError
from typica.flows.evaluation import evaluate
from typica.flows.runtime.launch import use_api
from typica.flows.services import running
from typica.flows.stages.prepare import as_decided
from typica.methods.zeroshot import model as zeroshot
from typica.storage.decisions.record import Batch, ClassDecision, Record
from typica.storage.store.commits import Commit, Split
from typica.storage.store.root import Store
from typica.storage.store.schema import COLUMNS
from typica.storage.store.settings import Settings
from typica.storage.store.zeroshot.model import read_zeroshot_model
from typica.storage.store.zeroshot.selection import select
from typica.vision.models.identity import PRECOMPUTED, Identity

SMALL = {"topics": {"trees": 10, "iterations": 3}, "paper": {"iterations": 4}, "prototypes": {}}
TRAIN, TEST = families(SEEN, 20, seed=1), families(CLASSES, 10, seed=2)


def make_store(url, library=PRECOMPUTED, **splits):
    """A store that was never scored, in chunks so small that every stage has several tasks."""
    store = Store.claim(str(url), Identity(library, library, 48), {})
    run, classes, made = store.new_run(), sorted(set(splits["train"][1].tolist())), {}
    for name, (features, labels) in splits.items():
        order = np.argsort(labels, kind="stable")
        digests = np.array([list(hashlib.md5(row.tobytes()).digest()) for row in features], "u1")
        paths = np.array([f"={number}.png" for number in range(len(labels))])
        columns = {"features": features, "label": labels, "digest": digests, "path": paths}
        for blank in (entry for entry in COLUMNS.values() if entry.name not in columns):
            columns[blank.name] = np.zeros(blank.shape(len(labels), 48), blank.dtype)
        group = run.child(name).make()
        for column, values in columns.items():
            group.put(column, values[order], COLUMNS[column].dims, 16)
        made[name] = Split(name, group, len(labels), 48, (0,) * (len(classes) + 1), 16)
    store.commit(Commit(store.url, tuple(classes), made, run.child("model").make()), after=None)
    return store


def stored_model(store):
    """All of it, as xarray reads it."""
    return xr.open_zarr(store.latest().zeroshot.url, consolidated=False).load()


def typica(*arguments, status=0):
    result = CliRunner().invoke(main, ["zeroshot", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(scope="module")
def hierarchy(services, tmp_path_factory):
    path = tmp_path_factory.mktemp("hierarchy") / "hierarchy.csv"
    path.write_text("\n".join(["class,group", *(f"{name},{name[0]}" for name in CLASSES)]))
    return path


@pytest.fixture(scope="module")
def store(hierarchy, tmp_path_factory):
    made = make_store(tmp_path_factory.mktemp("zeroshot"), train=TRAIN, test=TEST)
    fitted = json.loads(typica("fit", made.url, "--hierarchy", hierarchy, "--json").stdout)
    assert (fitted["method"], fitted["seen"], fitted["unseen"]) == ("prototypes", SEEN, UNSEEN)
    return made


@pytest.mark.parametrize("method", SMALL)
def test_test_labels_and_held_out_images_change_no_model(hierarchy, tmp_path, method):
    def fit(name, held_out, test):
        train = tuple(map(np.concatenate, zip(TRAIN, held_out, strict=True)))
        made = make_store(tmp_path / name, train=train, test=test)
        api.zeroshot_fit(made.url, hierarchy, method=method, unseen=UNSEEN, **SMALL[method])
        return made

    first = fit("first", families(UNSEEN, 20, seed=3), TEST)
    second = fit("second", families(UNSEEN, 7, seed=4), (TEST[0], TEST[1][::-1]))
    assert stored_model(first).identical(stored_model(second))

    assert first.latest().zeroshot.has("histograms/1") == (method != "prototypes")
    model, _ = read_zeroshot_model(first.latest().zeroshot)
    images, _ = select(first.latest().splits["train"], model.taxonomy)
    seen = images[images.labels < model.taxonomy.seen]
    sample = seen[seen.sample()]
    serial = zeroshot.fit(sample.features(), sample.labels, model.taxonomy, model.settings)[0]
    np.testing.assert_allclose(*(m.probabilities(TEST[0]) for m in (model, serial)), atol=0.01)


def test_unlabelled_learns_from_a_splits_images_but_never_its_labels(store, hierarchy, tmp_path):
    models = []
    for name, labels in {"true": TEST[1], "wrong": TEST[1][::-1]}.items():
        made = make_store(tmp_path / name, train=TRAIN, test=(TEST[0], labels))
        api.zeroshot_fit(made.url, hierarchy, unlabelled="test")
        models.append(stored_model(made))
    assert models[0].identical(models[1])
    refined, plain = (api.zeroshot_evaluate(url) for url in (tmp_path / "true", store.url))
    assert "transductive" in refined.title
    assert refined.results[0].mean.h > plain.results[0].mean.h


def test_predictions_for_a_split_agree_with_the_evaluation(store, tmp_path):
    typica("predict", store.url, "--split", "test", "-o", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0])[:4] == ["path", "predicted", "predicted_unseen", "confidence"]
    assert rows[0]["path"] == "'=0.png"
    found = json.loads(typica("evaluate", store.url, "-o", tmp_path, "--json").stdout)["results"][0]
    unseen = np.isin(TEST[1], UNSEEN)
    right, among_unseen = (
        np.array([row[column] for row in rows]) == TEST[1]
        for column in ("predicted", "predicted_unseen")
    )
    assert found["whole_split"]["seen"] == pytest.approx(right[~unseen].mean())
    assert found["whole_split"]["unseen"] == pytest.approx(right[unseen].mean())
    assert found["whole_split"]["unseen_top1"] == pytest.approx(among_unseen[unseen].mean())
    assert found["mean"]["h"] > 0.8
    assert found["chance"]["unseen_top1"] == 0.25
    for name in ("confusion", "topics"):
        with Image.open(tmp_path / f"{name}.png") as picture:
            assert picture.width > 500


def test_sweeps_hold_classes_out_and_leave_the_store_as_it_was(store):
    before = store.latest()
    swept = api.zeroshot_evaluate(store.url, split="train", held_out=[0, 1, 2], seeds=1)
    none, one, two = (result.trials[0] for result in swept.results)
    assert [len(trial.unseen_classes) for trial in (none, one, two)] == [0, 4, 8]
    assert none.images == len(TRAIN[1]) / 5
    assert one.figures.unseen_top1 > 0.9
    assert len(two.ties) == 4
    assert two.figures.unseen_top1 <= 0.5
    (result,) = api.zeroshot_evaluate(store.url, seeds=2).results
    assert result.trials[0].unseen_classes != result.trials[1].unseen_classes
    assert store.latest() == before


def test_a_watched_evaluation_publishes_its_figures(store):
    with use_api(running.get().server), get_client(sync_client=True) as client:
        h = evaluate(store.url).results[0].mean.h
        (artifact,) = (a for a in client.read_artifacts() if a.key == "zero-shot-metrics")
    assert f"| {100 * h:.1f} |" in artifact.data


def test_the_pages_get_each_unseen_class_with_its_accuracy_and_its_images(store):
    commit, predictions = store.latest(), api.zeroshot_predict(store.url, split="test").predictions
    found, start = Recognised.of(commit), commit.starts["test"]
    predicted = np.array([each.predicted for each in predictions])
    assert "12 seen classes and 4 unseen" in found.summary
    assert [row[0] for row in found.table] == ["Split", "test, 160 images"]
    assert found.captions(np.arange(commit.images + 1))[0] == [*[""] * start, *predicted, ""]
    assert [each.name for each in found.classes] == UNSEEN
    for each in found.classes:
        given, own = predicted == each.name, each.name == TEST[1]
        assert sorted(found.images(each.name) - start) == np.flatnonzero(given).tolist()
        assert sorted(found.missed(each.name) - start) == np.flatnonzero(own & ~given).tolist()
        assert (each.predicted, each.accuracy) == (given.sum(), given[own].mean())


@pytest.mark.parametrize("example", ["1", "1-topics"])
def test_a_model_of_the_first_release_predicts_a_split_and_asks_for_a_refit(example, tmp_path):
    archive = ROOT / f"tests/storage/store/formats/{example}.tar.xz"
    shutil.unpack_archive(archive, tmp_path, filter="data")
    (url,) = tmp_path.rglob("store")
    found = api.zeroshot_predict(url, split="val")
    assert (found.rows, found.transductive, OUTDATED in found.notes) == (3, False, True)
    shown = Recognised.of(Store.open(str(url)).latest())
    assert (shown.classes[0].name, len(shown.images("star")), shown.table) == ("star", 0, [])


def test_evaluate_leads_with_h_and_marks_what_is_transductive(store):
    title, header, alone, whole, *_ = api.zeroshot_evaluate(store.url).lines()
    assert header.split()[:3] == ["Seen", "Unseen", "H"]
    assert ["transductive" in line for line in (title, alone, whole)] == [False, False, True]


def test_a_hierarchy_follows_classes_that_are_renamed_merged_or_dropped(store, tmp_path):
    changes = [("a0", "relabel", "new"), ("b0", "relabel", "b1", "", True), ("c0", "drop")]
    Record(str(tmp_path)).append(Batch([ClassDecision(*change) for change in changes]))
    classes = sorted({*SEEN, "new"} - {"a0", "b0", "c0"})
    settings = as_decided(Settings.of(store.latest()).zeroshot, str(tmp_path), classes)
    taxonomy, notes = settings.check(classes, [])
    assert (list(taxonomy.unseen), notes) == (UNSEEN, [])
    assert [taxonomy.classes[index] for index in taxonomy.relatives[0]] == ["a1", "a2", "new"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predict"], "either some images or a --split"),
        (["predict", "--split", "val"], "no split called 'val'"),
        (["predict", "--split", "test", "-o", "out.txt"], "name a .csv file"),
        (["evaluate", "--seeds", "0"], "from 1 to 1,000 trials"),
        (["fit", "--hierarchy", "missing.csv"], "does not exist"),
        (["fit", "--unseen", "a33"], "did you mean 'a3'"),
        (["fit", "--method", "names"], "has only features"),
    ],
)
def test_bad_input_gets_a_plain_message(store, arguments, message):
    assert message in typica(arguments[0], store.url, *arguments[1:], status=1).stderr


def test_what_cannot_be_predicted_or_held_out_is_refused(hierarchy, tmp_path):
    made = make_store(tmp_path, "lenet", train=TRAIN)
    with pytest.raises(TypicaError, match="has no zero-shot model"):
        api.zeroshot_predict(made.url, split="train")
    with pytest.raises(TypicaError, match="trained on every class"):
        api.zeroshot_evaluate(made.url, hierarchy=hierarchy)


def test_predict_names_ties_and_bad_files_and_starts_nothing(finished, tmp_path):
    shutil.copytree(finished / "out", tmp_path / "out")
    rows = [f"{name},shape" for name in ("circle", "cross", "square", "star", "oval")]
    (tmp_path / "h.csv").write_text("\n".join(["class,group", *rows]))
    (tmp_path / "unseen.txt").write_text("star\r\n\r\n")
    options = ["--hierarchy", tmp_path / "h.csv", "--unseen-list", tmp_path / "unseen.txt"]
    assert "'oval' = 'star'" in typica("fit", tmp_path / "out", *options).stdout
    script = """
import sys
from typica.cli import main
main(sys.argv[1:], standalone_mode=False)
assert not {"prefect", "distributed", "sklearn", "numba", "matplotlib", "torch"} & set(sys.modules)
"""
    images = [finished / "photos/val/cross/1000.png", tmp_path / "h.csv", "val/cross/1000.png"]
    command = [sys.executable, "-c", script, "zeroshot", "predict", tmp_path / "out", *images]
    found = json.loads(subprocess.check_output([*command, "--json"]))
    new, stored = found["predictions"]
    assert (new["predicted"], new["ties"], new["ties_unseen"]) == ("cross", [], ["oval", "star"])
    assert new["confidence"] == pytest.approx(stored["confidence"], abs=1e-4)
    assert [failure["path"] for failure in found["failures"]] == [str(tmp_path / "h.csv")]


def test_a_run_fits_from_a_hierarchy_and_later_runs_refit_with_the_same_settings(
    services, photos, tmp_path
):
    out, table = tmp_path / "out", tmp_path / "h.csv"
    table.write_text("class,group\ncircle,shape\ncros,shape\nsquare,shape\nstar,shape")
    with pytest.raises(TypicaError, match="'cros' looks like a misspelling"):
        api.run(photos, out, model="phog:levels=1", hierarchy=table)
    table.write_text(table.read_text().replace("cros", "cross"))
    api.run(photos, out, model="phog:levels=1", hierarchy=table)
    assert api.zeroshot_predict(out, split="val").predictions[0].predicted_unseen == "star"

    api.zeroshot_fit(out, method="paper", codebook="jcofi", iterations=2)
    table.unlink()
    shutil.move(photos / "train/square", photos / "train/star")
    api.run(photos, out)
    model, _ = read_zeroshot_model(Store.open(str(out)).latest().zeroshot)
    assert (model.settings.codebook, model.taxonomy.unseen) == ("jcofi", ("square",))
    assert model.topic_model.sample_width == 20
