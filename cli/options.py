"""Command-line options that are made from a class of `typica.flows.options`."""

from collections.abc import Callable
from dataclasses import MISSING, Field
from typing import Any, get_args, get_origin

import click

from ..flows.parameters import Options, choices_of, flag_of, type_of


def options_of(kind: type[Options], scheduled: bool = False) -> Callable[[Any], Any]:
    """Give a command the fields of `kind`: the first as its argument, and the rest as options.

    Parameters
    ----------
    kind : subclass of Options
    scheduled : bool
        Whether the command repeats its work, and so lacks the options that are for one run only.

    Returns
    -------
    callable
        The decorator.
    """
    first, *rest = (field for field in kind.fields() if not (scheduled and field.metadata["once"]))

    def decorate(command: Any) -> Any:
        for field in reversed(rest):
            command = _option(field)(command)
        return click.argument(first.name)(command)

    return decorate


def _option(field: Field[Any]) -> Callable[[Any], Any]:
    kind, about = type_of(field), field.metadata
    settings: dict[str, Any] = {"help": about["help"], "metavar": about["metavar"], "type": kind}
    if field.default is MISSING:
        settings["required"] = True
    elif field.default is not None:
        settings |= {"default": field.default, "show_default": True, "is_flag": kind is bool}
    if choices := choices_of(field):
        settings["type"] = click.Choice(choices)
    elif about["minimum"] is not None:
        settings["type"] = click.IntRange(min=about["minimum"], max=about["maximum"])
    elif get_origin(kind) is list:
        settings |= {"type": get_args(kind)[0], "multiple": True}
        settings["help"] += " Repeat for more."
    return click.option(*filter(None, [about["short"], flag_of(field)]), **settings)
