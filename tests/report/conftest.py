"""A real browser, and a store with a finding of every sort."""

import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from small_stores import Row, commit_rows, rows_of

expect.set_options(timeout=30_000)


def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


# No wider scope, since Playwright keeps an event loop running in this thread while it lasts.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    hosts = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", hosts]
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def opened(browser):
    """Opens an address. It then checks that no script failed, and that nothing else was asked."""

    @contextmanager
    def open_page(url, **settings):
        page, events, requests = browser.new_page(**settings), [], []
        page.on("pageerror", lambda error: events.append(error.stack))
        page.on("console", lambda said: "Failed to load" in said.text or events.append(said.text))
        page.on("dialog", lambda dialog: (events.append("dialog"), dialog.dismiss()))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        page.wait_for_selector("main > div")
        yield page
        assert page.locator("script").count() == 2
        assert not any(word in page.inner_text("body") for word in ("NaN", "undefined", "[object"))
        page.close()
        assert events == []
        home = url.partition("#")[0].partition("?")[0]
        assert [asked for asked in requests if not asked.startswith((home, "data:"))] == []

    return open_page


@pytest.fixture(scope="session")
def names():
    """A class and a path that hold HTML."""
    return "<script>alert(1)</script>", '"><img src=x onerror=alert(1)><!--<script>.jpg'


@pytest.fixture(scope="session")
def faulty(tmp_path_factory, names):
    """Two commits. Copy it before changing it, as `store` does."""
    script, markup = names
    url = tmp_path_factory.mktemp("faulty") / "store"

    def like(looks, label, count):
        return [Row(f"{looks}{n}.jpg", label, f"{label}{looks}{n}", looks) for n in range(count)]

    def image(row):
        noise = np.random.default_rng(list(row.digest)).integers(256, size=(16, 16))
        noise = np.kron(noise, np.ones((3, 3), int))
        return (noise // (5 if row.path == "fox/0.jpg" else 1)).astype(np.uint8)

    sound = [
        row for name in ("cat", "dog", "fox", "n01443537", script) for row in rows_of(name, 30)
    ]
    commit_rows(url, {"train": sound}, image=image)
    junk = [Row(f"{n}.jpg", "junk", f"junk{n}", f"stray{n}") for n in range(20)]
    train = [*sound[2:], *rows_of("elk", 70), *junk]
    train += [*like("kangaroo", "cat", 12), *like("dog", "hound", 25)]
    train += [Row("moved.jpg", "cat", "cat0", "cat"), Row("cat/1.jpg", "elk", "cat1", "cat")]
    train += [Row(markup, "fox", "wrong", script), *like("elk", "fox", 3)]
    train += [Row("fox/copy.jpg", "fox", "fox5", "fox")]
    val = [*rows_of("elk", 4, "other"), Row("leak.jpg", "fox", "fox6", "fox")]
    summary = {"failed": 1, "failures": [{"path": markup, "reason": script}]}
    commit_rows(url, {"train": train, "val": val}, image=image, summary=summary)
    return url


@pytest.fixture
def store(faulty, tmp_path):
    return shutil.copytree(faulty, tmp_path / "store")
