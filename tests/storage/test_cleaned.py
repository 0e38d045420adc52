import io
import json
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cleaning_kit import encoded, picture, pixels, read_files, store_of, write_files
from click.testing import CliRunner
from collections_kit import rows, tar_of, zip_of
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from typica import api
from typica.cli import main
from typica.errors import TypicaError
from typica.storage.cleaned import folders
from typica.storage.sources.listing import list_collection

NAMES = [f"{s}/{c}/{n}.png" for s in ("train", "val") for c in ("cat", "dog") for n in range(3)]
NAMES += ["pool/a.png", "pool/b.png", "train/cat/=1.png", "train/dog/ é.png"]
FILES = {name: picture(name) for name in NAMES}
DECISIONS = [
    ("train", "cat/0.png", "drop", ""),
    ("train", "cat/1.png", "relabel", "dog"),
    ("pool", "a.png", "relabel", "-owl"),
]
MOVES = {"train/cat/1.png": "train/dog/1~2.png", "pool/a.png": "train/-owl/a.png"}
CLEANED = {MOVES.get(name, name): data for name, data in FILES.items() if name != "train/cat/0.png"}


def decide(store, decisions):
    api.decide(store, pd.DataFrame(decisions, columns=["split", "path", "decision", "label"]))
    return store


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """`photos`, and `store` with decisions that no run has applied."""
    folder = tmp_path_factory.mktemp("cleaned")
    store_of(write_files(folder / "photos", FILES), folder / "store")
    decide(folder / "store", DECISIONS)
    return folder


@pytest.fixture
def store(made, tmp_path):
    return shutil.copytree(made / "store", tmp_path / "store")


def test_folders_hold_the_collection_as_decided_and_nothing_else_changes(made, tmp_path):
    before = read_files(made)
    result = api.clean(made / "store", tmp_path / "new/clean")
    assert read_files(tmp_path / "new/clean") == CLEANED
    assert read_files(made) == before
    assert (result.dropped, result.relabelled, result.images) == (1, 2, len(CLEANED))
    assert [(c.path, c.change, c.new_label, c.reason) for c in result.changes] == [
        ("a.png", "relabel", "-owl", "decision"),
        ("cat/1.png", "relabel", "dog", "decision"),
        ("cat/0.png", "drop", "", "decision"),
    ]
    assert any("train and val has '-owl'" in note for note in result.notes)


def test_a_run_that_applies_the_decisions_changes_nothing(made, store, tmp_path):
    assert store_of(made / "photos", store).images == len(CLEANED)
    assert (
        api.clean(store, tmp_path / "clean").changes
        == api.clean(made / "store", dry_run=True).changes
    )
    assert read_files(tmp_path / "clean") == CLEANED


@pytest.mark.parametrize("name", ["a.zip", "a.tgz"])
def test_archives_give_the_same_folders(made, tmp_path, name):
    (tmp_path / name).write_bytes(zip_of(FILES) if name == "a.zip" else tar_of(FILES, "gz"))
    with pytest.raises(TypicaError, match="leave out --link"):
        api.clean(made / "store", tmp_path / "clean", source=tmp_path / name, link=True)
    api.clean(made / "store", tmp_path / "clean", source=tmp_path / name)
    assert read_files(tmp_path / "clean") == CLEANED


