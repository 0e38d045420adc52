import io

import numpy as np
import pytest
from collections_kit import labels_by_content, make_tree, named, rows, tar_of
from scipy.io import savemat

from typica.errors import TypicaError
from typica.storage.sources.listing import list_collection


def with_table(tmp_path, names, table, **options):
    (tmp_path / "labels.csv").write_text(table)
    source = make_tree(tmp_path / "photos", names)
    return list_collection(source, labels=str(tmp_path / "labels.csv"), **options)


@pytest.mark.parametrize(
    "spelling",
    ["img/x/{}.jpg", "x/{}.jpg", "./x/{}.jpg", "C:\\me\\img\\x\\{}.jpg", "{}.jpg", "{}"],
)
def test_paths_however_they_are_spelt(tmp_path, spelling):
    names = ["img/x/001.jpg", "img/x/e\u0301.jpg"]
    table = f"File Name,Class\n{spelling.format('é')},NA\n{spelling.format('001')},007\n"
    listing = with_table(tmp_path, names, table)
    assert labels_by_content(listing) == dict(zip(names, ["007", "NA"], strict=True))


def test_rows_without_a_file_and_files_without_a_row_are_reported(tmp_path):
    table = "path,label\na/1.jpg,cat\ngone/2.jpg,dog\n"
    listing = with_table(tmp_path, ["a/1.jpg", "b/2.jpg"], table)
    assert labels_by_content(listing) == {"a/1.jpg": "cat", "b/2.jpg": ""}
    assert "without a file: 1 ('gone/2.jpg')" in listing.notes[0]
    assert "left unlabelled: 1 ('b/2.jpg')" in listing.notes[1]


def test_a_split_that_the_table_does_not_mention_keeps_its_folders(tmp_path):
    listing = with_table(tmp_path, ["train/cat/1.jpg", "val/2.jpg"], "id,label\n2,dog")
    assert rows(listing) == [("train", "cat/1.jpg", "cat"), ("val", "2.jpg", "dog")]
    assert not listing.notes


def test_a_split_column_makes_splits_or_tells_namesakes_apart(tmp_path):
    table = "path,label,split\n1.jpg,cat,Train\n{},dog,val\n"
    expected = [("train", "1.jpg", "cat"), ("val", "2.jpg", "dog")]
    assert rows(with_table(tmp_path, ["1.jpg", "2.jpg"], table.format("2.jpg"))) == expected
    (tmp_path / "next").mkdir()
    listing = with_table(tmp_path / "next", ["train/1.jpg", "val/1.jpg"], table.format("1.jpg"))
    assert labels_by_content(listing) == {"train/1.jpg": "cat", "val/1.jpg": "dog"}


def test_a_split_s_name_is_made_safe_for_the_store(tmp_path):
    table = "path,label,split\n1.jpg,cat,../my pool\n2.jpg,cat,model\n"
    listing = with_table(tmp_path, ["1.jpg", "2.jpg"], table)
    assert set(listing.items["split"]) == {"_._my_pool", "model_"}


def test_the_chosen_split_settles_a_namesake(tmp_path):
    listing = with_table(tmp_path, ["train/1.jpg", "val/1.jpg"], "id,label\n1,cat", split="val")
    assert labels_by_content(listing) == {"val/1.jpg": "cat"}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1.jpg,cat", "line 2 .* fits several images"),
        ("a/1.jpg,cat\na/1,dog", "Lines 2 and 3 .* disagree"),
        ("2.jpg,cat", "No row"),
        ("", "No row"),
    ],
)
def test_doubtful_tables_are_refused(tmp_path, body, message):
    with pytest.raises(TypicaError, match=message):
        with_table(tmp_path, ["a/1.jpg", "b/1.jpg"], f"path,label\n{body}")


