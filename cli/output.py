"""What every command shares: results on stdout, as text or as one JSON value."""

import dataclasses
import json
import math
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")


def show(result: Any, lines: Iterable[str], as_json: bool) -> None:
    """Print `result` as JSON, or else `lines`."""
    if as_json:
        click.echo(json.dumps(_plain(result), indent=2, default=str))
    else:
        for line in lines:
            click.echo(printable(line))


def printable(text: str) -> str:
    """Escape control characters, so that a file's name cannot drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda m: ascii(m[0])[1:-1], text)


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {f.name: _plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def restart_in_utf8() -> None:
    """Replace this process by one in Python's UTF-8 mode, unless it reads names so already.

    Under a Latin-1 locale, a folder with a Chinese name would otherwise give a garbled class, and
    match no row of a table. Output keeps the terminal's encoding. A command whose own arguments or
    working folder are named in another encoding stays as it is, since only that can read them.
    """
    if sys.getfilesystemencoding() == "utf-8":
        return
    try:
        os.fsencode(" ".join([str(Path.cwd()), *sys.orig_argv])).decode()
    except UnicodeError:
        return
    env = {"PYTHONIOENCODING": sys.stdout.encoding, **os.environ, "PYTHONUTF8": "1"}
    os.execve(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]], env)
