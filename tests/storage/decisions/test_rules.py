import hashlib

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from typica.storage.decisions.record import Batch, ClassDecision, File, ImageDecision
from typica.storage.decisions.rules import Images, Outcome, Rules, key_of


def digest(content):
    return hashlib.sha256(content.encode()).hexdigest()[:32]


def file(path):
    split, label, name = path.split("/")
    return File(split, f"{label}/{name}", label)


def about(source, path, decision, label="", name=""):
    """A batch about one file of `source`, which maps "split/label/name" to a content."""
    twins = [each for each in source if source[each] == source[path]]
    image = ImageDecision(digest(source[path]), twins.index(path), decision, label)
    return Batch([], [image], {image.digest: [*map(file, twins)]}, name=name or repr(image))


def about_class(*fields):
    return Batch([ClassDecision(*fields)], name=repr(fields))


def images_of(source):
    files = [*map(file, source)]
    names = sorted({each.label for each in files})
    labels = np.array([names.index(each.label) for each in files], int)
    keys = np.array([key_of(digest(content)) for content in source.values()], np.uint64)
    return Images(names, labels, lambda: keys, lambda at: [files[i] for i in at])


def shown(source, outcome):
    names = list(outcome.numbers)
    return {p: names[outcome.labels[i]] for i, p in enumerate(source) if not outcome.dropped[i]}


def left(source, *batches):
    """The label of each file that stays."""
    return shown(source, Outcome.of(images_of(source), Rules(batches)))


TWINS = {"train/cat/a": "x", "train/cat/b": "x"}


def test_dropping_one_of_two_identical_files_keeps_the_other_whatever_happens_to_them():
    drop = about(TWINS, "train/cat/b", "drop")
    assert [*left(TWINS, drop)] == ["train/cat/a"]
    assert [*left({"train/cat/a": "x"}, drop)] == ["train/cat/a"]
    assert [*left({"train/cat/renamed": "x"}, drop)] == ["train/cat/renamed"]
    assert [*left({"train/cat/a": "x", "val/cat/c": "x"}, drop)] == ["train/cat/a"]
    assert [*left({"train/cats/b": "x", "train/cats/a": "x"}, drop)] == ["train/cats/a"]
    assert [*left(TWINS | {"val/cat/c": "x"}, drop)] == ["train/cat/a", "val/cat/c"]


def test_a_survivor_that_takes_the_path_of_its_dropped_twin_stays():
    source = {"train/cat/a": "x", "train/dog/a": "x"}
    decided = about(source, "train/cat/a", "drop"), about(source, "train/dog/a", "relabel", "cat")
    assert left({"train/cat/a": "x"}, *decided) == {"train/cat/a": "cat"}


def test_a_decision_follows_content_and_can_be_undone_under_the_new_name():
    moved = {"val/cat/new": "x"}
    relabel = about({"train/cat/a": "x"}, "train/cat/a", "relabel", "dog")
    assert left(moved, relabel) == {"val/cat/new": "dog"}
    assert left(moved, relabel, about(moved, "val/cat/new", "undo")) == {"val/cat/new": "cat"}
    assert left({"train/cat/a": "edited"}, relabel) == {"train/cat/a": "cat"}


def test_the_source_wins_over_a_label_but_does_not_bring_back_a_dropped_image():
    source, refiled = {"train/cat/a": "x"}, {"train/bird/a": "x"}
    relabel = about(source, "train/cat/a", "relabel", "dog")
    outcome = Outcome.of(images_of(refiled), Rules([relabel]))
    assert (shown(refiled, outcome), outcome.overruled) == ({"train/bird/a": "bird"}, {0})
    assert outcome.dismissed.tolist() == [0]
    assert Outcome.of(images_of({"train/dog/a": "x"}), Rules([relabel])).overruled == set()
    assert left(refiled, about(source, "train/cat/a", "drop")) == {}


PETS = {"train/cat/a": "a", "train/cat/b": "b", "train/dog/c": "c"}


def test_classes_are_renamed_merged_and_dropped_in_the_order_of_the_decisions():
    swap = [about_class(*pair) for pair in [("cat", "relabel", "t"), ("dog", "relabel", "cat")]]
    assert [*left(PETS, *swap, about_class("t", "relabel", "dog")).values()] == [
        "dog",
        "dog",
        "cat",
    ]
    saved = about(PETS, "train/cat/a", "relabel", "dog")
    drop = about_class("cat", "drop")
    assert [*left(PETS | {"val/cat/later": "d"}, saved, drop)] == ["train/cat/a", "train/dog/c"]
    assert left(PETS, saved, about_class("dog", "relabel", "hound"))["train/cat/a"] == "hound"
    assert len(left(PETS, drop, about_class("cat", "undo"))) == 3


def test_undoing_a_new_name_takes_along_the_images_that_were_given_it():
    rename = about_class("dog", "relabel", "hound")
    later = about(PETS, "train/cat/a", "relabel", "hound")
    for name in ("dog", "hound"):
        labels = left(PETS, rename, later, about_class(name, "undo")).values()
        assert [*labels] == ["dog", "cat", "dog"]


def test_decisions_follow_a_class_that_the_source_renames():
    decided = [about(PETS, "train/cat/a", "relabel", "dog"), about_class("cat", "relabel", "puss")]
    source = {path.replace("cat/", "Cat/").replace("dog/", "Dog/"): c for path, c in PETS.items()}
    followed = about_class("cat", "renamed", "Cat"), about_class("dog", "renamed", "Dog")
    assert [*left(source, *decided, *followed).values()] == ["Dog", "puss", "Dog"]


SOURCE = {f"train/{label}/{n}": f"{n % 4}" for n, label in enumerate("aabbabb")}
STEPS = st.lists(
    st.tuples(
        st.sampled_from(list(SOURCE)),
        st.sampled_from(["keep", "drop", "relabel", "undo"]),
        st.sampled_from("abc"),
    ),
    max_size=12,
)


@given(STEPS)
def test_step_by_step_equals_a_replay_and_a_literal_account_of_each_file(steps):
    batches = [about(SOURCE, *step, name=str(n)) for n, step in enumerate(steps)]
    outcome = Outcome.of(images_of(SOURCE), Rules([]))
    labels, dropped = {path: file(path).label for path in SOURCE}, set()
    for batch, (path, decision, label) in zip(batches, steps, strict=True):
        outcome.update(outcome.rules.add(batch))
        dropped = dropped | {path} if decision == "drop" else dropped - {path}
        labels[path] = {"relabel": label, "undo": file(path).label}.get(decision, labels[path])
    expected = {path: label for path, label in labels.items() if path not in dropped}
    assert shown(SOURCE, outcome) == left(SOURCE, *batches) == expected
    moved = {path.replace("train/", "val/"): content for path, content in SOURCE.items()}
    assert [*left(moved, *batches).values()] == [*expected.values()]


@given(STEPS.filter(len), st.data())
def test_a_reverted_batch_is_as_though_it_had_never_been(steps, data):
    batches = [about(SOURCE, *step, name=str(n)) for n, step in enumerate(steps)]
    gone = data.draw(st.sampled_from(batches))
    revert, again = Batch(reverts=gone.name, name="r"), Batch(reverts="r", name="s")
    assert left(SOURCE, *batches, revert) == left(SOURCE, *(b for b in batches if b is not gone))
    assert left(SOURCE, *batches, revert, again) == left(SOURCE, *batches)
