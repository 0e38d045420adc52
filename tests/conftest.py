"""One Prefect server and one Dask cluster for the whole session, and a small collection."""

import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from PIL import Image, ImageDraw

import typica.offline  # noqa: F401
from typica import api
from typica.flows.services import local_services

# No test may reach the developer's own Prefect server, cloud account or metadata service.
for name in [name for name in os.environ if name.startswith(("PREFECT_API", "AWS_"))]:
    del os.environ[name]
os.environ.update(
    PREFECT_PROFILE="ephemeral",
    PREFECT_PROFILES_PATH=os.devnull,
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="dummy",
    AWS_SECRET_ACCESS_KEY="dummy",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SHAPES = ("circle", "cross", "square")


def draw_shape(shape, seed):
    """A picture that even PHOG can classify, and that differs for every seed."""
    rng = np.random.default_rng([seed, SHAPES.index(shape)])
    image = Image.new("RGB", (48, 48), tuple(rng.integers(170, 256, 3).tolist()))
    low, high = rng.integers(5, 12, 2).tolist(), rng.integers(36, 43, 2).tolist()
    pen, colour = ImageDraw.Draw(image), tuple(rng.integers(0, 90, 3).tolist())
    if shape == "cross":
        pen.line([*low, *high], colour, 5)
        pen.line([low[0], high[1], high[0], low[1]], colour, 5)
    else:
        (pen.ellipse if shape == "circle" else pen.rectangle)([*low, *high], colour)
    return image


def write_photos(root, train=12, val=4):
    for split, seeds in {"train": range(train), "val": range(1000, 1000 + val)}.items():
        for shape in SHAPES:
            for seed in seeds:
                (root / split / shape).mkdir(parents=True, exist_ok=True)
                draw_shape(shape, seed).save(root / split / shape / f"{seed}.png")
    return root


@pytest.fixture(scope="session")
def services():
    """Every flow that a test starts through `typica.api` shares these."""
    with local_services(workers=2):
        yield


@pytest.fixture
def photos(tmp_path):
    """`{train,val}/{circle,cross,square}/<seed>.png`, 12 and 4 a class, for a test to change."""
    return write_photos(tmp_path / "photos")


@pytest.fixture(scope="session")
def finished(services, tmp_path_factory):
    """A folder with `photos` and their store `out`, made with GIST. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("finished")
    api.run(write_photos(folder / "photos"), folder / "out", model="gist")
    return folder
