"""A type that most of the API's functions take. Importing it loads nothing heavy."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

from ..errors import TypicaError
from ..storage.urls import absolute, require_store_support

#: A path or an fsspec URL.
Location = str | os.PathLike[str]


#: The options of `run` that a store remembers and `--clear` resets.
RunOption = Literal["head", "labels", "hierarchy"]

RUN_OPTIONS: tuple[RunOption, ...] = get_args(RunOption)


_LOCATIONS = ("source", "store", "weights", "labels", "hierarchy", "head", "pictures")

_LISTS = ("clear", "drop_split", "unseen")


def flow_parameters(options: dict[str, Any]) -> dict[str, Any]:
    """Make each location absolute, and refuse one with a secret before a server can store it."""
    require_store_support(os.fspath(options["store"]))
    keywords = {"head": ("auto", "fitted")}
    lists = {name: _as_list(options[name]) for name in _LISTS if name in options}
    return (
        options
        | lists
        | {
            name: _location(options[name])
            for name in _LOCATIONS
            if options.get(name) is not None and options[name] not in keywords.get(name, ())
        }
    )


def _location(given: str | os.PathLike[str]) -> str:
    url = absolute(os.fspath(given))
    try:
        url.encode()
    except UnicodeEncodeError as error:
        raise TypicaError(f"The path {url!r} is not UTF-8: rename it, or link to it.") from error
    return url


def _as_list(values: str | Sequence[str] | None) -> list[str] | None:
    return [values] if isinstance(values, str) else list(values or ()) or None


def cleared_options(parameters: Mapping[str, Any], allowed: Sequence[str]) -> set[str]:
    """The options that `clear` names. Raises for an unknown one, or one that is also given."""
    for name in (cleared := parameters["clear"] or ()):
        if name not in allowed:
            raise TypicaError(f"Cannot clear {name!r}: choose among {', '.join(allowed)}.")
        if parameters[name] not in (None, []):
            raise TypicaError(f"--{name} is both given and cleared: leave out one of the two.")
    return set(cleared)
