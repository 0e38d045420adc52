"""One class of options gives the command, the function, the flow's form and the stored settings."""

import inspect
from dataclasses import FrozenInstanceError
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from typica import api
from typica.cli import main
from typica.cli.options import options_of
from typica.errors import TypicaError
from typica.flows.describe import describe
from typica.flows.evaluation import evaluate
from typica.flows.options import EvaluationOptions, FitOptions, RunOptions
from typica.flows.parameters import option
from typica.flows.zeroshot import fit

ZEROSHOT = main.commands["zeroshot"].commands


@pytest.mark.parametrize(
    ("kind", "command", "function", "flow"),
    [
        (RunOptions, main.commands["run"], "run", describe),
        (FitOptions, ZEROSHOT["fit"], "zeroshot_fit", fit),
        (EvaluationOptions, ZEROSHOT["evaluate"], "zeroshot_evaluate", evaluate),
    ],
)
def test_each_option_is_offered_and_described_everywhere(kind, command, function, flow):
    described = {field.name: field.metadata["help"] for field in kind.fields()}
    assert {p.name for p in command.params} - {"as_json"} == set(described)
    assert list(inspect.signature(getattr(api, function)).parameters) == list(described)
    assert all(f"\n{name} : " in getattr(api, function).__doc__ for name in described)
    form = flow.parameters.properties
    assert {name: box["description"] for name, box in form.items()} == described


def test_a_new_field_needs_no_other_edit():
    class Wider(RunOptions):
        size: int | None = option("The long side.", default=None, minimum=16, remembered=True)

    @click.command()
    @options_of(Wider)
    def command(**given):
        click.echo(Wider(**given).remembered()["size"])

    assert CliRunner().invoke(command, ["in", "--store=out", "--size=112"]).output == "112\n"
    assert Wider("in", "out", clear="size").cleared() == ["size"]
    with pytest.raises(TypicaError, match="--size is 3: give 16 or more"):
        Wider("in", "out", size=3)


def test_options_are_converted_once_and_then_frozen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = RunOptions(Path("in"), "s3://bucket/out/", head="fitted", labels="", drop_split="val")
    assert (options.source, options.store) == (str(tmp_path / "in"), "s3://bucket/out")
    assert (options.head, options.labels, options.drop_split) == ("fitted", None, ["val"])
    assert RunOptions(**vars(options)) == options
    with pytest.raises(FrozenInstanceError):
        options.verify = True


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"workers": 0}, "--workers is 0"),
        ({"device": "tpu"}, "no device 'tpu'"),
        ({"clear": ["model"]}, "choose among head, labels, hierarchy"),
        ({"clear": ["head"], "head": "auto"}, "both given and cleared"),
        ({"labels": "s3://me:secret@bucket/l.csv"}, "^A URL holds a password"),
    ],
)
def test_a_bad_option_is_refused(given, message):
    with pytest.raises(TypicaError, match=message):
        RunOptions("in", "out", **given)
