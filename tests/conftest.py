"""One Prefect server and one Dask cluster for the whole session, and a small collection."""

import gc
import os

import pytest
from hypothesis import HealthCheck, settings
from shapes import write_photos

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

# With torch and Prefect loaded, each full collection has millions of objects to walk.
gc.set_threshold(100_000)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if "services" in item.fixturenames or item.path.parent.name == "integration":
            item.add_marker(pytest.mark.slow)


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
