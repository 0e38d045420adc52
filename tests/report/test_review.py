"""The review app: the real server in a real browser."""

import shutil
from contextlib import contextmanager

import pytest
from checkout import ROOT
from playwright.sync_api import expect
from small_stores import apply_decisions

from typica import api


@pytest.fixture
def reviewing(opened):
    @contextmanager
    def review(store, page, **settings):
        with api.review(store) as app, opened(f"{app.url}#{page}", **settings) as opened_page:
            yield opened_page

    return review


def decided(page, store):
    """The decisions in force, once the page has saved them, by path or class."""
    expect(page.locator(".status")).not_to_contain_text("Saving")
    rows = api.open_decisions(store).to_dict("records")
    return {r["path"] or r["class"]: f"{r['decision']} {r['label']}".strip() for r in rows}


def go(page, address):
    page.evaluate(
        "(hash) => { document.querySelector('main').replaceChildren(); location.hash = hash }",
        address,
    )
    page.wait_for_selector("main:not([inert]) > div")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_each_key_decides_and_a_restart_keeps_the_decisions(reviewing, store, names):
    queue = api.findings(store, kind="wrong_label")
    paths, likelier = queue.path.tolist(), queue.suggested_label.tolist()
    assert len(paths) == 5
    with reviewing(store, "queue?kind=wrong_label") as page:
        expect(page.locator(".single .path")).to_have_text(f"train/{paths[0]}")
        expect(page.locator(".context .strip")).to_have_count(3)
        expect(page.locator(".stage")).to_contain_text("Thumbnail")  # This store has no source.
        press(page, "a", "k", "d", "c")
        page.keyboard.type(" gold-fish")
        press(page, "Enter", "d", "u")
        expect(page.locator(".single .path")).to_have_text(f"train/{paths[4]}")
        answers = [f"relabel {likelier[0]}", "keep", "drop", "relabel n01443537"]
        assert decided(page, store) == dict(zip(paths, answers, strict=False))

        press(page, "ArrowLeft", "ArrowLeft", "k")  # To answer again replaces the answer.
        assert decided(page, store)[paths[2]] == "keep"
        press(page, "d")
        expect(page.locator("main")).to_contain_text("This queue is done")
        assert decided(page, store)[paths[4]] == "drop"

    with reviewing(store, "decisions") as page:
        expect(page.locator(".tabs")).to_have_text("Dropped1Relabelled2Kept2Classes0")
        page.locator(".grid .tile").focus()
        press(page, "u")
        assert paths[4] not in decided(page, store)
        go(page, "queue?kind=wrong_label")
        expect(page.locator(".bar .count")).to_have_text("1 of 1")


def test_a_selection_is_decided_and_undone_as_one(reviewing, store):
    queue = api.findings(store, kind="wrong_label")
    with reviewing(store, "queue?kind=wrong_label") as page:
        press(page, "g")
        expect(page.locator(".grid .tile:focus")).to_have_count(1)
        press(page, "Space", "Shift+ArrowRight", "Shift+ArrowRight", "a")
        accepted = dict(zip(queue.path[:3], "relabel " + queue.suggested_label[:3], strict=True))
        assert decided(page, store) == accepted
        press(page, "s", "d")
        assert decided(page, store) == accepted | dict.fromkeys(queue.path[3:], "drop")
        press(page, "Control+z", "Control+z")
        assert decided(page, store) == {}

        go(page, "classes?name=elk&tab=train&first=atypical")
        expect(page.locator(".grid .tile").first).to_contain_text("cat?")
        page.locator(".gallery .end").scroll_into_view_if_needed()
        expect(page.locator(".grid .tile")).to_have_count(71)
        page.get_by_role("button", name="Select all").click()
        press(page, "c")
        page.keyboard.type("<b>moose")
        press(page, "Enter")
        assert list(decided(page, store).values()) == ["relabel <b>moose"] * 71


def test_accepting_means_what_each_kind_needs(reviewing, store):
    with reviewing(store, "queue?kind=duplicate") as page:
        expect(page.locator(".question h2")).to_have_text("2 exact copies, in train and val")
        expect(page.locator(".copy .facts").first).to_contain_text("48 × 48 px")  # noqa: RUF001
        press(page, "k")
        keeper, copy = page.locator(".copy .path").all_inner_texts()
        press(page, "2", "a")
        found = decided(page, store)
        assert (found[keeper.removeprefix("train/")], found["leak.jpg"]) == ("drop", "keep")
        assert copy.removeprefix("train/") not in found

        for kind in ("dark", "incoherent_class", "overlapping_classes", "mixed_class"):
            go(page, f"queue?kind={kind}")
            press(page, "a")
        page.keyboard.type("袋鼠")
        press(page, "Enter")
        found = decided(page, store)
        assert (found["fox/0.jpg"], found["junk"], found["hound"]) == (
            "drop",
            "drop",
            "relabel dog",
        )
        assert [found[f"kangaroo{n}.jpg"] for n in range(12)] == ["relabel 袋鼠"] * 12


