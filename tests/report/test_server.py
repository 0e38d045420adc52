"""What the review server refuses, and the command that starts it."""

import json
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest
from small_stores import apply_decisions

from typica import api
from typica.errors import TypicaError


@contextmanager
def client_of(store):
    """A client that has the token, and that names the scene which the server shows at first."""
    with api.review(store) as app:
        url = httpx.URL(app.url)
        with httpx.Client(
            base_url=url.copy_with(query=None), params=url.params, trust_env=False
        ) as client:
            client.params = client.params.set("scene", client.get("status").json()["scene"])
            yield client


def test_nothing_is_answered_without_the_token_or_to_another_name(store):
    drop = {"images": [[0, "drop"]]}
    requests = [("GET", path) for path in ("", "status", "thumbnails/0", "originals/0", "other")]
    requests += [("POST", path) for path in ("views/about", "decisions", "jobs/update")]
    with client_of(store) as client:
        right = client.params
        for method, path in requests:
            for wrong in (right.remove("token"), right.set("token", ""), right.set("token", "é")):
                client.params = wrong
                assert client.request(method, path, json=drop).status_code == 403
            client.params = right
            renamed = client.request(method, path, json=drop, headers={"Host": "other.test"})
            assert renamed.status_code == 403
        page = client.get("")
    assert page.headers["Referrer-Policy"] == "no-referrer"
    assert "Set-Cookie" not in page.headers
    assert "default-src 'none'" in page.text
    assert api.open_decisions(store).empty


def test_only_the_collections_images_and_sound_decisions_are_taken(store):
    with client_of(store) as client:
        assert client.get("thumbnails/0").headers["Content-Type"] == "image/jpeg"
        for path in (
            "thumbnails/99999",
            "originals/99999",
            "originals/-1",
            "originals/..%2Fzarr.json",
        ):
            assert client.get(path).status_code in (400, 404)
        for image in (
            [-1, "drop"],
            [0.5, "drop"],
            [0, "burn"],
            [0, "relabel", " "],
            [0, "relabel", 5],
        ):
            assert (
                client.post("decisions", json={"images": [[1, "drop"], image]}).status_code == 400
            )
    assert api.open_decisions(store).empty


def test_a_stale_page_never_decides_on_the_wrong_image(store):
    first, second = api.open_table(store).path[:2]
    with client_of(store) as client:
        assert client.post("decisions", json={"images": [[0, "drop"]]}).is_success
        apply_decisions(store)  # Every position moves up by one.
        assert client.post("decisions", json={"images": [[1, "drop"]]}).is_success
        assert client.get("status").json()["scene"] != client.params["scene"]
        assert client.post("decisions", json={"images": [[2, "drop"]]}).status_code == 409
        assert client.get("thumbnails/2").status_code == 409
    assert set(api.open_decisions(store).path) == {first, second}


def test_a_taken_port_is_named_and_a_freed_one_can_be_used_again(faulty):
    with api.review(faulty) as app:
        port = httpx.URL(app.url).port
        assert httpx.get(app.url, trust_env=False).is_success
        with pytest.raises(TypicaError, match=f"port {port} cannot be used"):
            api.review(faulty, port)
    with api.review(faulty, port) as again:
        assert httpx.get(app.url, trust_env=False).status_code == 403
        assert httpx.get(again.url, trust_env=False).is_success


@pytest.mark.slow
def test_the_command_prints_its_address_needs_no_prefect_and_ends_when_asked(faulty):
    script = (
        "import sys, json; from typica.cli import main\n"
        "main(sys.argv[1:], standalone_mode=False); print(json.dumps(list(sys.modules)))"
    )
    command = [sys.executable, "-P", "-c", script, "review", faulty]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = next(
                found[0] for line in process.stdout if (found := re.search(r"http\S+", line))
            )
            assert httpx.get(url, trust_env=False).is_success
        finally:
            process.send_signal(signal.SIGTERM)
        modules = set(json.loads(process.stdout.readlines()[-1]))
    assert process.returncode == 0
    assert not modules & {"prefect", "dask", "torch", "matplotlib", "sklearn"}
