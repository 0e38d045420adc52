import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from small_stores import Row, apply_decisions, commit_rows, rows_of

from typica import api
from typica.analysis.diff import stored_table
from typica.errors import DamagedStoreError, TypicaError
from typica.flows.stages import decisions as stage
from typica.storage.decisions.collection import Choice, DecidedCollection
from typica.storage.decisions.record import Record
from typica.storage.store.root import Store

WRONG, COPY, ORIGINAL = "cat/wrong.jpg", "dog/copy.jpg", "dog/0.jpg"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    train = [*rows_of("cat", 12), *rows_of("dog", 12), *rows_of("007", 12)]
    train += [Row(WRONG, "cat", "wrong", "dog"), Row(COPY, "dog", "dog0", "dog")]
    val = [*rows_of("cat", 2, "val"), Row("dog/leak.jpg", "dog", "dog1", "dog")]
    new = [Row(f"={n}.jpg", "", f"new{n}", "fox") for n in range(3)]
    commit_rows(
        url := tmp_path_factory.mktemp("made") / "s", {"train": train, "val": val, "new": new}
    )
    return url


@pytest.fixture
def store(made, tmp_path):
    return shutil.copytree(made, tmp_path / "store")


def decide(store, *rows, columns=("split", "path", "decision", "label")):
    table = [[*row, *[""] * (len(columns) - len(row))] for row in rows]
    return api.decide(store, pd.DataFrame(table, columns=columns))


def found(store):
    return {(f.kind, f.path) for f in api.findings(store).itertuples() if f.split != "new"}


def opened(store):
    return DecidedCollection(Store.open(str(store)).latest())


def in_force(store):
    return api.open_decisions(store).drop(columns="time").to_numpy().tolist()


@pytest.mark.slow
def test_findings_close_at_once_and_stay_closed_after_a_run(store):
    before = found(store)
    assert {("wrong_label", WRONG), ("duplicate", COPY), ("leak", "dog/leak.jpg")} <= before
    decide(
        store, ("train", WRONG, "keep"), ("train", COPY, "drop"), ("val", "dog/leak.jpg", "keep")
    )
    assert found(store) == set()
    apply_decisions(store)
    table = api.open_table(store).set_index("path")
    assert (found(store), COPY in table.index, table["review"].any()) == (set(), False, False)
    assert Store.open(str(store)).latest().read("keep").all()
    assert api.changes(store).lines() == [f"Dropped: 1 image (train/{COPY})."]

    api.decide(store, api.open_decisions(store).assign(decision="undo"))
    apply_decisions(store)
    assert found(store) == before
    assert api.changes(store).restored.count == 1


def test_dropping_the_training_copy_closes_the_leak(store):
    decide(store, ("train", "dog/1.jpg", "drop"))
    assert found(store) == {("wrong_label", WRONG), ("duplicate", COPY), ("duplicate", ORIGINAL)}


def test_keeping_a_label_does_not_dismiss_a_copy(store):
    decide(store, (COPY, "keep", "wrong_label"), columns=("path", "decision", "kind"))
    assert ("duplicate", COPY) in found(store)


@pytest.mark.slow
def test_naming_unlabelled_images_makes_a_class_and_undoing_brings_their_split_back(store):
    decide(store, *(("new", f"={n}.jpg", "relabel", "fox") for n in range(3)))
    commit = apply_decisions(store)
    assert ("fox" in commit.classes, list(commit.splits)) == (True, ["train", "val"])
    assert in_force(store)[0] == ["new", "=0.jpg", "relabel", "fox", "", ""]
    decide(store, ("train", "new/=0.jpg", "undo"), ("new", "=1.jpg", "relabel", "cat"))
    apply_decisions(store)
    assert api.open_table(store, "new")[["path", "label"]].to_numpy().tolist() == [["=0.jpg", ""]]
    assert api.open_table(store).set_index("path")["label"]["new/=1.jpg"] == "cat"


def test_a_decision_may_name_a_class_as_the_last_run_did(store):
    decide(store, ("dog", "rename", "hound"), columns=("class", "decision", "label"))
    decide(store, ("train", WRONG, "relabel", "dog"))
    assert in_force(store)[1] == ["train", WRONG, "relabel", "hound", "", ""]


