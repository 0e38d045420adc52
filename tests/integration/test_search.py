"""Search by text, with the real model on a few drawn shapes."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image
from shapes import write_photos
from sklearn.datasets import load_sample_image
from small_stores import commit_rows, rows_of

from typica import api
from typica.analysis.search import suggest_names
from typica.cli import main
from typica.errors import TypicaError
from typica.flows.stages import text as stages
from typica.storage.store.root import Store
from typica.storage.text import read_sample
from typica.vision.text import unavailable


@pytest.fixture(scope="module")
def prepared(services, tmp_path_factory):
    """A store of 24 shapes, of which the model has seen 12."""
    folder = tmp_path_factory.mktemp("search")
    api.run(write_photos(folder / "photos", 6, 2), folder / "out", model="gist")
    api.prepare_search(folder / "out", sample=12)
    return folder


@pytest.fixture
def store(prepared, tmp_path):
    return shutil.copytree(prepared / "out", tmp_path / "out")


@pytest.fixture
def embedded(monkeypatch):
    """The positions of the images that are sent to the model."""
    sent, portions = [], stages._portions

    def spy(*arguments):
        made = portions(*arguments)
        sent.extend(position for portion in made for position in portion.images.index)
        return made

    monkeypatch.setattr(stages, "_portions", spy)
    return sent


def latest(store):
    return Store.open(str(store)).latest()


def found(store, text, count=100):
    return [(match.split, match.path) for match in api.search(store, text, count).matches]


def add_flower(prepared, tmp_path):
    photos = shutil.copytree(prepared / "photos", tmp_path / "photos")
    Image.fromarray(load_sample_image("flower.jpg")).save(photos / "val/circle/new.png")
    return photos


def test_the_command_searches_all_splits_without_the_heavy_libraries(prepared):
    arguments = ["search", str(prepared / "out"), "circle", "--count", "8", "--json"]
    script = (
        f"import sys; from typica.cli import main; main({arguments}, standalone_mode=False);"
        "assert not {'torch', 'prefect', 'distributed'} & set(sys.modules)"
    )
    matches = json.loads(subprocess.check_output([sys.executable, "-P", "-c", script]))["matches"]
    assert {match["path"].split("/")[0] for match in matches} == {"circle"}
    assert sorted(match["split"] for match in matches) == ["train"] * 6 + ["val"] * 2
    scores = [match["score"] for match in matches]
    assert scores == sorted(scores, reverse=True)
    assert 0 < scores[-1] < scores[0] < 1


def test_the_first_search_prepares_from_thumbnails_if_the_source_is_gone(
    services, tmp_path, capsys, embedded
):
    photos, store = write_photos(tmp_path / "photos", 2, 0), tmp_path / "out"
    api.run(photos, store, model="gist")
    assert not latest(store).text
    moved = photos.rename(tmp_path / "moved")
    result = api.search(store, "circle", 1)
    assert "first search" in capsys.readouterr().err
    assert "6 thumbnails" in result.preparation.notes[0]
    assert [match.label for match in result.matches] == ["circle"]
    assert api.search(store, "circle").preparation is None
    assert api.prepare_search(store, source=moved).notes == []
    assert not read_sample(latest(store).text).from_thumbnail.any()
    assert len(embedded) == 12


def test_a_dropped_image_is_never_found_and_decisions_embed_nothing(store, embedded):
    commit, before = latest(store), found(store, "circle")
    at = read_sample(commit.text).positions[:1]
    gone = pd.DataFrame({column: commit.read(column)[at].tolist() for column in ("split", "path")})
    rest = set(before) - set(gone.itertuples(index=False, name=None))
    api.decide(store, gone.assign(decision="drop"))
    assert (set(found(store, "circle")), len(rest)) == (rest, 23)
    scores = [match.score for match in api.search(store, "circle", 100).matches]
    api.update(store)
    assert set(found(store, "circle")) == rest
    # The map is kept, and with it every other image's sketch.
    assert [m.score for m in api.search(store, "circle", 100).matches] == pytest.approx(scores)
    api.decide(store, gone.assign(decision="undo"))
    api.update(store)
    api.prune(store, grace_hours=0)
    assert (found(store, "circle"), embedded) == (before, [])


def test_a_run_embeds_the_new_thing_and_names_it(prepared, store, tmp_path, embedded):
    api.run(add_flower(prepared, tmp_path), store)
    commit = latest(store)
    (new,) = np.flatnonzero(commit.read("path") == "circle/new.png")
    assert new in embedded and len(embedded) <= 3
    assert found(store, "an orange flower", 1) == [("val", "circle/new.png")]
    flower, nothing = suggest_names(commit, [np.array([new]), np.array([commit.images])])
    assert ("dahlia" in flower, nothing) == (True, [])


def test_a_run_goes_on_if_the_model_cannot_be_loaded(prepared, store, tmp_path, monkeypatch):
    def offline(*_):
        raise unavailable(OSError("no connection"))

    monkeypatch.setattr(stages, "_portions", offline)
    notes = api.run(add_flower(prepared, tmp_path), store).notes
    assert any(note.startswith("Search may miss new kinds of images.") for note in notes)
    assert len(found(store, "circle")) == 25


def test_damage_is_named_and_a_verified_run_mends_it(prepared, store):
    os.truncate(f"{latest(store).text.url}/sketch_code/c.0.0", 10)
    with pytest.raises(TypicaError, match="sketch_code"):
        api.search(store, "circle")
    api.run(prepared / "photos", store, verify=True)
    assert found(store, "circle") == found(prepared / "out", "circle")


def test_a_store_that_is_no_longer_prepared_suggests_no_names(store):
    assert CliRunner().invoke(main, ["search", str(store), "--remove"]).exit_code == 0
    assert suggest_names(latest(store), [np.arange(3)]) == [[]]


def test_a_store_of_features_is_refused(tmp_path):
    commit_rows(tmp_path, {"train": rows_of("cat", 5) + rows_of("dog", 5)})
    with pytest.raises(TypicaError, match="has only features"):
        api.search(tmp_path, "cat")


@pytest.mark.parametrize(
    ("text", "count", "message"),
    [(" _ ", 1, "empty"), ("a" * 10**5, 1, "few words"), ("\udcff", 1, "UTF-8"), ("a", 0, "count")],
    ids=["empty", "long", "not Unicode", "count"],
)
def test_a_bad_query_is_refused_before_any_work(text, count, message):
    with pytest.raises(TypicaError, match=message):
        api.search("nowhere", text, count)
