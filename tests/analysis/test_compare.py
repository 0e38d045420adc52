import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from small_stores import commit_rows, plain_jpeg, rows_of

from typica import api
from typica.cli import main
from typica.errors import TypicaError
from typica.vision.descriptors.classical import describe

ROWS = [row for name in ("ant", "bee", "cat", "dog") for row in rows_of(name, 8)]


@pytest.mark.parametrize("level", [0, 255, None])
def test_descriptors_have_the_papers_sizes_and_are_finite(level):
    noise = np.random.default_rng(0).integers(0, 256, (40, 30), np.uint8)
    found = describe(Image.fromarray(noise if level is None else np.full_like(noise, level)))
    assert [len(vector) for vector in found.values()] == [512, 1960, 64, 512, 532]
    assert all(np.isfinite(vector).all() for vector in found.values())


@pytest.mark.slow
def test_only_descriptors_that_see_the_difference_find_the_classes(tmp_path):
    commit_rows(tmp_path / "store", {"train": ROWS}, thumbnail=plain_jpeg)
    found = api.compare(tmp_path / "store", classes=3, per_class=5, picture=tmp_path / "a.png")
    assert (found.images, found.classes) == (15, 3)
    assert {result.classes for result in found.results} == {2, 3}
    scores = {result.descriptor: result.agreement.v_measure for result in found.results}
    # The thumbnails are flat colours: they have no gradients.
    assert scores["HOG"] == 0
    for name in ("Features", "Signature, unit halves", "Predicted label alone", "Color64"):
        assert scores[name] == pytest.approx(1)
    assert Image.open(tmp_path / "a.png").width > 800


def test_a_store_of_features_is_compared_without_the_image_descriptors(tmp_path):
    commit_rows(tmp_path, {"train": ROWS})
    found = json.loads(CliRunner().invoke(main, ["compare", str(tmp_path), "--json"]).stdout)
    assert found["classes"] == 4
    assert "GIST" not in {result["descriptor"] for result in found["results"]}


def test_one_class_cannot_be_compared(tmp_path):
    commit_rows(tmp_path, {"train": ROWS[:8]})
    with pytest.raises(TypicaError, match="fewer than two classes"):
        api.compare(tmp_path)
