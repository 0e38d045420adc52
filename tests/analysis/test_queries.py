"""`score` and `similar`."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from shapes import draw_shape

from typica import api
from typica.cli import main
from typica.errors import TypicaError
from typica.methods.typicality.signature import normalise_halves
from typica.methods.vectors import unit


def test_score_agrees_with_a_run_over_an_unlabelled_split(finished, tmp_path):
    (new := tmp_path / "new").mkdir()
    for shape in "circle", "cross":
        draw_shape(shape, 77).save(new / f"{shape}.png")
    shutil.copy(finished / "photos/train/square/0.png", new / "copy.png")
    store = shutil.copytree(finished / "out", tmp_path / "out")
    api.run(new, store, split="new")
    table = api.open_table(store, "new")
    result = api.score(finished / "out", [new / path for path in table.path])
    assert [found.predicted for found in result.scores] == table.predicted.tolist()
    for column in "semantic_value", "distance", "typicality", "suspicion", "confidence":
        found = [getattr(one, column) for one in result.scores]
        np.testing.assert_allclose(found, table[column], rtol=1e-4, atol=1e-4)


def test_a_stored_path_gives_the_stored_scores(finished):
    table = api.open_table(finished / "out", "val").set_index("path")
    for found in api.score(finished / "out", ["cross/1001.png", "val/cross/1001.png"]).scores:
        assert (found.label, found.typicality) == ("cross", table.typicality["cross/1001.png"])


def test_a_bad_file_is_listed_and_shifts_no_result(finished, tmp_path):
    (bad := tmp_path / "bad.png").write_text("no image")
    good = str(finished / "photos/val/cross/1000.png")
    result = CliRunner().invoke(main, ["score", str(finished / "out"), str(bad), good, "--json"])
    answer = json.loads(result.stdout)
    assert [(s["path"], s["predicted"]) for s in answer["scores"]] == [(good, "cross")]
    assert [failure["path"] for failure in answer["failures"]] == [str(bad)]
    with pytest.raises(TypicaError, match="cannot be used"):
        api.score(finished / "out", bad)


@pytest.mark.parametrize("query", [api.score, api.similar])
def test_what_is_no_image_is_named(finished, query):
    with pytest.raises(TypicaError, match=r"cross/lost\.png is neither a file nor a path"):
        query(finished / "out", "cross/lost.png")


def test_score_takes_a_folder_and_similar_does_not(finished, tmp_path):
    folder = shutil.copytree(finished / "photos/val", tmp_path / "val")
    (folder / "bad.png").write_text("no image")
    result = api.score(finished / "out", folder)
    assert [failure.path for failure in result.failures] == [f"{folder}/bad.png"]
    table = api.label(finished / "out", split="val").table.set_index("path")
    found = {s.path.removeprefix(f"{folder}/"): (s.status, s.confidence) for s in result.scores}
    assert found == {row.Index: (row.status, row.confidence) for row in table.itertuples()}
    with pytest.raises(TypicaError, match="is a folder"):
        api.similar(finished / "out", folder)


@pytest.mark.parametrize("by", ["features", "signature"])
def test_similar_ranks_by_cosine_and_leaves_out_the_stored_image_itself(finished, by):
    train = api.open_dataset(finished / "out")
    paths, values = train.path.values.tolist(), train[by].values
    vectors = unit(values if by == "features" else normalise_halves(values))
    cosines = dict(zip(paths, vectors @ vectors[paths.index("cross/3.png")], strict=True))
    matches = api.similar(finished / "out", "cross/3.png", count=1000, by=by).matches
    assert {match.path for match in matches} == set(paths) - {"cross/3.png"}
    found = [match.similarity for match in matches]
    assert found == sorted(found, reverse=True)
    np.testing.assert_allclose(found, [cosines[match.path] for match in matches], atol=1e-3)
    (same,) = api.similar(
        finished / "out", finished / "photos/train/cross/3.png", count=1, by=by
    ).matches
    assert same.path == "cross/3.png"


@pytest.mark.parametrize("stored", [False, True])
def test_queries_import_nothing_heavy(finished, stored):
    program = (
        "import sys; from typica import api; "
        "api.score(*sys.argv[1:]); api.similar(*sys.argv[1:]); print(*sys.modules)"
    )
    image = "cross/1000.png" if stored else finished / "photos/val/cross/1000.png"
    command = [sys.executable, "-c", program, finished / "out", image]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"prefect", "dask", "distributed", "torch", "sklearn", "pandas"} & set(modules)
    if stored:  # A new image goes through this store's model, GIST, which needs scipy.
        assert "scipy" not in modules
