import json
import subprocess
import sys

import numpy as np
from shapes import draw_shape

from typica import api


def test_check_counts_classes_and_names_problems_without_heavy_imports(tmp_path):
    names = [*(f"train/cat/{n}.png" for n in range(5)), "train/Cat/1.png", "val/owl/1.png"]
    for seed, name in enumerate(names):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        draw_shape("cross", seed).save(tmp_path / name)
    (tmp_path / "train/cat/cut.png").write_bytes((tmp_path / names[0]).read_bytes()[:100])
    (tmp_path / ".DS_Store").touch()
    command = [sys.executable, "-X", "importtime", "-m", "typica.cli", "check", tmp_path, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pandas" in imported
    assert not imported & {"prefect", "distributed", "torch", "sklearn"}
    found = json.loads(done.stdout)
    assert found["counts"] == {"train": {"Cat": 1, "cat": 6}, "val": {"owl": 1}}
    assert (found["images"], found["classes"], found["to_read"]) == (8, 2, 8)
    assert found["ignored"] == {"hidden or system files": 1}
    assert [failure["path"] for failure in found["failures"]] == ["train/cat/cut.png"]
    alike, few, new = found["problems"]
    assert ("'Cat', 'cat'" in alike, "1 ('Cat')" in few, "1 ('owl')" in new) == (True,) * 3


def test_check_opens_only_its_sample(tmp_path):
    np.savez(tmp_path / "a.npz", features=[[0.0], [np.nan], [np.nan]])
    found = api.check(tmp_path / "a.npz", sample=2)
    assert (found.kind, found.sampled, found.failed) == ("features", 2, 1)
    assert any("has no labels" in line for line in found.lines())