def test_links_lead_to_the_source(made, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # An empty folder is used as it is.
    api.clean(made / "store", ".", link=True)
    assert read_files(Path.cwd()) == CLEANED
    assert Path("train/dog/1~2.png").readlink() == made / "photos/train/cat/1.png"
    assert all(Path(name).is_symlink() for name in CLEANED)


@pytest.mark.parametrize("link", [False, True])
@pytest.mark.parametrize("content", [None, FILES["val/cat/0.png"]])
def test_a_source_that_has_changed_leaves_nothing_behind(made, tmp_path, link, content):
    source = write_files(tmp_path / "photos", FILES | {"val/dog/2.png": content})
    with pytest.raises(TypicaError, match=r"changed since the last run.*val/dog/2.png"):
        api.clean(made / "store", tmp_path / "clean", source=source, link=link)
    assert not (tmp_path / "clean").exists()


def test_dropped_files_may_be_gone_and_new_ones_are_mentioned(made, tmp_path):
    new = {f"val/cat/{name}.png": picture(name) for name in "xyz"}
    source = write_files(tmp_path / "photos", FILES | new | {"train/cat/0.png": None})
    notes = api.clean(made / "store", tmp_path / "clean", source=source).notes
    assert read_files(tmp_path / "clean") == CLEANED
    assert notes[-1].endswith("they are new: 3.")


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_an_interruption_leaves_nothing_behind(made, tmp_path, monkeypatch, error):
    write = folders._write

    def failing(content, target, link):
        if target.endswith("val/dog/1.png"):
            raise error
        return write(content, target, link)

    monkeypatch.setattr(folders, "_write", failing)
    with pytest.raises((KeyboardInterrupt, TypicaError)):
        api.clean(made / "store", tmp_path / "clean")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("taken", "new or empty folder"),
        ("taken/a.csv", "exists already"),
        ("killed", "interrupted"),
        ("link/photos/train/clean", "lies inside"),
        ("link/photos", "part of the input"),
        ("link/store/clean", "lies inside"),
        ("link/store/clean.csv", "lies inside"),
        ("clean.zip", "name a folder on a disk"),
    ],
)
def test_no_file_is_ever_replaced(made, tmp_path, output, message):
    files = {"taken/a.csv": b"mine", "killed/.typica.x.partial/1.png": b"1"}
    (write_files(tmp_path, files) / "link").symlink_to(made)
    with pytest.raises(TypicaError, match=message):
        api.clean(made / "store", tmp_path / output)
    assert read_files(tmp_path) == files


@pytest.mark.slow
def test_image_folder_reads_every_image_whatever_its_name_and_format(tmp_path):
    from torchvision.datasets import ImageFolder

    forms = {"1.gif": "GIF", "1.jfif": "JPEG", "1.jp2": "JPEG2000", "A.PNG": "PNG", "a.png": "PNG"}
    forms |= {"1.gif.png": "PNG", "deep/a.png": "PNG", "misnamed.jpg": "GIF"}
    files = {f"cat/{name}": encoded(pixels(name), form) for name, form in forms.items()}
    odd = ["../../up", "..", "Cat", "a/b", "a_b", "猫" * 100]
    files |= {f"dog/{n}.png": picture(f"dog{n}") for n in range(len(odd))}
    store_of(write_files(tmp_path / "photos", files), tmp_path / "store")
    decide(tmp_path / "store", [("train", f"dog/{n}.png", "relabel", f"x{n}") for n in range(6)])
    renames = {"class": [f"x{n}" for n in range(6)], "decision": "relabel", "label": odd}
    api.decide(tmp_path / "store", pd.DataFrame(renames))
    api.clean(tmp_path / "store", tmp_path / "deep/clean", link=True)

    written = read_files(tmp_path / "deep")
    assert len({name.lower() for name in written}) == len(files)
    dataset = ImageFolder(tmp_path / "deep/clean/train", transform=lambda image: image.tobytes())
    originals = [Image.open(io.BytesIO(data)).convert("RGB").tobytes() for data in files.values()]
    assert sorted(image for image, _ in dataset) == sorted(originals)
    assert len(rows(list_collection(str(tmp_path / "deep/clean")))) == len(files)


@given(st.sets(st.text("aAéé./_~2 \0", max_size=4).filter(bool), max_size=12))
def test_folder_names_are_distinct_and_stay_in_their_place(labels):
    names = [folders.folder_names(labels)[label] for label in labels]
    assert len({unicodedata.normalize("NFC", name).lower() for name in names}) == len(labels)
    assert not any(name.startswith(".") or set(name) & set("/\0") for name in names)


