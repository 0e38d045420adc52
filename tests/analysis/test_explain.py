import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from typica import api
from typica.cli import main
from typica.errors import TypicaError


def test_a_file_is_explained_as_the_run_described_it(finished, tmp_path):
    image, picture = finished / "photos/val/cross/1000.png", tmp_path / "why.png"
    found = api.explain(finished / "out", image, picture=picture)
    row = api.open_table(finished / "out", "val").set_index("path").loc["cross/1000.png"]
    assert found.against == "cross"
    assert found.score.distance == pytest.approx(row.distance, rel=1e-4)
    for term in found.terms:
        expected = abs(term.weight * (term.value - term.mean))
        assert term.distance == pytest.approx(expected, rel=1e-4)
        assert term.share == pytest.approx(expected / row.distance, rel=1e-3)
    assert np.all(np.diff([term.distance for term in found.terms]) <= 0)
    crosses = api.open_table(finished / "out").query("label == 'cross'")
    assert found.most_typical == crosses.nlargest(6, "typicality").path.tolist()
    assert Image.open(picture).width > 800


def test_a_stored_image_is_not_its_own_neighbour(finished):
    arguments = ["explain", str(finished / "out"), "circle/3.png", "--json"]
    found = json.loads(CliRunner().invoke(main, arguments).stdout)
    assert found["score"]["label"] == "circle"
    assert len({match["path"] for match in found["nearest"]} - {"circle/3.png"}) == 6


def test_the_picture_never_replaces_an_image(finished, photos):
    image = photos / "val/cross/1000.png"
    for picture in (image, finished / "photos/train/cross/1.png"):
        with pytest.raises(TypicaError, match="part of the input"):
            api.explain(finished / "out", image, picture=picture)


def test_odd_stores_are_explained_and_reported(services, tmp_path):
    """Features without pictures, mathtext in a class's name, a class of one, and no labels."""
    features = np.random.default_rng(0).normal(size=(9, 16)).astype("f4")
    for name, labels in {"named": {"labels": [r"$\nosuch$"] + ["b"] * 8}, "bare": {}}.items():
        np.savez(source := tmp_path / f"{name}.npz", features=features, **labels)
        api.run(source, store := tmp_path / name)
        found = api.explain(store, "0", picture=tmp_path / "why.png")
        assert found.against == labels.get("labels", [""])[0]
        assert api.report(store, tmp_path / "report.html").images == 9
        assert api.export(store, tmp_path / "all.npz").rows == 9
