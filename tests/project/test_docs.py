"""The docs are complete and current. Their examples run, but for `console` and `text` blocks."""

import dataclasses
import doctest
import inspect
import re
import runpy
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from checkout import LAYERS, ROOT
from click.testing import CliRunner

from typica import api
from typica.cli import main

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
generate = SimpleNamespace(**runpy.run_path(str(ROOT / "docs/generate.py")))


@pytest.fixture
def workspace(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "here"))
    groups = "class,group\ncircle,shape\ncross,shape\nsquare,shape\ntriangle,shape\n"
    (tmp_path / "here/hierarchy.csv").write_text(groups)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_examples_run(page, workspace):
    names = {}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(code, names)
            continue
        for line in filter(None, code.replace("\\\n", " ").splitlines()):
            # The shell expands the words, and this process runs them on the shared cluster.
            words = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {line}"], text=True)
            program, *arguments = words.split("\0")[:-1]
            assert program == "typica", line
            result = CliRunner().invoke(main, arguments, catch_exceptions=False)
            assert result.exit_code == 0, f"{line}\n{result.output}"


def test_the_examples_in_docstrings_give_what_they_show(workspace):
    api.zeroshot_fit("out", "hierarchy.csv")
    runner = doctest.DocTestRunner()
    for thing in [*generate.FUNCTIONS, *generate.ESTIMATORS, *generate.result_types()]:
        names = {"api": api}
        runner.run(doctest.DocTestParser().get_doctest(thing.__doc__, names, thing.__name__, "", 0))
    assert (runner.failures, runner.tries > 20) == (0, True)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_files_that_a_page_names_exist(page):
    folders = "|".join([*LAYERS, "tests", "benchmarks", "deployment", "docs"])
    named = re.findall(rf"(?<![\w/.])(?:{folders})/[\w/]+\.py", page.read_text())
    assert [name for name in named if not (ROOT / name).exists()] == []


def commands():
    for name, command in main.commands.items():
        for inner, each in getattr(command, "commands", {"": command}).items():
            yield pytest.param(each, f"{name} {inner}".strip(), id=f"{name} {inner}".strip())


@pytest.mark.parametrize(("command", "name"), list(commands()))
def test_a_commands_section_names_each_of_its_options(command, name):
    text = (ROOT / "docs/commands.md").read_text()
    section = re.search(rf"^#+ `{name}`\n(.*?)(?=^#)", text, re.MULTILINE | re.DOTALL)[1]
    options = {flag for parameter in command.params for flag in parameter.opts if flag[0] == "-"}
    assert set(re.findall(r"`(--?[a-z-]+)`", section)) == options


def test_the_generated_pages_are_current():
    stale = [path.name for path, page in generate.pages().items() if path.read_text() != page]
    assert stale == [], "Run `make docs`."


def test_every_public_parameter_and_attribute_is_documented():
    classes = [*generate.ESTIMATORS, *generate.result_types()]
    methods = [method for kind in classes for method in generate.methods_of(kind)]
    missing = []
    for thing in [*generate.FUNCTIONS, *classes, *methods]:
        heads = re.findall(r"^(\S[^:\n]*?)(?: : .*)?$", inspect.getdoc(thing), re.MULTILINE)
        documented = {name.strip("* ") for head in heads for name in head.split(",")}
        if dataclasses.is_dataclass(thing):
            names = {field.name for field in dataclasses.fields(thing)}
        else:
            names = set(inspect.signature(thing).parameters) - {"self"}
        missing += [f"{thing.__qualname__}: {name}" for name in sorted(names - documented)]
    assert missing == []