def test_classes_are_renamed_kept_dropped_and_restored(reviewing, store, names):
    with reviewing(store, "queue?kind=mixed_class") as page:
        press(page, "k")
        go(page, "classes?name=fox")
        page.get_by_role("button", name="Rename or merge").click()
        page.keyboard.type(names[1])
        press(page, "Enter")
        expect(page.locator(".detail h2")).to_have_text(names[1])
        expect(page.locator(".plot .bars")).to_have_count(8)
        page.get_by_role("option", name="elk").click()
        expect(page.locator(".detail h2")).to_have_text("elk")
        page.get_by_role("button", name="Drop the class").click()
        assert decided(page, store) == {"cat": "keep", "fox": f"relabel {names[1]}", "elk": "drop"}
        go(page, "decisions?tab=classes")
        page.locator(".rows li", has_text="elk").get_by_role("button").click()
        assert "elk" not in decided(page, store)


def test_a_failed_save_is_shown_and_can_be_tried_again(reviewing, store):
    with reviewing(store, "queue?kind=dark") as page:
        (store / "decisions").write_text("A file is in the folder's place.")
        press(page, "d")
        expect(page.locator(".alert").first).to_contain_text("Not saved: Dropped")
        expect(page.locator(".meter")).to_contain_text("0 of 1")
        (store / "decisions").unlink()
        page.locator(".alert").get_by_role("button", name="Try again").click()
        assert decided(page, store) == {"fox/0.jpg": "drop"}


def test_another_reviewer_and_a_new_commit_are_noticed(reviewing, store):
    queue = api.findings(store, kind="wrong_label")
    with reviewing(store, "queue?kind=wrong_label") as page:
        api.decide(store, queue[["split", "path"]][1:3].assign(decision="drop"))
        expect(page.locator(".meter")).to_contain_text("2 of 5")
        press(page, "k")
        expect(page.locator(".single .path")).to_have_text(f"train/{queue.path[3]}")
        press(page, "m")
        expect(page.locator(".grid .tile").first).to_be_visible()
        apply_decisions(store)
        expect(page.locator("main")).to_contain_text("an image of the earlier results")
        expect(page.locator(".status")).to_contain_text("up to date")


def test_confusions_the_map_and_likenesses_open_their_images(reviewing, store):
    with reviewing(store, "confusions?label=fox&predicted=elk") as page:
        expect(page.locator(".grid .tile")).to_have_count(3)
        page.locator(".grid .tile").first.click()
        expect(page.locator(".viewer .path")).to_contain_text("train/elk")
        press(page, "a")
        assert list(decided(page, store).values()) == ["relabel elk"]

        go(page, "classes?name=elk&tab=val")
        page.locator(".grid .tile").first.click()
        expect(page.locator(".viewer .path")).to_contain_text("val/elk")
        press(page, "m")
        expect(page.locator("h1")).to_have_text("More like this")
        assert page.locator(".grid b").all_inner_texts()[:10].count("elk") >= 8
        page.get_by_role("button", name="val").click()
        expect(page.locator(".grid b")).to_have_text(["elk", "elk", "elk", "fox"])

        go(page, "map")
        box = page.locator("canvas").bounding_box()
        page.mouse.move(box["x"] + 6, box["y"] + 6)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] - 6, box["y"] + box["height"] - 6)
        page.mouse.up()
        expect(page.locator(".gallery .end")).to_have_text(
            f"{api.status(store).images} images in all."
        )


def test_the_button_updates_the_results_or_shows_why_not(reviewing, finished, tmp_path):
    store = shutil.copytree(finished / "out", tmp_path / "out")
    with reviewing(store, "classes?name=cross&tab=train") as page:
        page.locator(".grid .tile").first.click()
        expect(page.locator(".viewer .stage img[src^=originals]")).to_have_js_property(
            "naturalWidth", 48
        )
        press(page, "d", "Escape")
        assert len(decided(page, store)) == 1

        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYTHONHOME", str(tmp_path))  # The child then finds no standard library.
            page.get_by_role("button", name="Update results").click()
            expect(page.locator(".alert")).to_contain_text("The results could not be updated")
        page.locator(".alert").get_by_role("button", name="Try again").click()
        expect(page.locator(".status")).to_contain_text("up to date", timeout=200_000)
        assert len(api.open_table(store)) == 35
        go(page, "changes?tab=dropped")
        expect(page.locator(".rows li")).to_contain_text(["train/cross/"])


def test_every_page_of_a_store_of_format_1_shows_or_says_what_it_lacks(reviewing, tmp_path):
    archive = ROOT / "tests/storage/store/formats/1-pixels.tar.xz"
    shutil.unpack_archive(archive, tmp_path, filter="data")
    store, texts = next(tmp_path.glob("*/commits")).parent, {}
    assert api.report(store, tmp_path / "report.html").images > 0
    with reviewing(store, "changes") as page:
        for address in page.locator(".links a").evaluate_all("(all) => all.map((a) => a.hash)"):
            go(page, address)
            texts[address] = page.inner_text("main")
    assert "before typica stored findings" in texts["#overview"]
    assert "no map" in texts["#map"]
    assert "Most typical" in texts["#classes"]
    assert [address for address, text in texts.items() if "could not be shown" in text] == []