def test_keep_takes_back_a_label_that_no_run_has_applied(store):
    decide(store, ("train", WRONG, "relabel", "dog"))
    decide(store, ("train", WRONG, "keep"))
    assert in_force(store) == [["train", WRONG, "keep", "", "", ""]]


@pytest.mark.parametrize("name", ["list.csv", "list.parquet"])
def test_the_list_reads_back_into_the_same_store_or_another(store, made, tmp_path, name):
    decide(store, ("cat", "merge", "dog"), ("007", "keep"), columns=("class", "decision", "label"))
    decide(store, ("new", "=0.jpg", "relabel", "=SUM(1)"), ("train", COPY, "drop"))
    decide(store, ("train", WRONG, "relabel", "007"), ("val", "dog/leak.jpg", "keep"))
    api.decide(store, output=tmp_path / name)
    expected = in_force(store)
    assert len(expected) == 6
    for target in (store, shutil.copytree(made, tmp_path / "other")):
        api.decide(target, tmp_path / name)
        assert in_force(target) == expected


def test_a_table_as_a_spreadsheet_saves_it(store, tmp_path):
    text = (
        "My review\r\n\r\nPath;Split;Decision;Label\r\ncat\\wrong.jpg;Train;Relabel ;DOG\r\n;;;\r\n"
    )
    text += "train/cat/0.jpg;;RELABEL;7.0\r\ncat/1.jpg;train;;\r\n"
    (tmp_path / "t.csv").write_text(text, "utf-16")
    assert api.decide(store, tmp_path / "t.csv").new_labels == []
    assert [row[1:4:2] for row in in_force(store)] == [["cat/0.jpg", "007"], [WRONG, "dog"]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("train", "nothing.jpg", "drop"), "Line 3 .* not in the store"),
        (("", "cat/0.jpg", "drop"), "add a column `split`"),
        (("train", WRONG, "delete"), "the decision 'delete'"),
        (("train", WRONG, "relabel"), "to nothing"),
        (("train", COPY, "relabel", "007"), "another label than an earlier line"),
        (("train", WRONG, "relabel", "dog\x1b"), "control character"),
        (("train", "", "drop", "cat"), "names no image"),
    ],
)
def test_one_bad_row_refuses_the_whole_table(store, row, message):
    with pytest.raises(TypicaError, match=message):
        decide(store, ("train", COPY, "relabel", "cat"), row)
    assert in_force(store) == []


def test_the_table_of_findings_serves_once_it_has_the_new_labels(store):
    table = api.findings(store, kind="wrong_label").assign(decision="relabel")
    with pytest.raises(TypicaError, match="the label that was doubted"):
        api.decide(store, table)
    api.decide(store, table.assign(label=table["suggested_label"]))
    assert in_force(store) == [["train", WRONG, "relabel", "dog", "", ""]]


def test_reviewers_at_once_lose_nothing_and_each_reverts_only_their_own(store):
    def review(first):
        collection = opened(store)
        return [collection.decide([Choice(at, "drop")]) for at in range(first, 24, 3)]

    watcher = opened(store)
    with ThreadPoolExecutor(3) as pool:
        names = list(pool.map(review, range(3)))
    watcher.revert(names[1][0])
    assert np.flatnonzero(~watcher.outcome.dropped[:24]).tolist() == [1]
    assert watcher.pending == 25


def test_a_slow_clock_does_not_put_a_later_decision_first(store, monkeypatch):
    decide(store, ("train", WRONG, "drop"))
    monkeypatch.setattr("time.time_ns", lambda: 5)
    decide(store, ("train", WRONG, "undo"))
    assert in_force(store) == []


def test_damaged_decisions_are_named_and_never_deleted(store):
    decide(store, ("train", WRONG, "drop"))
    (file,) = (store / "decisions").iterdir()
    file.write_text(file.read_text().replace("drop", "keep"))
    with pytest.raises(DamagedStoreError, match=file.name):
        api.findings(store)
    assert not api.status(store).whole
    assert Record(str(store)).withdraw_damaged() == [str(file)]
    api.prune(store, grace_hours=0)
    assert (in_force(store), file.exists()) == ([], True)


