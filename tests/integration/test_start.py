"""Which child processes a run starts, when no `local_services` block provides them."""

import shutil
from contextvars import Context

from typica import api
from typica.flows import services as local


def test_a_run_starts_a_cluster_only_if_it_has_work(finished, tmp_path, monkeypatch):
    store, started, spawn = shutil.copytree(finished / "out", tmp_path / "out"), [], local.spawn

    def record(title, *arguments, **options):
        started.append(title)
        return spawn(title, *arguments, **options)

    monkeypatch.setattr(local, "spawn", record)
    before = api.status(store).commit
    assert Context().run(api.run, finished / "photos", store).commit == before
    assert started == ["Prefect server"]

    # The files are the same, so only the flow finds that there is work.
    started.clear()
    assert Context().run(api.run, finished / "photos", store, head="fitted").commit == before + 1
    assert started == ["Prefect server", "Dask cluster"]
