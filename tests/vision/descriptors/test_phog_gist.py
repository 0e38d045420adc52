"""PHOG and GIST."""

import runpy

import numpy as np
import pytest
from checkout import ROOT
from PIL import Image
from skimage import data

from typica.vision.descriptors.gist import GIST_WIDTH, gist
from typica.vision.descriptors.phog import phog

reference_phog = runpy.run_path(str(ROOT / "benchmarks" / "phog.py"))["reference_phog"]


def stripes(period=16):
    return Image.fromarray(np.tile(np.arange(64) % period < period // 2, (64, 1)) * np.uint8(255))


@pytest.mark.parametrize("options", [{}, {"levels": 0, "bins": 8}, {"levels": 2, "angle": 360}])
@pytest.mark.parametrize("size", [(32, 32), (150, 97)])
def test_phog_equals_one_made_with_scikit_image(options, size):
    image = Image.fromarray(data.astronaut()).resize(size)
    found = phog(image, **options)
    assert np.abs(found - reference_phog(image, **options)).sum() < 0.01
    assert found.dtype == np.float32
    assert found.sum() == pytest.approx(1)


@pytest.mark.parametrize("size", [(1, 1), (2, 3), (40, 40), (3000, 1)])
def test_blank_and_tiny_images_have_finite_features_of_the_usual_length(size):
    image = Image.new("RGB", size, "white")
    assert np.array_equal(phog(image), np.zeros(85 * 20))
    assert gist(image).shape == (542,)
    assert np.isfinite(gist(image)).all()


def test_gist_tells_orientation_and_scale_and_the_histogram_tells_colour():
    def strongest(image):
        return divmod(gist(image)[:GIST_WIDTH].reshape(32, 16).mean(axis=1).argmax(), 8)

    (coarse, upright), (fine, _) = strongest(stripes(16)), strongest(stripes(4))
    assert fine < coarse
    assert strongest(stripes(16).rotate(90)) == (coarse, (upright + 4) % 8)
    red, blue = (gist(Image.new("RGB", (9, 9), name))[GIST_WIDTH:] for name in ("red", "blue"))
    assert np.abs(red - blue).sum() == pytest.approx(2)
