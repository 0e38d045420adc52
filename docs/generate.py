"""Writes the parts of the docs that come from the code: the API reference and the column tables.

Run `make docs` after changing a public docstring or a column. A test fails until you do.
"""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from typica import api, errors
from typica.flows.services import local_services
from typica.methods.descriptor import PrototypeDescriptor
from typica.methods.zeroshot_estimators import PLSA, HiCForest
from typica.storage.store import schema

DOCS = Path(__file__).parent
FUNCTIONS = [getattr(api, name) for name in api.__all__]
ESTIMATORS = [PrototypeDescriptor, PLSA, HiCForest]
ERRORS = [errors.TypicaError, errors.DamagedStoreError]

_INTRODUCTION = """# API reference

This page describes typica's Python interface. It is made from the docstrings by `make docs`, so
`help()` shows the same text. The [guide](guide.md) introduces the API, and the
[glossary](glossary.md) explains its terms.

The examples begin with `from typica import api`. They use a collection `photos` with the classes
circle, cross and square, its store `out`, and a `hierarchy.csv` that adds the class triangle.
"""
_SECTION = re.compile(r"^([A-Z][\w ]+)\n-{4,}\n", re.MULTILINE)
_ENTRY = re.compile(r"^(\S.*)\n?((?: {4}.*\n?|\n)*)", re.MULTILINE)
# Some result types are imported only for type checkers, so their names are looked up here.
_RESULT_MODULES = ("analysis.check", "analysis.clustering", "methods.typicality.prototypes")


def result_types() -> list[type]:
    """Return every dataclass that a function of the API returns, or that such a class holds."""
    known: dict[str, Any] = {}
    for module in _RESULT_MODULES:
        known |= vars(import_module(f"typica.{module}"))
    found: list[type] = []

    def visit(annotation: Any) -> None:
        if isinstance(annotation, str):
            for name in re.findall(r"\w+", annotation):
                visit(known.get(name))
        for argument in getattr(annotation, "__args__", ()):
            visit(argument)
        if dataclasses.is_dataclass(annotation) and annotation not in found:
            found.append(annotation)
            for field in dataclasses.fields(annotation):
                visit(field.type)

    for function in FUNCTIONS:
        visit(inspect.signature(function).return_annotation)
    return sorted(found, key=lambda kind: kind.__name__)


def methods_of(kind: type) -> list[Any]:
    """Return the public methods that a class itself defines."""
    members = (member for name, member in vars(kind).items() if not name.startswith("_"))
    return [member for member in members if inspect.isfunction(member)]


def pages() -> dict[Path, str]:
    """Return what each generated or partly generated page should hold."""
    texts = {DOCS / "api.md": "\n".join(_reference())}
    for name, exported in {"results.md": True, "store.md": False}.items():
        before, rest = (DOCS / name).read_text("utf-8").split("<!-- columns -->")
        after = rest.partition("<!-- end -->")[2]
        table = schema.markdown(exported)
        texts[DOCS / name] = f"{before}<!-- columns -->\n\n{table}\n\n<!-- end -->{after}"
    return texts


def _reference() -> Iterator[str]:
    yield _INTRODUCTION
    yield "## Functions\n"
    for function in FUNCTIONS:
        yield _describe(function, "###", f"api.{function.__name__}")
    yield _describe(local_services, "###", "typica.flows.services.local_services")
    yield "## Estimators\n"
    for kind in ESTIMATORS:
        yield _describe(kind, "###", f"{kind.__module__}.{kind.__name__}")
        for method in methods_of(kind):
            yield _describe(method, "####", method.__qualname__)
    yield "## Results\n"
    for kind in result_types():
        yield _describe(kind, "###")
        for method in methods_of(kind):
            yield _describe(method, "####", method.__qualname__)
    yield "## Errors\n\nThese are in `typica.errors`.\n"
    for kind in ERRORS:
        yield _describe(kind, "###")


def _describe(thing: Any, level: str, call: str | None = None) -> str:
    """One heading with the docstring, and with the signature if `call` names the thing."""
    text, *sections = _SECTION.split(inspect.getdoc(thing) or "")
    parts = [f"{level} `{thing.__qualname__}`"]
    if call:
        signature = inspect.signature(thing)
        empty = signature.empty
        plain = [p.replace(annotation=empty) for p in signature.parameters.values()]
        plain = [parameter for parameter in plain if parameter.name != "self"]
        parts.append(f"`{call}{signature.replace(parameters=plain, return_annotation=empty)}`")
    parts.append(text.strip())
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        parts.append(f"**{title}**")
        if title == "Examples":
            parts.append(f"```pycon\n{body.strip()}\n```")
        elif title in ("Notes", "References"):
            parts.append(body.strip())
        else:
            parts.append("\n".join(_entry(*entry) for entry in _ENTRY.findall(body)))
    return "\n\n".join(parts) + "\n"


def _entry(head: str, meaning: str) -> str:
    name, _, kind = head.partition(" : ")
    line = f"- `{name}` ({kind})" if kind else f"- `{name}`"
    return f"{line}: {' '.join(meaning.split())}" if meaning.strip() else line


if __name__ == "__main__":
    for path, page in pages().items():
        path.write_text(page, "utf-8")
