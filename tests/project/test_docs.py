"""The examples in the README and the docs run. Blocks marked `console` or `text` do not."""

import re
import shutil
import subprocess

import pytest
from checkout import ROOT
from click.testing import CliRunner

from typica.cli import main

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_examples_run(page, finished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "here"))
    groups = "class,group\ncircle,shape\ncross,shape\nsquare,shape\ntriangle,shape\n"
    (tmp_path / "here/hierarchy.csv").write_text(groups)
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_command_and_option_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    commands = [main.get_command(None, name) for name in main.list_commands(None)]
    commands += [c for group in commands for c in getattr(group, "commands", {}).values()]
    words = {c.name for c in commands} | {
        o for c in commands for p in c.params for o in p.opts if o[:2] == "--"
    }
    assert sorted(word for word in words if word not in text) == []
