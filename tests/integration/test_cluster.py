"""Separately started processes, with mutual TLS, a Prefect password and a store on S3."""

import contextvars
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import dask.config
import httpx
import pytest
import s3fs
from collections_kit import assert_same_results
from distributed import Client, Security
from moto.server import ThreadedMotoServer
from prefect import settings
from processes_kit import INJECTED, free_port, started, wait_for

from typica import api
from typica.errors import TypicaError
from typica.storage.urls import resolve

LOGIN = ("tester", "s3cret-word")


def answers(url):
    try:
        return httpx.get(url).is_success
    except httpx.HTTPError:
        return False


@pytest.fixture(scope="module")
def site(services, tmp_path_factory):
    folder, s3 = tmp_path_factory.mktemp("site"), ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    keys, tls = Security.temporary(), {}
    for name, text in {"cert": keys.tls_ca_file, "key": keys.tls_client_key}.items():
        (folder / name).write_text(text)
        for role in ("client", "scheduler", "worker"):
            tls[f"distributed.comm.tls.{role}.{name}"] = str(folder / name)
    tls |= {"distributed.comm.tls.ca-file": str(folder / "cert")}
    tls |= {"distributed.comm.require-encryption": True}
    env = {f"DASK_{k.replace('.', '__').replace('-', '_').upper()}": str(v) for k, v in tls.items()}
    port, address = free_port(), f"tls://127.0.0.1:{free_port()}"
    url, loopback = f"http://127.0.0.1:{port}/api", ["--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        s3.start()
        stack.callback(s3.stop)
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{s3.get_host_and_port()[1]}")
        s3fs.S3FileSystem.clear_instance_cache()
        stack.callback(s3fs.S3FileSystem.clear_instance_cache)
        resolve("s3://stores")[0].mkdir("stores")

        def start(name, *command, **more):
            return stack.enter_context(started(*command, log=folder / name, **env, **more))

        start(
            *("server", "prefect", "server", "start", "--host", "127.0.0.1", "--port", port),
            "--no-ui",
            PREFECT_HOME=str(folder / "home"),
            PREFECT_SERVER_API_AUTH_STRING=":".join(LOGIN),
        )
        start("scheduler", "dask", "scheduler", "--host", address, "--no-dashboard", *loopback)
        worker = ["dask", "worker", address, "--host", "127.0.0.1", "--nthreads", 1, *loopback]
        start("plain", *worker, "--name", "plain")
        start("gpu", *worker, "--name", "gpu", "--resources", "GPU=1", PYTHONPATH=INJECTED)
        stack.enter_context(dask.config.set(tls))
        client = stack.enter_context(Client(address, set_as_default=False, timeout=120))
        client.wait_for_workers(2, timeout=120)
        wait_for(lambda: answers(f"{url}/health"))
        login = {settings.PREFECT_API_URL: url, settings.PREFECT_API_AUTH_STRING: ":".join(LOGIN)}
        stack.enter_context(settings.temporary_settings(login))
        yield SimpleNamespace(address=address, api=url, client=client, folder=folder)


def ask(site, kind, **filters):
    return httpx.post(f"{site.api}/{kind}/filter", json=filters, auth=LOGIN).json()


def test_a_cluster_gives_the_local_result_though_a_worker_is_killed(site, finished, photos):
    (photos / "train/cross/1.png").rename(photos / "train/cross/waits.png")
    (photos / "train/cross/|*broken*.png").write_bytes(b"junk")
    (hold := photos / "train/cross/.hold").touch()
    options = {"model": "gist", "scheduler": site.address}
    with ThreadPoolExecutor() as pool:
        run = pool.submit(
            contextvars.copy_context().run, api.run, photos, "s3://stores/a", **options
        )
        try:
            marks = wait_for(
                lambda: (run.done() and run.result()) or list(hold.parent.glob(".wait*"))
            )
            os.kill(int(marks[0].name.split("-")[1]), signal.SIGKILL)
        finally:
            hold.unlink()
    assert (run.result().images, run.result().failed) == (48, 1)
    (photos / "train/cross/waits.png").rename(photos / "train/cross/1.png")
    assert api.run(photos, "s3://stores/a", **options).extracted == 0
    assert_same_results("s3://stores/a", finished / "out")

    def extraction_logs():
        lines = [log["message"] for log in ask(site, "logs") if log["message"][:7] == "Worker "]
        return len(lines) > 1 and lines

    assert {line.split()[1] for line in wait_for(extraction_logs)} == {"gpu"}
    names = {task["name"] for task in ask(site, "task_runs")}
    assert {"circle and 2 more", "Features", "Prototypes"} <= names
    artifacts = {a["key"] or a["type"]: a["data"] for a in ask(site, "artifacts")}
    assert artifacts["progress"] == 100
    assert "&#124;&#42;broken&#42;.png" in artifacts["failed-files"]
    assert {"what-changed", "throughput"} <= artifacts.keys()
    runs = ask(site, "flow_runs")
    assert {run["state_type"] for run in runs} == {"COMPLETED"}
    assert LOGIN[1] not in str([runs, ask(site, "logs")])


def test_a_worker_that_is_unfit_is_named(site, photos, tmp_path, monkeypatch):
    options = {"model": "gist", "scheduler": site.address}
    resolve("memory://mine")[0].put(str(photos), "/mine", recursive=True)
    with pytest.raises(TypicaError, match=r"Worker (plain|gpu) cannot reach memory://mine"):
        api.run("memory://mine", tmp_path / "out", **options)
    monkeypatch.setattr("typica.flows.runtime.cluster.version", lambda name: "9.9")
    with pytest.raises(TypicaError, match=r"Worker (plain|gpu) has typica version .* install 9.9"):
        api.run(photos, tmp_path / "out", **options)


def test_a_gpu_that_is_not_there_is_an_error(site, photos, tmp_path):
    if pytest.importorskip("torch").cuda.is_available():
        pytest.skip("This machine has a GPU.")
    with pytest.raises(TypicaError, match="no worker has a GPU"):
        api.run(photos, tmp_path / "out", model="gist", device="cuda")
    assert not (tmp_path / "out").exists()
    with pytest.raises(TypicaError, match="Worker gpu offers the GPU resource, but torch finds no"):
        api.run(photos, tmp_path / "out", model="gist", device="cuda", scheduler=site.address)


def test_a_wrong_password_or_certificate_is_refused(site, photos, tmp_path):
    options = {"model": "gist", "scheduler": site.address}
    wrong = settings.temporary_settings({settings.PREFECT_API_AUTH_STRING: "tester:guess"})
    with wrong, pytest.raises(TypicaError, match="answers 401"):
        api.run(photos, tmp_path / "out", **options)
    stranger = Security.temporary()
    keys = {"cert": stranger.tls_client_cert, "key": stranger.tls_client_key}
    settled = {"distributed.comm.tls.client": keys, "distributed.comm.timeouts.connect": "2s"}
    with (
        dask.config.set(settled),
        pytest.raises(TypicaError, match=r"scheduler .* does not answer"),
    ):
        api.run(photos, tmp_path / "out", **options)
