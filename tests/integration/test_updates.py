"""A collection changes between runs: only new content is extracted, and nothing goes stale."""

import hashlib
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from collections_kit import assert_same_results, tar_of
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule
from shapes import draw_shape

from typica import api
from typica.analysis.diff import digest_bytes, digest_columns, recall
from typica.flows.stages.extract import job_sizes, plan_jobs
from typica.storage.sources.listing import list_collection
from typica.storage.sources.reading import read_items
from typica.vision.models.identity import Identity

PLACES = st.builds("{}/{}.jpg".format, st.sampled_from("abc"), st.integers(0, 3))
CONTENTS = st.binary(min_size=1, max_size=1)  # of one size, so that size gives no edit away


def digests(contents):
    return np.array([list(hashlib.sha256(data).digest()[:16]) for data in contents], np.uint8)


class Planner(RuleBasedStateMachine):
    """Real files and the real planner, against a dictionary of what the files should hold."""

    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.files, self.touched, self.stored, self.packs = {}, set(), None, set()
        for name in "abc":
            (self.root / name).mkdir()
            self.write(f"{name}/0.jpg", name.encode())
        self.run(1)

    def teardown(self):
        if self.files:
            self.run(2)
        shutil.rmtree(self.root)

    @rule(place=PLACES, content=CONTENTS)
    def write(self, place, content):
        (self.root / place).write_bytes(content)
        os.utime(self.root / place, (0, 0))  # as copying tools do, which hides the edit
        self.files[place] = content
        self.touched.add(place)

    @precondition(lambda self: self.files)
    @rule(data=st.data(), target_place=st.none() | PLACES)
    def move_or_delete(self, data, target_place):
        place = data.draw(st.sampled_from(sorted(self.files)))
        content = self.files.pop(place)
        if target_place:
            (self.root / place).replace(self.root / target_place)
            self.files[target_place] = content
            self.touched.add(target_place)
        else:
            (self.root / place).unlink()

    @rule()
    def swap_two_classes(self):
        for old, new in ("ax", "ba", "xb"):
            (self.root / old).rename(self.root / new)
        swap = str.maketrans("ab", "ba")
        self.files = {place.translate(swap): content for place, content in self.files.items()}
        self.touched |= {place for place in self.files if place[0] != "c"}

    @precondition(lambda self: self.packs)
    @rule(data=st.data())
    def lose_a_pack(self, data):
        self.packs.remove(lost := data.draw(st.sampled_from(sorted(self.packs))))
        self.touched |= set(self.stored["path"][self.stored["pack"] == lost])

    @precondition(lambda self: self.files)
    @rule(least=st.integers(1, 3))
    def run(self, least):
        table = recall(list_collection(str(self.root)).items, self.stored, self.packs)
        waiting = table[table["row"] < 0]
        assert set(waiting["path"]) <= self.touched
        jobs = plan_jobs(waiting, least, 2 * least)
        assert sorted(row for job in jobs for row in job.items.index) == list(waiting.index)
        for job in jobs:
            assert 0 < len(job.items) <= 2 * least
            self.packs.add(pack := f"pack{max((int(p[4:]) for p in self.packs), default=0) + 1}")
            found = digest_columns(digests(read_items(job.items))) | {"pack": pack, "row": 0}
            for column, values in found.items():
                table.loc[job.items.index, column] = values
        assert list(table["path"]) == sorted(self.files)
        assert list(table["label"]) == [place[0] for place in table["path"]]
        assert set(table["pack"]) <= self.packs
        np.testing.assert_array_equal(digest_bytes(table), digests(table["path"].map(self.files)))
        self.stored, self.touched = table.astype({"split": "str", "label": "str"}), set()


TestPlanner = Planner.TestCase
TestPlanner.settings = settings(max_examples=12, stateful_step_count=12)


def test_an_updated_store_equals_a_fresh_one(services, photos, tmp_path):
    store, train = tmp_path / "out", photos / "train"
    api.run(photos, store, model="phog")
    draw_shape("circle", 50).save(train / "circle/new.png")
    draw_shape("cross", 51).save(train / "cross/1.png")
    (train / "cross/2.png").rename(train / "cross/moved.png")
    (train / "cross/3.png").rename(train / "square/relabelled.png")
    (train / "circle/4.png").rename(photos / "val/circle/4.png")
    shutil.copy(train / "square/5.png", train / "square/copy.png")
    (train / "square/6.png").unlink()
    (train / "square/7.png").write_bytes(b"cut short")
    (photos / "val/square").rename(photos / "val/oblong")
    assert api.check(photos, store=store).to_read == 11

    done = api.run(photos, store)
    assert (done.images, done.extracted, done.failed) == (48, 2, 1)
    assert any("oblong" in note for note in done.notes)
    api.run(photos, tmp_path / "fresh", model="phog")
    assert_same_results(store, tmp_path / "fresh")

    draw_shape("square", 52).save(train / "square/7.png")
    assert (api.run(photos, store).extracted, api.status(store).failed) == (1, 0)


def test_the_same_images_in_another_form_are_not_extracted_again(services, photos, tmp_path):
    store, flat = tmp_path / "out", tmp_path / "flat.tar.gz"
    api.run(photos / "train", store, model="phog")
    before = api.open_table(store)
    names = before["path"].str.replace("/", "-")
    contents = [(photos / "train" / path).read_bytes() for path in before["path"]]
    flat.write_bytes(tar_of(dict(zip(names, contents, strict=True)), "gz"))
    pd.DataFrame({"file": names, "class": before["label"]}).to_parquet(tmp_path / "labels.parquet")
    assert api.run(flat, store, labels=tmp_path / "labels.parquet").extracted == 0
    pd.testing.assert_frame_equal(api.open_table(store), before.assign(path=names), atol=1e-5)


def test_tiny_classes_and_odd_names_give_no_nan_and_no_shifted_label(services, photos, tmp_path):
    odd = ["NA", "007", "{x} [b]", "猫\n", "=1+1"]
    for seed, name in enumerate(odd):
        (photos / "train" / name).mkdir()
        draw_shape("cross", 60 + seed).save(photos / "train" / name / "only.png")
    (photos / "train/empty").mkdir()
    assert api.run(photos, photos / "out", model="phog").classes == 8
    table = api.open_table(photos / "out")
    assert list(table["label"]) == [path.split("/")[0] for path in table["path"]]
    assert np.isfinite(table.select_dtypes("number")).all(axis=None)
    again = api.run(photos, photos / "out")
    assert (again.extracted, again.commit, again.ignored) == (0, 1, {"stores": 1})


@pytest.mark.parametrize(("gpus", "most_tasks"), [(1, 1000), (8, 850), (64, 128)])
def test_imagenet_is_planned_in_fewer_tasks_on_more_gpus(gpus, most_tasks):
    labels = pd.Categorical(np.arange(1_281_167) % 1000)
    items = pd.DataFrame({"label": labels, "split": "train", "origin": "", "sequence": -1})
    sizes = job_sizes(Identity("resnet50", "timm", 2048), len(items), 2 * gpus, gpu=True)
    jobs = plan_jobs(items, *sizes)
    assert sum(len(job.items) for job in jobs) == len(items)
    assert len(jobs) <= most_tasks
    assert max(len(job.items) for job in jobs) < 1.1 * len(items) / (2 * gpus)
