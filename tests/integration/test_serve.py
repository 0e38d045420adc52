"""`typica serve` with its own lasting server, from the first scheduled run to a restart."""

import json
import shutil
import signal
import stat
from datetime import datetime
from functools import partial
from itertools import pairwise

import httpx
import psutil
import pytest
from playwright.sync_api import sync_playwright
from processes_kit import INJECTED, alive, free_port, recording_proxy, started, wait_for
from shapes import draw_shape
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from typica import api
from typica.errors import TypicaError


@pytest.fixture
def proxy():
    with recording_proxy() as (env, requests):
        yield env
    assert requests == []


def assert_closed_to_strangers(port):
    for login in (None, ("typica", "guess")):
        answer = httpx.post(f"http://127.0.0.1:{port}/api/deployments/filter", auth=login)
        assert answer.status_code == 401
    for path in ("events/in", "events/out", "logs/out", "task_runs/subscriptions/scheduled"):
        for protocols in (None, ["prefect"]):
            url = f"ws://127.0.0.1:{port}/api/{path}"
            with pytest.raises(WebSocketException), connect(url, subprotocols=protocols) as socket:
                socket.send(json.dumps({"type": "auth", "token": None}))
                socket.recv(60)


def assert_the_browser_signs_in(port, password):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        return
    quiet = ["--disable-background-networking"]
    quiet += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=quiet).new_page()
        page.set_default_timeout(120_000)
        page.goto(f"http://127.0.0.1:{port}/deployments")
        page.locator("input[type=password]").fill(password)
        page.keyboard.press("Enter")
        page.get_by_text("zeroshot-fit").first.wait_for()


@pytest.mark.timeout(600)
def test_a_schedule_fires_fails_is_cancelled_and_survives_a_restart(photos, tmp_path, proxy):
    port, log, store = free_port(), tmp_path / "log", tmp_path / "out"
    command = ["typica", "serve", photos, "--store", store, "--model", "gist", "--workers", 1]
    command += ["--interval", 5, "--port", port]
    home = tmp_path / "home"
    env = proxy | {"PREFECT_HOME": str(home), "PYTHONPATH": INJECTED}
    server = httpx.Client(base_url=f"http://127.0.0.1:{port}/api", timeout=60)

    def runs(*states):
        wanted = {"flow_runs": {"state": {"type": {"any_": states}}}, "sort": "START_TIME_ASC"}
        return [r for r in server.post("flow_runs/filter", json=wanted).json() if r["start_time"]]

    def stories():
        found = server.post("artifacts/filter", json={"sort": "CREATED_DESC"}).json()
        return [artifact["data"] for artifact in found if artifact["key"] == "what-changed"]

    with started(*command, log=log, **env) as serving:
        wait_for(lambda: "Serving" in log.read_text() or serving.poll())
        assert f"The Prefect UI is at http://127.0.0.1:{port}" in log.read_text()
        assert f"Sign in with the whole line in {home / 'password'}" in log.read_text()
        password = (home / "password").read_text().strip()
        server.auth = tuple(password.split(":"))
        private = [home, home / "password", *home.glob("prefect.db*")]
        assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in private)
        assert_closed_to_strangers(port)
        assert_the_browser_signs_in(port, password)
        assert "<html" in httpx.get(f"http://127.0.0.1:{port}", follow_redirects=True).text
        assert server.get("health", headers={"Host": "rebound.example"}).status_code == 400
        deployments = server.post("deployments/filter").json()
        assert len(deployments) == 4
        assert all(
            field.get("description")
            for deployment in deployments
            for field in deployment["parameter_openapi_schema"]["properties"].values()
        )

        assert "Extracted 48 " in wait_for(stories)[0]
        draw_shape("cross", 77).save(tmp_path / "new.png")
        (tmp_path / "new.png").rename(photos / "train/cross/new.png")
        wait_for(lambda: any("Extracted 1 " in s and "New: 1 image" in s for s in stories()))

        (photos / "train/cross/.hold").touch()
        draw_shape("cross", 78).save(photos / "train/cross/waits.png")
        mark = wait_for(lambda: list(photos.glob("train/cross/.waiting-*")))[0]
        worker, (running,) = psutil.Process(int(mark.name.split("-")[1])), runs("RUNNING")
        family = psutil.Process(serving.pid).children(recursive=True)
        visible = [log.read_text(), running, server.post("logs/filter").text]
        assert password not in str(
            [*visible, *(p.as_dict(["cmdline"]) for p in family if alive(p))]
        )
        photos.rename(tmp_path / "unmounted")
        (photos / "train/cross").mkdir(parents=True)
        (photos / "train/cross/.hold").touch()
        cancel = {"state": {"type": "CANCELLING"}}
        server.post(f"flow_runs/{running['id']}/set_state", json=cancel).raise_for_status()
        wait_for(lambda: not alive(worker) and runs("CANCELLED"))
        assert "holds no images" in wait_for(lambda: runs("FAILED"))[0]["state"]["message"]
        times = [
            [datetime.fromisoformat(run[edge]) for edge in ("start_time", "end_time")]
            for run in runs("COMPLETED", "FAILED")
        ]
        assert all(earlier[1] <= later[0] for earlier, later in pairwise(times))
        for deployment in deployments:
            yearly = [{"schedule": {"cron": "0 0 1 1 *"}, "active": False}]
            add = partial(server.post, f"deployments/{deployment['id']}/schedules", json=yearly)
            wait_for(lambda add=add: add().is_success)  # A busy SQLite database answers 503.

        family = psutil.Process(serving.pid).children(recursive=True)
        serving.send_signal(signal.SIGINT)
        assert serving.wait(100) == 0
        wait_for(lambda: not any(map(alive, family)))
    assert "Traceback" not in log.read_text()
    assert api.status(store).images == 49

    shutil.rmtree(photos)
    (tmp_path / "unmounted").rename(photos)
    with started(*command, log=log, **env) as serving:
        wait_for(lambda: "Serving" in log.read_text() or serving.poll())
        again = server.post("deployments/filter").json()
        assert {d["id"] for d in again} == {d["id"] for d in deployments}
        active = sorted(s["active"] for d in again for s in d["schedules"])
        assert active == [False, False, False, False, True]
        assert runs("COMPLETED")
    server.close()


@pytest.mark.parametrize(
    "schedule",
    [{}, {"cron": "nightly"}, {"cron": "0 2 * * *", "timezone": "Paris"}, {"interval": -1}],
)
def test_a_bad_schedule_is_refused(schedule, photos, tmp_path):
    with pytest.raises(TypicaError, match="schedule"):
        api.serve(photos, tmp_path / "out", **schedule)