def test_one_table_merges_a_class_and_relabels_an_image_into_it(store):
    rows = ("", "merge", "007", "dog"), (WRONG, "relabel", "dog")
    decide(store, *rows, columns=("path", "decision", "label", "class"))
    assert opened(store).classes() == ["007", "cat"]


@pytest.mark.slow
def test_a_name_that_was_taken_back_is_given_to_no_image(store):
    decide(store, ("dog", "rename", "hound"), columns=("class", "decision", "label"))
    apply_decisions(store)
    decide(store, ("dog", "undo"), columns=("class", "decision"))
    assert opened(store).present("hound") == ("dog", False)
    decide(store, ("train", WRONG, "relabel", "hound"))
    assert opened(store).classes() == ["007", "cat", "dog"]


def test_decisions_hold_while_a_run_that_has_found_a_renamed_class_is_not_committed(store):
    def run(*renamed):
        table = stored.assign(label=stored["label"].replace(dict(renamed)))
        return stage.apply_decisions(str(store), {"train": table}, {}, stored).tables["train"]

    stored = stored_table(Store.open(str(store)).latest(), "train")
    decide(store, ("train", WRONG, "relabel", "dog"))
    committed = run(("cat", "Cat"))
    assert len(in_force(store)) == 1
    decide(store, ("train", "cat/0.jpg", "relabel", "dog"))
    source = stored.assign(label=stored["label"].replace("cat", "Cat"))
    later = stage.apply_decisions(str(store), {"train": source}, {}, source).tables["train"]
    assert committed.set_index("path")["label"][WRONG] == "dog"
    for table in (later, run(), run(("cat", "puss")), run(("cat", "Cat"))):
        assert table.set_index("path")["label"][[WRONG, "cat/0.jpg"]].tolist() == ["dog", "dog"]


def test_a_named_group_stays_a_class_when_its_source_takes_over_the_name(store):
    decide(store, *(("new", f"={n}.jpg", "relabel", "fox") for n in range(3)))
    commit = Store.open(str(store)).latest()
    tables = {name: stored_table(commit, name) for name in commit.splits}
    tables["new"] = tables["new"].assign(label="fox")
    assert "fox" in stage.apply_decisions(str(store), tables, {}).classes


@pytest.mark.slow
def test_the_report_survives_an_undone_image_of_a_named_group(store, tmp_path):
    decide(store, *(("new", f"={n}.jpg", "relabel", "fox") for n in range(3)))
    apply_decisions(store)
    decide(store, ("new", "=0.jpg", "undo"))
    assert api.report(store, tmp_path / "report.html").classes == 4


def test_names_that_differ_only_in_the_form_of_an_accent_are_told_apart(tmp_path):
    paths = ["cat/\xe9.jpg", "cat/e\u0301.jpg"]
    twins = [Row(path, "cat", path, "cat") for path in paths]
    commit_rows(tmp_path, {"train": [*rows_of("cat", 3), *twins]})
    decide(tmp_path, ("train", paths[1], "drop"))
    assert [row[1] for row in in_force(tmp_path)] == paths[1:]


def test_decisions_cannot_empty_train(store):
    decide(store, *((c, "drop") for c in ("cat", "dog", "007")), columns=("class", "decision"))
    with pytest.raises(TypicaError, match="drop every training image"):
        apply_decisions(store)


@pytest.mark.parametrize(
    "decisions",
    [
        [("cat", "rename", "t"), ("dog", "rename", "cat"), ("t", "rename", "dog")],
        [("cat", "drop"), ("dog", "rename", "cat")],
        [("cat", "merge", "dog")],
        [("cat", "rename", "puss")],
    ],
)
def test_class_decisions_are_not_applied_again_once_the_source_has_them(store, decisions):
    decide(store, *decisions, columns=("class", "decision", "label"))
    stored = stored_table(Store.open(str(store)).latest(), "train")
    once = stage.apply_decisions(str(store), {"train": stored}, {}).tables
    twice = stage.apply_decisions(str(store), once, {}, stored).tables
    assert twice["train"]["label"].tolist() == once["train"]["label"].tolist()


def test_a_class_can_be_given_an_earlier_name_again(store):
    for old, new in [("cat", "puss"), ("puss", "cat"), ("cat", "puss")]:
        decide(store, (old, "rename", new), columns=("class", "decision", "label"))
    assert opened(store).classes() == ["007", "dog", "puss"]
