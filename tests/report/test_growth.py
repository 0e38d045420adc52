"""The pages of new images, unseen classes and the search by text."""

import shutil

from playwright.sync_api import expect
from small_stores import Row, apply_decisions, commit_rows, plain_jpeg, rows_of

from typica import api

ANIMALS = ("cat", "dog", "elk", "fox")


def test_confident_labels_are_accepted_and_a_named_group_becomes_a_class(opened, tmp_path, names):
    store, train = tmp_path / "store", [row for name in ANIMALS for row in rows_of(name, 30)]
    looks = [*ANIMALS * 6, *["yak"] * 15]
    new = [Row(f"{name}{n}.jpg", "", f"new{n}", name) for n, name in enumerate(looks)]
    commit_rows(store, {"train": train, "new": new}, thumbnail=plain_jpeg)
    api.report(store, tmp_path / "report.html")
    with opened(f"{(tmp_path / 'report.html').as_uri()}#batch") as page:
        page.get_by_role("option", name="Proposed class 1").click()
        expect(page.locator(".grid .tile")).to_have_count(15)

    with api.review(store) as app, opened(f"{app.url}#batch") as page:
        page.get_by_role("button", name="Accept all").click()
        expect(page.get_by_role("option", name="Confident labels")).to_have_count(0)
        page.get_by_role("option", name="Proposed class 1").click()
        page.get_by_role("button", name="Name this class").click()
        page.keyboard.type(names[0])
        page.keyboard.press("Enter")
        expect(page.get_by_role("option", name="Proposed class 1")).to_have_count(0)
    decided = api.open_decisions(store)
    assert len(decided) > 30
    assert decided.label.tolist() == decided.path.str[:3].replace("yak", names[0]).tolist()
    assert names[0] in apply_decisions(store).classes


def test_an_unseen_class_has_its_accuracy_and_its_images(opened, services, tmp_path):
    store, train = tmp_path / "store", [row for name in ANIMALS for row in rows_of(name, 30)]
    val = [row for name in (*ANIMALS, "wolf") for row in rows_of(name, 12, "val")]
    commit_rows(store, {"train": train, "val": val}, thumbnail=plain_jpeg)
    groups = "class,group\ndog,canine\nfox,canine\nwolf,canine\ncat,other\nelk,other\n"
    (tmp_path / "groups.csv").write_text(groups)
    api.zeroshot_fit(store, tmp_path / "groups.csv", unlabelled="val")
    api.report(store, tmp_path / "report.html")
    with opened(f"{(tmp_path / 'report.html').as_uri()}#unseen") as page:
        expect(page.locator(".detail h2")).to_have_text("wolf")
        expect(page.locator(".detail header")).to_contain_text("% of its 12 labelled images")
        assert set(page.locator(".grid b").all_inner_texts()) == {"wolf"}
        page.locator(".grid .tile").first.click()
        expect(page.locator(".viewer .path")).to_contain_text("val/wolf/")


def test_the_search_box_offers_its_preparation_and_then_finds(opened, finished, tmp_path):
    store = shutil.copytree(finished / "out", tmp_path / "out")
    with api.review(store) as app, opened(app.url) as page:
        page.keyboard.press("/")
        page.keyboard.type("the letter X")
        page.keyboard.press("Enter")
        expect(page.get_by_role("button", name="Prepare the search")).to_be_visible()
        api.prepare_search(store)
        expect(page.locator(".grid .tile")).to_have_count(48, timeout=120_000)
        assert page.locator(".grid b").all_inner_texts()[:8] == ["cross"] * 8
