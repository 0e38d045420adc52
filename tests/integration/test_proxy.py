"""A proxy in the environment serves other hosts, and never loopback."""

import os
import subprocess
import sys

import pytest
from processes_kit import recording_proxy, started

from typica import api
from typica.offline import bypass_proxy

FETCH = """
import contextlib, sys, httpx, typica.offline
with contextlib.suppress(httpx.HTTPError):
    httpx.get(sys.argv[1])
"""


@pytest.fixture(autouse=True)
def no_proxy_of_the_developer(monkeypatch):
    plain = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    monkeypatch.setattr(os, "environ", plain)


def test_a_run_sends_the_proxy_nothing(photos, tmp_path):
    command = ["typica", "run", photos, "--store", tmp_path / "out", "--model", "gist"]
    with recording_proxy() as (env, requests):
        env["all_proxy"] = env["all_proxy"].replace("http:", "socks5:")
        with started(*command, log=tmp_path / "log", **env) as run:
            assert run.wait() == 0
    assert requests == []
    assert api.status(tmp_path / "out").images == 48


def test_other_hosts_still_use_the_proxy():
    with recording_proxy() as (env, requests):
        command = [sys.executable, "-P", "-c", FETCH, "http://images.invalid/"]
        subprocess.run(command, env=os.environ | env, check=True)
    assert requests == [b"GET http://images.invalid/ HTTP/1.1"]


@pytest.mark.parametrize("proxy", ["HTTP_PROXY", "https_proxy", "ALL_PROXY"])
@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, "localhost,127.0.0.1,::1"),
        ({"NO_PROXY": "a.test, localhost"}, "a.test,localhost,127.0.0.1,::1"),
        ({"no_proxy": "a.test", "NO_PROXY": ".b.test"}, "a.test,.b.test,localhost,127.0.0.1,::1"),
        ({"no_proxy": "*"}, "*"),
    ],
)
def test_the_users_exceptions_hold(proxy, given, expected):
    os.environ.update(given | {proxy: "http://127.0.0.1:9"})
    for _ in range(2):
        bypass_proxy()
        assert os.environ["no_proxy"] == os.environ["NO_PROXY"] == expected


def test_without_a_proxy_the_environment_is_left_alone():
    before = dict(os.environ)
    bypass_proxy()
    assert os.environ == before
