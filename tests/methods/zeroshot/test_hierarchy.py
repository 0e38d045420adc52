"""Hierarchy files, and how they are matched to a collection."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from typica.errors import TypicaError
from typica.methods.zeroshot.hierarchy import Hierarchy, match
from typica.storage.tables import read_hierarchy

TRAINED = ["apple", "cat", "dog", "pear", "plum"]
TABLE = "class,group,like\napple,fruit,\npear,fruit,\nplum,fruit,\ncat,pet,\ndog,pet,\n"


@pytest.fixture
def matched(tmp_path):
    def match_text(text, trained=TRAINED, hidden=()):
        (tmp_path / "h.csv").write_text(text)
        return match(read_hierarchy(str(tmp_path / "h.csv")), trained, hidden)

    return match_text


def relatives(taxonomy):
    pairs = zip(taxonomy.unseen, taxonomy.relatives, strict=True)
    return {name: [taxonomy.classes[index] for index in kin] for name, kin in pairs}


def test_groups_and_likes_give_relatives_and_ties(matched):
    rows = (
        "fig,fruit,\ndate,fruit,\nquince,fruit,apple | pear\nkiwi,fruit,\nkiwi,pet,\nfox,,cat|dog"
    )
    taxonomy, notes = matched(TABLE + rows)
    fruit = ["apple", "pear", "plum"]
    assert relatives(taxonomy) == {
        "date": fruit,
        "fig": fruit,
        "fox": ["cat", "dog"],
        "kiwi": TRAINED,
        "quince": ["apple", "pear"],
    }
    assert taxonomy.first_tied.tolist() == [0, 1, 2, 3, 4, 5, 5, 7, 8, 9]
    assert notes == []


def test_a_spreadsheets_file_reads_the_same_in_any_order(tmp_path):
    header, *rows = TABLE.replace(",", "; ").splitlines()
    text = "\ufeff" + "\r\n".join([header.title(), *rows[::-1], rows[0], ";;"])
    (tmp_path / "a.csv").write_text(TABLE)
    (tmp_path / "b.csv").write_bytes(text.encode())
    assert read_hierarchy(str(tmp_path / "a.csv")) == read_hierarchy(str(tmp_path / "b.csv"))


@pytest.mark.parametrize(
    ("text", "note", "unseen"),
    [
        (TABLE.replace("apple", "Apple"), "'Apple' as 'apple'", ()),
        (TABLE.replace("plum,fruit,\n", ""), "No group is given for 'plum'", ()),
        (TABLE.replace("plum,fruit", "plum,"), "No group is given for 'plum'", ()),
        (TABLE + "bus,vehicle,", "Left out the unseen 'bus'", ()),
        (TABLE + "fox,wild,\ndog,wild,", "'fox' can draw on only one", ("fox",)),
        (TABLE + "fox,pet,wolf\nwolf,pet,", "Ignored 'wolf' under `like`", ("fox", "wolf")),
    ],
)
def test_what_has_a_sensible_result_gets_it_and_a_note(matched, text, note, unseen):
    taxonomy, (found,) = matched(text)
    assert note in found
    assert taxonomy.classes == (*TRAINED, *unseen)


@pytest.mark.parametrize(
    ("text", "hidden", "message"),
    [
        (
            TABLE.replace("apple", "aple"),
            (),
            "'aple' looks like a misspelling of the class 'apple'",
        ),
        (TABLE.replace("pear", "paer"), (), "'paer' looks like a misspelling of the class 'pear'"),
        (TABLE + "fox,pet,dogg", (), "'dogg', which is no class: did you mean 'dog'"),
        (TABLE, ["plumm"], "'plumm' is not in the hierarchy: did you mean 'plum'"),
        (TABLE, TRAINED[1:], "needs two seen classes"),
        (TABLE + ",pet,", (), "Line 7 .* has no class"),
        ("class,group\nbus,vehicle", (), "none of the training classes"),
        ("class,group\n", (), "lists no classes"),
        ("n00000001 n00000002\nn00000001\n", (), "Line 2"),
    ],
)
def test_mistakes_are_named(matched, text, hidden, message):
    with pytest.raises(TypicaError, match=message):
        matched(text, hidden=hidden)


def test_numbered_classes_are_not_taken_for_slips(matched):
    taxonomy, _ = matched("class,group\nc1,g\nc2,g\nclass10,g", ["c1", "c2", "class11"])
    assert taxonomy.unseen == ("class10",)


def test_wordnet_is_cut_at_the_lowest_ancestor_with_enough_seen_classes(matched):
    tree = {0: [1, 2, 30], 1: [10, 11, 12, 3], 3: [13, 14], 2: [20, 21, 22, 23], 23: [2]}
    text = "".join(f"n{p:08} n{c:08}\n" for p, children in tree.items() for c in children)
    names = {number: f"n{number:08}" for number in (10, 11, 12, 13, 20, 21, 22, 23, 30)}
    taxonomy, notes = matched(text, list(names.values()), ["n00000014", names[23]])
    assert relatives(taxonomy) == {
        "n00000014": [names[n] for n in (10, 11, 12, 13)],
        "n00000023": [names[n] for n in (20, 21, 22)],
    }
    assert notes == []


@settings(max_examples=30)
@given(st.lists(st.sets(st.sampled_from("abcd"), min_size=1), min_size=2), st.integers(0, 3))
def test_holding_out_takes_at_most_q_of_a_group_and_never_all(homes, q):
    groups = {f"c{number:03}": sorted(home) for number, home in enumerate(homes)}
    whole, _ = match(Hierarchy(groups), list(groups))
    taxonomy, _ = match(Hierarchy(groups), list(groups), held := whole.hold_out(q, 0))
    assert list(taxonomy.unseen) == held
    assert taxonomy.membership[taxonomy.seen :].sum(axis=0).max() <= q
    assert taxonomy.membership[: taxonomy.seen].any(axis=0).all()
    coarse = taxonomy.draw_groups(np.random.default_rng(0))
    assert taxonomy.membership[np.arange(taxonomy.seen), coarse].all()