# Both are called "crane". The devkit numbers them in an order of its own.
BIRD, MACHINE = "n02012849", "n03126707"
TRAIN = {f"{BIRD}_1.JPEG": BIRD, f"{BIRD}_2.JPEG": BIRD, f"{MACHINE}_1.JPEG": MACHINE}
VAL = {"ILSVRC2012_val_00000001.JPEG": BIRD, "ILSVRC2012_val_00000002.JPEG": MACHINE}
DEVKIT = "ILSVRC2012_devkit_t12"
TRUTH = f"{DEVKIT}/data/ILSVRC2012_validation_ground_truth.txt"


def devkit():
    fields = [("ILSVRC2012_ID", "O"), ("WNID", "O"), ("words", "O")]
    meta = io.BytesIO()
    savemat(meta, {"synsets": np.array([(1, MACHINE, "crane"), (2, BIRD, "crane")], fields)})
    return {f"{DEVKIT}/data/meta.mat": meta.getvalue(), TRUTH: b"2\n1\n"}


def test_imagenet_as_downloaded(tmp_path):
    classes = {f"{c}.tar": tar_of(named(n for n in TRAIN if c in n)) for c in (MACHINE, BIRD)}
    (tmp_path / "ILSVRC2012_img_train.tar").write_bytes(tar_of(classes))
    (tmp_path / "ILSVRC2012_img_val.tar").write_bytes(tar_of(named(reversed(VAL))))
    assert "give --labels the devkit" in list_collection(str(tmp_path)).notes[0]
    (tmp_path / f"{DEVKIT}.tar.gz").write_bytes(tar_of(devkit(), "gz"))
    listing = list_collection(str(tmp_path))
    assert labels_by_content(listing) == TRAIN | VAL
    assert rows(listing)[0] == ("train", f"{BIRD}/{BIRD}_1.JPEG", BIRD)
    assert rows(listing)[-1] == ("val", "ILSVRC2012_val_00000002.JPEG", MACHINE)
    assert labels_by_content(list_collection(f"{tmp_path}/ILSVRC2012_img_train.tar")) == TRAIN


@pytest.mark.parametrize("labels", [DEVKIT, f"{DEVKIT}.tar.gz", TRUTH])
def test_the_devkit_in_each_of_its_forms(tmp_path, labels):
    make_tree(tmp_path, devkit())
    for name, data in devkit().items():
        (tmp_path / name).write_bytes(data)
    (tmp_path / f"{DEVKIT}.tar.gz").write_bytes(tar_of(devkit(), "gz"))
    listing = list_collection(make_tree(tmp_path / "val", VAL), labels=str(tmp_path / labels))
    assert labels_by_content(listing) == VAL


def test_the_devkit_s_numbers_are_never_taken_for_classes(tmp_path):
    make_tree(tmp_path, [TRUTH])
    with pytest.raises(TypicaError, match=r"meta\.mat"):
        list_collection(make_tree(tmp_path / "val", VAL), labels=str(tmp_path / TRUTH))


def test_imagenet_from_kaggle(tmp_path):
    data = "ILSVRC/Data/CLS-LOC"
    expected = {f"{data}/train/{label}/{name}": label for name, label in TRAIN.items()}
    expected |= {f"{data}/val/{name}": label for name, label in VAL.items()}
    expected |= {f"{data}/test/ILSVRC2012_test_00000001.JPEG": ""}
    source = make_tree(tmp_path, [*expected, "ILSVRC/Annotations/CLS-LOC/val/1.xml"])
    lines = [f"{name[:-5]},{label} 1 2 3 4 {label} 5 6 7 8 " for name, label in VAL.items()]
    table = tmp_path / "LOC_val_solution.csv"
    table.write_text("\n".join(["ImageId,PredictionString", *lines[::-1]]))
    listing = list_collection(source)
    assert labels_by_content(listing) == expected
    assert set(listing.items["split"]) == {"train", "val", "test"}
    assert rows(list_collection(f"{source}/{data}", labels=str(table))) == rows(listing)
