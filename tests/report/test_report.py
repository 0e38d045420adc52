"""The report, as a real browser shows it."""

import io
import shutil
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from small_stores import Row, commit_rows, plain_jpeg, rows_of

from typica import api
from typica.errors import TypicaError

SCRIPT = "<script>alert(1)</script>"
MARKUP = '"><img src=x onerror=alert(1)><!--<script>.jpg'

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


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@contextmanager
def opened(browser, store):
    """Yield the store's report; then check that it logged, asked and fetched nothing."""
    file = store.with_suffix(".html")
    api.report(store, file)
    page, events, requests = browser.new_page(offline=True), [], []
    for event in ("console", "pageerror"):
        page.on(event, lambda found: events.append(str(found)))
    page.on("dialog", lambda dialog: (events.append("dialog"), dialog.dismiss()))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file.as_uri())
    yield page
    assert not any(word in page.inner_text("main") for word in ("NaN", "undefined", "None"))
    page.close()
    assert events == []
    assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()]


@pytest.mark.slow
def test_the_whole_report_shows_and_users_text_stays_text(browser, tmp_path):
    store, cats = tmp_path / "store", rows_of("cat", 40)
    train = [*cats, *rows_of(SCRIPT, 30)]
    commit_rows(store, {"train": train}, thumbnail=plain_jpeg)
    splits = {
        "train": [*train, Row(MARKUP, "cat", "wrong", SCRIPT)],
        "val": [cats[0]],
        "new": [Row("stray.jpg", "", "stray", "cat")],
    }
    summary = {"failed": 1, "failures": [{"path": MARKUP, "reason": SCRIPT}]}
    commit_rows(store, splits, thumbnail=plain_jpeg, summary=summary)

    with opened(browser, store) as page:
        assert page.inner_text("#detail h3") == SCRIPT
        assert page.evaluate(PICTURES) > 20
        assert page.locator("script").count() == 2
        assert page.locator("#labels figcaption b").all_inner_texts() == [SCRIPT]
        assert page.locator("#failed td").all_inner_texts() == [MARKUP, SCRIPT]
        assert "Exact copy · across splits" in page.inner_text("#duplicates")
        assert "stray.jpg" in page.inner_text("#unlabelled")
        assert MARKUP in page.inner_text("#changes")

        page.click("#list button[title=cat]")
        assert "41 images · 98% recognised · 1 in doubt" in page.inner_text("#detail .heading")
        assert page.locator(".atypical .strip img").first.get_attribute("alt") == MARKUP
        assert page.locator("#detail circle, #detail image").count() == 41
        assert page.locator("#detail .bars").count() == 8
        assert page.evaluate(PICTURES) > 20

        page.fill("#search", "SCRIPT")
        assert page.locator("#list button").count() == 1
        assert page.inner_text("#detail h3") == SCRIPT


@pytest.mark.slow
def test_a_sick_class_is_not_called_recognised(browser, tmp_path):
    def like(looks, label, count):
        return [Row(f"{looks}{n}.jpg", label, f"{label}{looks}{n}", looks) for n in range(count)]

    train = [row for name in ("cat", "dog", "elk", "fox") for row in rows_of(name, 30)]
    junk = [Row(f"{n}.jpg", "junk", f"junk{n}", f"stray{n}") for n in range(20)]
    train += [*like("kangaroo", "cat", 12), *like("dog", SCRIPT, 30), *junk]

    def image(row):
        noise = np.random.default_rng(list(row.digest)).integers(256, size=(16, 16))
        noise = np.kron(noise, np.ones((3, 3), int))
        return (noise // (5 if row.path == "fox/0.jpg" else 1)).astype(np.uint8)

    commit_rows(tmp_path / "store", {"train": train}, image=image)
    with opened(browser, tmp_path / "store") as page:
        faults = {"cat": "two things", "dog": f"overlaps with {SCRIPT}", "junk": "little in common"}
        for name, fault in faults.items():
            page.click(f"#list button[title={name}]")
            assert fault in page.inner_text("#detail .heading")
            assert "recognised" not in page.inner_text("#detail .heading")
        page.click("#list button[title=elk]")
        assert "100% recognised" in page.inner_text("#detail .heading")
        assert page.locator("#list .fault").count() == 4
        assert f"Are {SCRIPT} and dog one class?" in page.inner_text("#overlapping_classes")
        assert page.inner_text("#mixed_class").count("kangaroo") == 6
        assert "fox/0.jpg" in page.inner_text("#dark")
        assert page.evaluate(PICTURES) > 36


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 12])
def test_one_class_with_no_pictures_is_shown_by_name(browser, tmp_path, count):
    commit_rows(tmp_path / "store", {"train": rows_of("cat", count)})
    with opened(browser, tmp_path / "store") as page:
        assert page.evaluate(PICTURES) == 0
        assert "cat/0.jpg" in page.inner_text("#detail")
        assert "With one class" in page.inner_text("#labels")


@pytest.mark.slow
def test_a_thousand_classes_of_heavy_thumbnails_stay_under_50_mb(browser, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    Image.fromarray(noise).save(jpeg := io.BytesIO(), "JPEG", quality=90)
    rows = [row for number in range(1001) for row in rows_of(f"class {number}", 13)]
    assert len(rows) * len(jpeg.getvalue()) > 50e6
    commit_rows(tmp_path / "store", {"train": rows}, thumbnail=lambda row: jpeg.getvalue())
    with opened(browser, tmp_path / "store") as page:
        assert page.locator("#list button").count() == 1000
        assert "Only the 1,000 classes" in page.inner_text("#picker")
    assert (tmp_path / "store.html").stat().st_size < 50e6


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
