"""The deployment files must keep up with the code, and stay closed by default."""

import re

import pytest
import yaml
from checkout import ROOT
from prefect.flows import load_flow_from_entrypoint

from typica.cli.pipeline import serve

FOLDER = ROOT / "deployment"


def read(name):
    return yaml.safe_load((FOLDER / name).read_text())


@pytest.mark.parametrize("deployment", read("prefect.yaml")["deployments"])
def test_each_deployment_gives_its_flow_what_it_takes(deployment):
    schema = load_flow_from_entrypoint(deployment["entrypoint"]).parameters
    assert set(schema.required) <= set(deployment["parameters"]) <= set(schema.properties)


def test_compose_serves_with_real_options():
    _, _, *arguments = read("compose.yaml")["services"]["serve"]["command"]
    assert serve.make_context("serve", arguments).params["scheduler"].startswith("tls://")


def test_compose_is_closed_by_default():
    for service in read("compose.yaml")["services"].values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        if str(command := service.get("command")).startswith("dask"):
            assert "--dashboard-address 127.0.0.1:" in command
        for name, value in service["environment"].items():
            if re.search("PASSWORD|AUTH", name):
                assert re.fullmatch(r"\$\{\w+:\?.*\}", value)
    assert read("dask.yaml")["distributed"]["comm"]["require-encryption"]
