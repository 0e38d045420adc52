"""An image gets one finding for its cause, in every split and in the queries."""

import numpy as np
from small_stores import Row, commit_rows, rows_of

from typica import api


def pixels(row):
    seed = np.frombuffer(row.digest, np.uint8)
    noise = np.random.default_rng(seed).integers(0, 256, (48, 48, 3), np.uint8)
    return np.full_like(noise, 40 + seed[0] // 2) if "blank" in row.path else noise


def planted(split):
    looks = {"misfiled": "dog", "stranger": f"{split} teacup"}
    names = [(name, prefix + name) for name in looks for prefix in ("", "blank ")]
    return [Row(f"cat/{path}.jpg", "cat", split + path, looks[name]) for name, path in names]


def test_a_defect_hides_a_wrong_label_and_an_outlier(tmp_path):
    train = [row for label in ("cat", "dog", "hen") for row in rows_of(label, 20)]
    splits = {"train": train + planted("train"), "val": planted("val")}
    commit = commit_rows(tmp_path / "out", splits, image=pixels)
    for split in commit.splits.values():
        paths = split.read("path")
        assert paths[split.read("review")].tolist() == ["cat/misfiled.jpg"]
        assert paths[split.read("outlier")].tolist() == ["cat/stranger.jpg"]
        assert split.read("suspicion")[paths == "cat/blank misfiled.jpg"] > 0.7
        assert split.read("off_topic")[paths == "cat/blank stranger.jpg"] > 0.5
    explanation = api.explain(tmp_path / "out", "val/cat/stranger.jpg")
    assert explanation.score.outlier
    assert "belong to no class" in explanation.lines()[0]
