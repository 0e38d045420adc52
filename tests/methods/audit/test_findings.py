"""Which finding an image gets, against a literal reading of the rules."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from typica.methods.audit.findings import KINDS, ClassFindings, Verdicts, list_findings
from typica.methods.audit.quality import DEFECTS

JUNK, TWINS, MIXED = 0, (1, 2), 3


def random_verdicts(seed, count):
    rng = np.random.default_rng(seed)
    label = rng.integers(-1, 6, count)
    review = (label >= 0) & (rng.random(count) < 0.5)
    images = Verdicts(
        split=np.sort(rng.integers(3, size=count)),
        label=label,
        suggested=np.where(review, (label + rng.integers(1, 6, count)) % 6, -1),
        review=review,
        suspicion=rng.random(count),
        outlier=rng.random(count) < 0.2,
        off_topic=rng.random(count),
        defect=np.maximum(rng.integers(-8, 5, count), -1),
        defect_score=rng.random(count),
        group_key=rng.integers(count, size=count).astype(np.uint64),
        keep=rng.random(count) < 0.5,
    )
    part = np.flatnonzero(label == MIXED)[::2]
    return images, ClassFindings({JUNK: 0.9}, {TWINS: 0.97}, {MIXED: (part, 0.8)})


def expected_kinds(images, part, at):
    label, suggested = images.label[at], images.suggested[at]
    if images.defect[at] >= 0:
        yield DEFECTS[images.defect[at]]
    elif at in part:
        yield "mixed_class"
    elif label != JUNK:
        if images.outlier[at] or suggested == JUNK:
            yield "off_topic"
        elif images.review[at] and {label, suggested} != set(TWINS):
            yield "wrong_label"
    group = images.group_key == images.group_key[at]
    if group.sum() > 1 and (images.defect[group] != DEFECTS.index("blank")).any():
        yield "duplicate"
        if images.split[at] > 0 and len(set(images.split[group])) > 1:
            yield "leak"


@settings(max_examples=50)
@given(st.integers(0, 2**32 - 1), st.integers(1, 60))
def test_each_image_gets_the_finding_of_its_cause(seed, count):
    images, classes = random_verdicts(seed, count)
    found = list_findings(images, classes)
    assert list(found) == list(KINDS)
    listed = [(at, kind) for kind, rows in found.items() for at in rows.position if at >= 0]
    part = classes.mixed[MIXED][0]
    wanted = [(at, kind) for at in range(count) for kind in expected_kinds(images, part, at)]
    assert sorted(listed) == sorted(wanted)
    for rows in found.values():
        assert (np.diff([1, *rows.score, 0]) <= 0).all()
    assert JUNK not in [*found["wrong_label"].suggested, *found["mixed_class"].suggested]
    assert [each.tolist() for each in found["overlapping_classes"]] == [[-1], [1], [2], [0.97]]
    assert [each.tolist() for each in found["incoherent_class"]] == [[-1], [JUNK], [-1], [0.9]]


@settings(max_examples=50)
@given(st.integers(0, 2**32 - 1), st.integers(1, 60))
def test_copies_lie_together_and_suggest_a_label_only_if_theirs_conflict(seed, count):
    images, classes = random_verdicts(seed, count)
    copies = list_findings(images, classes)["duplicate"]
    keys = images.group_key[copies.position]
    for key in set(keys):
        rows = np.flatnonzero(keys == key)
        assert (np.diff(rows) == 1).all()
        labels, (suggested,) = set(copies.label[rows]) - {-1}, set(copies.suggested[rows])
        assert suggested in (labels - {JUNK} if len(labels) > 1 else {-1})
        assert (copies.score[rows] == 1).all() == (len(labels) > 1)
