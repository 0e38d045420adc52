import numpy as np
import pytest
from blobs import blobs, burst, mislabel, random_keys
from hypothesis import given, settings
from hypothesis import strategies as st

from typica.methods import neighbours as nearest
from typica.methods.descriptor import PrototypeDescriptor
from typica.methods.typicality.groups import Groups, leaders_by_key, look_past_copies, other_groups

#: A row's group, its content within that group, its label, and whether that is doubted.
ROWS = st.lists(
    st.tuples(st.integers(0, 7), st.integers(0, 2), st.integers(-1, 2), st.booleans()),
    min_size=1,
    max_size=30,
)


def columns(rows):
    group, content, labels, _ = np.array(rows).T
    # Exact copies with one label are scored alike, and so are doubted alike.
    doubts = {row[:3]: row[3] for row in sorted(rows)}
    doubted = np.array([doubts[row[:3]] for row in rows])
    return group, random_keys(24)[3 * group + content], labels, doubted


@settings(derandomize=True, deadline=None)
@given(ROWS)
def test_a_group_has_one_fold_one_vote_and_one_row_for_each_label(rows):
    group, keys, labels, doubted = columns(rows)
    found = Groups.of(group, keys, labels).doubting(doubted)
    assert set(found.counted) - {-1} == set(labels) - {-1}
    for members in (group == number for number in set(group)):
        (leader,), (fold,), (vote,) = (
            set(field[members]) for field in (found.leaders, found.folds, found.votes)
        )
        counted = [label for label in found.counted[members] if label >= 0]
        assert members[leader]
        assert len(counted) == len(set(counted))
        assert (fold >= 0) == bool(counted)
        assert vote == -1 or {vote} == set(labels[members]) - {-1}
        if found.removable[members].any():
            assert counted == [*set(labels[members & (found.removable > 0)])]


@settings(derandomize=True, deadline=None)
@given(ROWS, st.randoms())
def test_the_order_of_the_rows_changes_no_role(rows, random):
    def roles(rows):
        group, keys, labels, doubted = columns(rows)
        found = Groups.of(group, keys, labels).doubting(doubted)
        fields = keys, labels, keys[found.leaders], *found[1:]
        return sorted(zip(*(field.tolist() for field in fields), strict=True))

    assert roles(rows) == roles(random.sample(rows, len(rows)))


def test_a_class_stays_trusted_if_half_are_doubted():
    labels, doubted = np.repeat([0, 1], 4), np.array([1, 0, 0, 0, 1, 1, 0, 0], bool)
    found = Groups.of(np.arange(8), random_keys(8), labels).doubting(doubted)
    assert found.trusted.tolist() == [0, 1, 1, 1, 1, 1, 1, 1]


def test_each_other_group_counts_once_among_the_neighbours():
    leaders, rows = np.array([0, 0, 2, 2, 4]), np.array([[1, 3, 4, 2, 0, -1]] * 2)
    found = other_groups(rows, np.array([0, -1]), leaders)
    assert found.astype(int).tolist() == [[0, 1, 1, 0, 0, 0], [1, 1, 1, 0, 0, 0]]


def test_images_of_other_splits_find_their_leaders():
    found = leaders_by_key(np.array([9, 5, 1, 5]), np.array([5, 7, 5, 11]), np.array([2, 1, 2, 3]))
    assert found.tolist() == [-1, 2, -1, 2]


def test_the_search_sees_past_a_burst_that_fills_a_cell(monkeypatch):
    monkeypatch.setattr(nearest, "MOST_SEARCHED", 64)
    others, _ = blobs(41)
    features = np.vstack([burst(others[:1], 150), others[1:]])
    leaders = np.r_[np.zeros(150, int), np.arange(150, 190)]
    searched = (
        nearest.build_index(features[:1], np.zeros(190, int)),
        nearest.index_vectors(features).__getitem__,
    )
    crowded = nearest.search(features, *searched, own_rows=np.arange(190))
    found = look_past_copies(crowded, leaders, leaders, features.__getitem__, lambda: searched)
    assert other_groups(found.rows, leaders, leaders).all()
    cosines = nearest.unit(features[:150]) @ nearest.unit(features[150:]).T
    np.testing.assert_allclose(found.similarity[:150], -np.sort(-cosines)[:, :20], atol=1e-3)


@pytest.mark.parametrize("frames", [3, 50])
@pytest.mark.parametrize("head", ["fitted", "pretrained"])
def test_the_frames_of_a_burst_do_not_vouch_for_each_other(frames, head):
    features, labels = blobs(60, width=200, spread=1.2)
    features = np.vstack([burst(features[:1], frames, jitter=0.4), features[1:]])
    labels, groups = np.r_[[1] * frames, labels[1:]], np.r_[[0] * frames, 1:60]
    model = PrototypeDescriptor(blobs(4, 200, spread=0)[0] if head == "pretrained" else None)
    scores = model.fit(features, labels, groups=groups).scores_
    assert scores.review.tolist() == (groups == 0).tolist()
    assert (scores.suggested_label[:frames] == 0).all()
    assert model.describe(features[:1], [1]).review.all()


def test_exact_copies_change_no_suspicion():
    features, truth = blobs(200, spread=2)
    labels, rows = mislabel(truth, 0.1), np.r_[:200, np.repeat(np.arange(200), 2), [0] * 100]
    alone = PrototypeDescriptor().fit(features, labels).scores_.iloc[rows]
    copied = PrototypeDescriptor().fit(features[rows], labels[rows]).scores_
    for column in "suspicion", "off_topic":
        np.testing.assert_allclose(copied[column], alone[column], atol=1e-3)
