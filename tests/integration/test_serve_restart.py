"""What the server of `typica serve` keeps from one start to the next."""

import asyncio
import stat
from datetime import UTC, datetime, timedelta
from uuid import UUID, uuid4

import httpx
import pytest
from prefect import flow, get_client
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

from typica.errors import TypicaError
from typica.flows.local.home import private_home, stored_password
from typica.flows.runtime.launch import use_api
from typica.flows.serve import ServedDeployment, _skip_missed_runs, read_schedule
from typica.flows.services import running


@flow
def job(store: str, labels: str | None = None, hours: float = 24) -> None:
    """Has options that the command line gives, may give, and never gives."""


@pytest.fixture
def server(services):
    local = running.get().server
    login = tuple(local.auth.split(":"))
    hooks = {"response": [httpx.Response.raise_for_status]}
    with use_api(local), httpx.Client(base_url=local.url, auth=login, event_hooks=hooks) as client:
        yield client


def register(deployment):
    return f"deployments/{asyncio.run(Runner('test').aadd_deployment(deployment))}"


def start(name, schedule, labels=None):
    return register(ServedDeployment.of(job, name, {"store": "out", "labels": labels}, schedule))


def at(hour):
    return read_schedule(f"0 {hour} * * *", None, "UTC")


def schedules(server, path):
    found = server.get(path).json()["schedules"]
    return {s["id"]: (s["schedule"].get("cron"), s["slug"], s["active"]) for s in found}


def add_schedule(server, path, cron, **more):
    added = server.post(f"{path}/schedules", json=[{"schedule": {"cron": cron}, **more}])
    return added.json()[0]["id"]


@pytest.mark.parametrize("schedule", [None, at(2)])
def test_a_restart_keeps_what_was_done_in_the_ui(server, schedule):
    path = start(name := uuid4().hex, schedule)
    add_schedule(server, path, "0 5 * * 0", active=False)
    add_schedule(server, path, "0 6 * * 0", slug="weekly", parameters={"hours": 1})
    for key in schedules(server, path):
        server.patch(f"{path}/schedules/{key}", json={"active": False})
    edits = {"paused": True, "tags": ["mine"], "description": "Mine."}
    edits["parameters"] = {"store": "out", "labels": "mine.csv", "hours": 3}
    server.patch(path, json=edits | {"concurrency_limit": 2})
    before = schedules(server, path)
    assert len(before) == (3 if schedule else 2)

    assert start(name, schedule) == path
    after = server.get(path).json()
    assert {key: after[key] for key in edits} == edits
    assert after["global_concurrency_limit"]["limit"] == 2
    assert schedules(server, path) == before


def test_a_new_command_line_replaces_only_its_own_options_and_schedule(server):
    path = start(name := uuid4().hex, at(2), labels="old.csv")
    (own,), extra = schedules(server, path), add_schedule(server, path, "0 5 * * 0")
    server.patch(path, json={"parameters": {"store": "out", "labels": "old.csv", "hours": 3}})
    start(name, at(4))
    assert server.get(path).json()["parameters"] == {"store": "out", "hours": 3}
    kept = {extra: ("0 5 * * 0", None, True)}
    assert schedules(server, path) == kept | {own: ("0 4 * * *", "command-line", True)}

    server.delete(f"{path}/schedules/{own}")
    start(name, at(4))
    assert set(schedules(server, path).values()) == {
        kept[extra],
        ("0 4 * * *", "command-line", True),
    }


@pytest.mark.parametrize("old", [at(2), at(3), read_schedule(None, 60, "UTC")])
def test_the_unnamed_schedule_of_the_first_release_is_taken_over(server, old):
    name, by_module = uuid4().hex, EntrypointType.MODULE_PATH
    options = {"schedules": [old], "parameters": {"store": "out"}, "entrypoint_type": by_module}
    path = register(job.to_deployment(name, **options))
    (own,), extra = schedules(server, path), add_schedule(server, path, "0 5 * * 0")
    for _ in range(2):
        start(name, at(2))
        assert schedules(server, path) == {
            own: ("0 2 * * *", "command-line", True),
            extra: ("0 5 * * 0", None, True),
        }


def test_each_schedule_catches_up_with_one_run(server):
    path = start(uuid4().hex, at(2))
    add_schedule(server, path, "0 5 * * *", slug="thorough", parameters={"hours": 1})
    key, now = path.rpartition("/")[2], datetime.now(UTC)
    days = {"start_time": (now - timedelta(days=3)).isoformat(), "end_time": now.isoformat()}
    server.post(f"{path}/schedule", json=days)

    async def skip():
        async with get_client() as client:
            await _skip_missed_runs(client, [UUID(key)])

    asyncio.run(skip())
    runs = server.post("flow_runs/filter", json={"deployments": {"id": {"any_": [key]}}}).json()
    left = [run["created_by"]["display_value"] for run in runs if run["state_type"] == "SCHEDULED"]
    assert len(runs) == 6
    assert sorted(left) == ["command-line", "thorough"]


def test_an_open_home_is_closed_and_its_password_lasts(tmp_path, monkeypatch):
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))
    tmp_path.chmod(0o755)
    files = [tmp_path / name for name in ("prefect.db", "prefect.db-wal", "password")]
    for file in files:
        file.touch(0o644)
    password = stored_password(private_home() / "password")
    assert len(password) > 40
    assert password == stored_password(tmp_path / "password") != stored_password(tmp_path / "new")
    modes = [stat.S_IMODE(path.stat().st_mode) for path in [tmp_path, *files]]
    assert modes == [0o700, 0o600, 0o600, 0o600]


def test_a_home_that_everybody_shares_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))
    tmp_path.chmod(0o1777)
    with pytest.raises(TypicaError, match="shared with other users: set PREFECT_HOME"):
        private_home()
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o1777
