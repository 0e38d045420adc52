"""How a class of options becomes the parameters of a function, a flow's form and a command.

`options.py` declares each option once, with `option`. Everything else is derived from there.
Importing this loads nothing heavy, since `typica --help` does so.
"""

import dataclasses
import inspect
import os
import textwrap
from collections.abc import Callable, Iterable
from functools import wraps
from types import NoneType, UnionType
from typing import (
    Any,
    Literal,
    ParamSpec,
    TypeVar,
    Union,
    dataclass_transform,
    get_args,
    get_origin,
)

from ..errors import TypicaError

#: A path or an fsspec URL.
Location = str | os.PathLike[str]

Arguments = ParamSpec("Arguments")
Chosen = TypeVar("Chosen", bound="Options")
Result = TypeVar("Result")


def option(
    help: str,
    *,
    default: Any = dataclasses.MISSING,
    converter: Callable[[Any], Any] | None = None,
    minimum: int | None = None,
    maximum: int | None = None,
    metavar: str | None = None,
    short: str | None = None,
    remembered: bool = False,
    once: bool = False,
) -> Any:
    """Declare one field of a class of options.

    Parameters
    ----------
    help : str
        What it means, for `--help`, the form in the Prefect UI and the docstring.
    default : optional
        Its value when it is left out. Without one, the option is required.
    converter : callable, optional
        Turns what a caller gave into the field's value, as `location` does.
    minimum, maximum : int, optional
        The least and the greatest value that is allowed.
    metavar, short : str, optional
        The name of its value in `--help`, and a flag of one letter such as "-o".
    remembered : bool
        Whether the store keeps it for later runs, until it is changed or `clear` names it.
    once : bool
        Whether it makes sense for a single run only, so that `typica serve` does not offer it.

    Returns
    -------
    dataclasses.Field
    """
    about = {"help": help, "converter": converter, "minimum": minimum, "maximum": maximum}
    about |= {"metavar": metavar, "short": short, "remembered": remembered, "once": once}
    return dataclasses.field(default=default, metadata=about)


@dataclass_transform(frozen_default=True, field_specifiers=(option,))
class Options:
    """The base of each class of options: a frozen dataclass that converts and checks itself."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True)(cls)

    def __post_init__(self) -> None:
        for field in self.fields():
            value = getattr(self, field.name)
            if value is None:
                continue
            if convert := field.metadata["converter"]:
                object.__setattr__(self, field.name, value := convert(value))
            choices, least = choices_of(field), field.metadata["minimum"]
            if choices and value not in choices:
                raise TypicaError(f"There is no {field.name} {value!r}: choose from {choices}.")
            if least is not None and value < least:
                raise TypicaError(f"{flag_of(field)} is {value}: give {least} or more.")
            if (most := field.metadata["maximum"]) is not None and value > most:
                raise TypicaError(f"{flag_of(field)} is {value}: give {most} or less.")
        remembered = self.remembered()
        for name in self.cleared():
            if name not in remembered:
                raise TypicaError(f"Cannot clear {name!r}: choose among {', '.join(remembered)}.")
            if remembered[name] is not None:
                raise TypicaError(f"--{name} is both given and cleared: leave out one of the two.")

    @classmethod
    def fields(cls) -> list[dataclasses.Field[Any]]:
        """The options, in the order of the constructor's parameters."""
        return sorted(vars(cls)["__dataclass_fields__"].values(), key=lambda field: field.kw_only)

    def remembered(self) -> dict[str, Any]:
        """The options that the store keeps, by name. One that was left out is None."""
        return {f.name: getattr(self, f.name) for f in self.fields() if f.metadata["remembered"]}

    def given(self) -> dict[str, Any]:
        """The remembered options that were not left out."""
        return {name: value for name, value in self.remembered().items() if value is not None}

    def cleared(self) -> list[str]:
        """The remembered options that are to go back to their defaults."""
        return getattr(self, "clear", None) or []


def location(given: Location) -> str:
    """Make a path absolute, and refuse a URL with a secret before a server can store it."""
    from ..storage.urls import absolute

    url = absolute(os.fspath(given))
    try:
        url.encode()
    except UnicodeEncodeError as error:
        raise TypicaError(f"The path {url!r} is not UTF-8: rename it, or link to it.") from error
    return url


def optional_location(given: Location | None) -> str | None:
    """Do as `location` does, for an option that may be left out or empty."""
    return location(given) if given else None


def store_location(given: Location) -> str:
    """Do as `location` does, and refuse a place that cannot hold a store."""
    from ..storage.urls import require_store_support

    require_store_support(os.fspath(given))
    return location(given)


def several(given: Iterable[Any] | None) -> list[Any] | None:
    """Make a list of one name or of several. An empty one counts as left out."""
    return [given] if isinstance(given, str) else list(given or ()) or None


def type_of(field: dataclasses.Field[Any]) -> Any:
    """The type of an option's value when it is given: its annotation without `None`."""
    if get_origin(field.type) in (Union, UnionType):
        return next(kind for kind in get_args(field.type) if kind is not NoneType)
    return field.type


def choices_of(field: dataclasses.Field[Any]) -> tuple[str, ...]:
    """The values that an option may take, or none if it is not a `Literal`."""
    kind = type_of(field)
    return get_args(kind) if get_origin(kind) is Literal else ()


def flag_of(field: dataclasses.Field[Any]) -> str:
    """An option's name on the command line."""
    return f"--{field.name.replace('_', '-')}"


def takes(
    kind: Callable[Arguments, Chosen], *, form: bool = False
) -> Callable[[Callable[[Chosen], Result]], Callable[Arguments, Result]]:
    """Let a function of one options object be called with the options themselves.

    Parameters
    ----------
    kind : subclass of Options
        Its fields become the function's parameters. Their descriptions replace the line
        `{parameters}` in the function's docstring.
    form : bool
        Whether to describe them in Google's style, from which Prefect makes a flow's form.

    Returns
    -------
    callable
        The decorator.
    """
    fields = getattr(kind, "fields")()  # noqa: B009

    def decorate(function: Callable[[Chosen], Result]) -> Callable[Arguments, Result]:
        @wraps(function)
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            return function(kind(*args, **kwargs))

        result = function.__annotations__["return"]
        vars(call)["__signature__"] = inspect.signature(kind).replace(return_annotation=result)
        call.__annotations__ = {field.name: field.type for field in fields} | {"return": result}
        described = _as_form(fields) if form else _as_docstring(fields)
        call.__doc__ = inspect.cleandoc(function.__doc__ or "").replace("{parameters}", described)
        return call

    return decorate


def _as_form(fields: list[dataclasses.Field[Any]]) -> str:
    return "\n".join(["Args:", *(f"    {f.name}: {f.metadata['help']}" for f in fields)])


def _as_docstring(fields: list[dataclasses.Field[Any]]) -> str:
    lines = ["Parameters", "----------"]
    for field in fields:
        kind = " or ".join(map(repr, choices_of(field))) or inspect.formatannotation(type_of(field))
        if field.metadata["converter"] in (location, optional_location, store_location):
            kind = "str or path-like"
        if field.default is not dataclasses.MISSING:
            kind += ", optional" if field.default is None else f", default={field.default!r}"
        lines.append(f"{field.name} : {kind}")
        lines.append(textwrap.indent(textwrap.fill(field.metadata["help"], 88), "    "))
    return "\n".join(lines)