@pytest.mark.parametrize("shape", [(9, 9), (9, 9, 1), (9, 9, 4)])
def test_arrays_become_png_files_with_the_same_pixels(tmp_path, shape):
    images = np.random.default_rng(0).integers(0, 255, (4, *shape), np.uint8)
    np.savez(tmp_path / "a.npz", images=images, labels=[0, 1, 0, 1], names=["a", "..", "b.png", ""])
    api.clean(store_of(tmp_path / "a.npz", tmp_path / "store").store, tmp_path / "clean")
    names = ["0/a.png", "1/_...png", "0/b.png", "1/3.png"]
    found = [np.asarray(Image.open(tmp_path / "clean/train" / name)) for name in names]
    assert np.array_equal(found, images.squeeze())


def stored_rows(commit):
    return sorted(zip(*(commit.read(name) for name in ("split", "path", "label")), strict=True))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_table_reads_back_as_the_same_collection(made, store, tmp_path, suffix):
    decide(store, [("val", f"{c}/{n}.png", "drop", "") for c in ("cat", "dog") for n in range(3)])
    table = tmp_path / f"clean.{suffix}"
    result = api.clean(store, table)
    frame = pd.read_csv(table) if suffix == "csv" else pd.read_parquet(table)
    assert len(frame) == result.images == len(CLEANED) - 6
    listing = list_collection(str(made / "photos"), labels=str(table))
    assert rows(listing) == stored_rows(store_of(made / "photos", store))
    assert "left out as it says: 7" in listing.notes[-1]
    remembered = {"names": list(listing.tables), "tables": listing.tables}
    assert rows(list_collection(str(made / "photos"), **remembered)) == rows(listing)

    store_of(made / "photos", tmp_path / "again", labels=str(table))
    assert api.clean(tmp_path / "again", tmp_path / "folders").changes == []
    assert set(read_files(tmp_path / "folders").values()) < set(CLEANED.values())


def test_a_table_tells_sources_with_the_same_paths_apart(tmp_path):
    for split in ("train", "test"):
        images = [pixels(f"{split}{animal}{n}") for animal in ("cat", "dog") for n in range(2)]
        np.savez(tmp_path / f"{split}.npz", images=images, labels=["cat", "cat", "dog", "dog"])
    store_of(tmp_path / "train.npz", tmp_path / "store", (tmp_path / "test.npz", "test"))
    decide(tmp_path / "store", [("train", "0", "drop", ""), ("test", "1", "relabel", "dog")])
    table = api.clean(tmp_path / "store", tmp_path / "clean.csv").output
    train = list_collection(str(tmp_path / "train.npz"), labels=table)
    assert rows(train) == [("train", "1", "cat"), ("train", "2", "dog"), ("train", "3", "dog")]
    for options in ({"split": "test"}, {"names": ["test"]}):
        test = list_collection(str(tmp_path / "test.npz"), labels=table, **options)
        assert [label for *_, label in rows(test)] == ["cat", "dog", "dog", "dog"]


def test_a_table_that_divided_a_flat_source_still_does(tmp_path):
    source = write_files(tmp_path / "flat", {f"{n}.png": picture(str(n)) for n in range(6)})
    labels = {"path": range(6), "label": ["a", "b"] * 3, "split": ["train"] * 4 + ["val"] * 2}
    pd.DataFrame(labels).to_csv(tmp_path / "labels.csv", index=False)
    options = {"labels": str(tmp_path / "labels.csv")}
    store = decide(
        store_of(source, tmp_path / "store", **options).store, [("val", "5.png", "drop", "")]
    )
    table = api.clean(store, tmp_path / "clean.csv").output
    assert rows(list_collection(str(source), labels=table)) == stored_rows(
        store_of(source, store, **options)
    )


def test_the_command_lists_every_change_and_a_dry_run_only_lists(made, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(main, ["clean", str(made / "store"), *map(str, arguments)])

    lines = run("--dry-run", "-o", tmp_path / "clean").output.splitlines()
    assert "relabel  train/cat/1.png: cat -> dog  (decision)" in lines
    assert lines[-1].startswith("Would write 15 images")
    assert list(tmp_path.iterdir()) == []
    assert len(json.loads(run("-o", tmp_path / "a.csv", "--json").stdout)["changes"]) == 3
    assert run().exit_code == run("--dry-run", "--confidence", "0.9").exit_code == 1
