import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from checkout import LAYERS, ROOT

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, as an index would serve it."""
    folder = tmp_path_factory.mktemp("wheel")
    junk = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "typica-demo", "out", "build")
    shutil.copytree(ROOT, folder / "source", ignore=junk)
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, "source"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_source_file_and_template_and_no_more(wheel):
    files = [*ROOT.glob("*.py"), ROOT / "py.typed"]
    files += [path for layer in LAYERS for path in (ROOT / layer).rglob("*") if path.is_file()]
    expected = {f"typica/{f.relative_to(ROOT)}" for f in files if "__pycache__" not in f.parts}
    assert {n for n in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in n} == expected


def test_the_wheel_runs_the_demo_beside_a_users_own_modules(wheel, tmp_path):
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    for name in ("flows.py", "tasks.py", "errors.py"):
        (tmp_path / name).write_text("raise SystemExit('the wrong module')")
    # On the path, the unpacked wheel comes before the editable install.
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    where = "import typica.flows as flows; print(flows.__file__)"
    found = subprocess.check_output([sys.executable, "-c", where], cwd=tmp_path, env=env, text=True)
    assert found.startswith(str(tmp_path / "site"))
    command = [Path(sysconfig.get_path("scripts"), "typica"), "demo"]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert "Described 1,797 images in 10 classes" in done.stdout, done.stderr
    assert (tmp_path / "typica-demo/report.html").stat().st_size > 100_000
