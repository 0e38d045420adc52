import shutil

import pandas as pd
import pytest
from click.testing import CliRunner

from typica import api
from typica.cli import main
from typica.flows import describe
from typica.storage.decisions.collection import DecidedCollection
from typica.storage.store.root import Store


@pytest.fixture
def here(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "here")


def test_a_decided_store_equals_one_of_a_source_that_was_mended_by_hand(here, monkeypatch):
    photos, store = here / "photos", here / "out"
    gone, wrong, late = api.open_table(store)["path"][:3]
    table = f"split,path,decision,label\ntrain,{gone},drop,\ntrain,{wrong},relabel,cross\n"
    (here / "d.csv").write_text(table)
    command = ["decide", str(store), "--from", str(here / "d.csv")]
    assert CliRunner().invoke(main, command).exit_code == 0
    mended = shutil.copytree(photos, here / "mended")
    (mended / "train" / gone).unlink()
    (mended / "train" / wrong).rename(mended / "train/cross/wrong.png")
    api.run(
        mended, fresh := shutil.copytree(store, here / "fresh", ignore=lambda *_: ["decisions"])
    )

    def decide_meanwhile(*arguments, score=describe.score_collection):
        api.decide(store, pd.DataFrame({"split": "train", "path": [late], "decision": "keep"}))
        return score(*arguments)

    (photos / "train" / gone).rename(photos / "val/circle/moved.png")
    with monkeypatch.context() as patch:
        patch.setattr(describe, "score_collection", decide_meanwhile)
        assert api.run(photos, store).images == 47
    ours, theirs = (api.open_table(each).sort_values("distance") for each in (store, fresh))
    assert ours["label"].tolist() == theirs["label"].tolist()
    assert ours["typicality"].tolist() == pytest.approx(theirs["typicality"].tolist(), abs=1e-5)
    assert (len(api.open_decisions(store)), api.decide(store).up_to_date) == (3, False)

    shutil.rmtree(photos)
    assert api.update(store).commit == api.update(store).commit == 3
    api.prune(store, grace_hours=0)
    collection = DecidedCollection((opened := Store.open(str(store))).latest())
    places = (
        collection.read(column, collection.outcome.dropped.nonzero()[0])
        for column in ("pack", "row")
    )
    assert [jpeg[:2] for jpeg in opened.packs.thumbnails(*places)] == [b"\xff\xd8"]
    assert api.status(store, verify=True).whole


def test_the_source_overrules_a_label_and_renames_a_class(here):
    photos, store = here / "photos", here / "out"
    refiled, stays = api.open_table(store)["path"][:2]
    rows = {"split": "train", "path": [refiled, stays], "decision": "relabel", "label": "cross"}
    api.decide(store, pd.DataFrame(rows))
    (photos / "train" / refiled).rename(photos / "train/square/refiled.png")
    for split in ("train", "val"):
        (photos / split / "cross").rename(photos / split / "plus")
    notes = " ".join(api.run(photos, store).notes)
    assert "(train/square/refiled.png), and the source's label wins" in notes
    assert "renamed cross to plus" in notes
    labels = api.open_table(store).set_index("path")["label"]
    assert (labels["square/refiled.png"], labels[stays]) == ("square", "plus")
    again = api.run(photos, store)
    assert (again.commit, "wins" in " ".join(again.notes)) == (2, False)
