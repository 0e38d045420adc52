"""The report, as a real browser shows it."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect
from small_stores import Row, commit_rows, rows_of

from typica import api
from typica.errors import TypicaError
from typica.storage.originals import Originals

# Decodes every picture, those inside the plots too, and counts them.
PICTURES = """async () => {
  const nodes = [...document.querySelectorAll("img, image")];
  await Promise.all(nodes.map((node) => {
    const image = new Image();
    image.src = node.getAttribute("src") ?? node.getAttribute("href");
    return image.decode();
  }));
  return nodes.length;
}"""
# The text that is too small to read, or that its box cuts off.
UNREADABLE = """() => [...document.querySelectorAll("main *")].filter((node) =>
  !node.children.length && node.textContent && (parseFloat(getComputedStyle(node).fontSize) < 11
    || (node instanceof HTMLElement && node.clientWidth && node.scrollWidth > node.clientWidth + 1))
).map((node) => node.textContent)"""


def written(store, folder):
    api.report(store, folder / "report.html")
    return (folder / "report.html").as_uri()


@pytest.fixture(scope="module")
def report(faulty, tmp_path_factory):
    return written(faulty, tmp_path_factory.mktemp("report"))


def test_every_page_shows_on_a_phone_and_users_text_stays_text(opened, report, names):
    texts = {}
    with opened(report, offline=True, viewport={"width": 390, "height": 800}) as page:
        for title in page.locator(".links a > span").all_text_contents():
            page.get_by_role("button", name="Menu").click()
            page.locator(".links a").filter(has=page.get_by_text(title, exact=True)).click()
            expect(page.locator("h1")).to_have_text("store" if title == "Overview" else title)
            page.evaluate(PICTURES)
            assert page.evaluate(UNREADABLE) == []
            assert page.evaluate("document.documentElement.scrollWidth") <= 390
            assert page.get_by_role("button", name="Drop", exact=True).count() == 0
            texts[title] = page.inner_text("main")
            assert "could not be shown" not in texts[title]
            assert "not in the report" not in texts[title]
    assert all(name in texts["Failed files"] for name in names)
    assert "Are hound and dog one class?" in texts["Overlapping classes"]
    assert "Is cat two things?" in texts["Mixed classes"]
    assert "Is junk a class?" in texts["Incoherent classes"]
    assert "train/fox/0.jpg" in texts["Dark"]
    assert "2 exact copies, in train and val" in texts["Leaks"]


def test_classes_are_found_by_name_enlarged_and_kept_over_a_reload(opened, report, names):
    with opened(f"{report}#classes", offline=True) as page:
        expect(page.locator(".detail h2")).to_have_text(names[0])
        page.get_by_role("searchbox").fill("zebra")
        expect(page.locator(".choices")).to_have_text("Nothing matches “zebra”.")
        page.get_by_role("searchbox").fill(" Gold-fish ")
        expect(page.locator(".detail h2")).to_have_text("goldfish")
        page.reload()
        summary = "n01443537 · 30 images in all splits · 100% recognised · 0 with a finding"
        expect(page.locator(".detail .heading p")).to_have_text(summary)
        expect(page.locator(".plot circle, .plot image")).to_have_count(30)
        expect(page.locator(".plot .bars")).to_have_count(8)
        assert page.evaluate(PICTURES) > 20

        page.get_by_role("listbox").press("ArrowUp")
        expect(page.locator(".detail h2")).to_have_text("fox")
        page.get_by_role("button", name=names[1]).press("Enter")
        expect(page.locator(".viewer .path")).to_have_text(f"train/{names[1]}")
        assert page.locator(".viewer .stage img").bounding_box()["width"] > 300
        page.keyboard.press("Escape")
        page.get_by_role("option", name="junk").click()
        expect(page.locator(".detail .heading")).to_contain_text("little in common")
        assert "recognised" not in page.inner_text(".detail .heading")


def test_moves_and_relabels_show_the_old_value(opened, report):
    with opened(f"{report}#changes?tab=moved", offline=True) as page:
        expect(page.locator(".rows .path")).to_have_text("train/cat/0.jpg → train/moved.jpg")
        page.get_by_role("button", name="Relabelled").click()
        expect(page.locator(".rows b")).to_have_text("cat → elk")


@pytest.mark.parametrize(("label", "count"), [("cat", 1), ("", 12)])
def test_one_class_or_none_with_no_pictures_is_shown_by_name(opened, tmp_path, label, count):
    commit_rows(tmp_path / "store", {"train": rows_of(label, count)})
    with opened(written(tmp_path / "store", tmp_path), offline=True) as page:
        expect(page.locator("main")).to_contain_text("one class")
        page.get_by_role("link", name="Classes").first.click()
        expect(page.locator(".portrait")).to_contain_text(f"{label}/0.jpg")
        assert page.evaluate(PICTURES) == 0


def test_a_thousand_classes_of_heavy_thumbnails_stay_under_50_mb(opened, tmp_path, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    Image.fromarray(noise).save(jpeg := io.BytesIO(), "JPEG", quality=90)
    rows = [row for number in range(1001) for row in rows_of(f"class {number}", 13)]
    assert len(rows) * len(jpeg.getvalue()) > 50e6
    commit_rows(tmp_path / "store", {"train": rows})
    # They are given afterwards, since a run would take minutes to compare so many equal pictures.
    monkeypatch.setattr(Originals, "has_pictures", True)
    monkeypatch.setattr(Originals, "thumbnails", lambda _, at: [jpeg.getvalue()] * len(at))
    with opened(written(tmp_path / "store", tmp_path) + "#classes", offline=True) as page:
        expect(page.locator("aside")).to_contain_text("only the 1,000 classes")
        page.get_by_role("listbox").press("End")
        expect(page.locator(".choice")).to_have_count(1000)
        assert page.locator("aside :is(a, button, input, select, [tabindex])").count() == 3
    assert 20e6 < (tmp_path / "report.html").stat().st_size < 50e6


def test_duplicates_are_paired_once_and_leaks_come_first(tmp_path):
    cats = rows_of("cat", 20)

    def twin(path, content, spread=0.001):
        return Row(path, "cat", content, "a picture", spread)

    splits = {
        "val": [twin("near.jpg", "resized"), replace(cats[1], path="twice.jpg", label="")],
        "train": [*cats, replace(cats[0], path="copy.jpg"), twin("original.jpg", "original")],
    }
    commit_rows(tmp_path / "store", splits)
    counts = api.duplicates(tmp_path / "store", tmp_path / "pairs.csv")
    found = pd.read_csv(tmp_path / "pairs.csv")
    assert found[["path", "other_path"]].to_numpy().tolist() == [
        ["twice.jpg", "cat/1.jpg"],
        ["near.jpg", "original.jpg"],
        ["cat/0.jpg", "copy.jpg"],
    ]
    assert found.identical.tolist() == [True, False, True]
    assert (counts.across_splits, counts.labels_differ) == (2, 0)


def test_a_report_replaces_only_an_html_file(tmp_path):
    commit_rows(tmp_path, {"train": rows_of("cat", 2)})
    with pytest.raises(TypicaError, match=r"\.html"):
        api.report(tmp_path, tmp_path / "zarr.json")
