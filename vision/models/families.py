"""The table of model families.

A family is one module of this package that defines `FAMILY`, an instance of a class in `base`.
Even `typica --help` reads the table, so those modules import numpy, Pillow, torch and the like
only inside their functions.
"""

from importlib import import_module

from ...errors import TypicaError
from .base import Family, NetworkFamily

# Where two families take a name, the earlier one has it.
_MODULES = ("timm", "torchvision", "lenet", "phog", "gist", "precomputed")

FAMILIES: list[Family] = [import_module(f".{name}", __package__).FAMILY for name in _MODULES]
NETWORK_FAMILIES = [family for family in FAMILIES if isinstance(family, NetworkFamily)]


def family_named(name: str) -> Family:
    """Look a family up in the table.

    Parameters
    ----------
    name : str
        The name that a store records as `Identity.library`.

    Returns
    -------
    Family
        The family of that name.

    Raises
    ------
    TypicaError
        If there is none, as for a store that a later typica made.
    """
    for family in FAMILIES:
        if family.name == name:
            return family
    raise TypicaError(f"This typica has no model family named {name!r}: upgrade typica.")


def model_choices() -> str:
    """List what `--model` takes, for help and for messages.

    Returns
    -------
    str
        A phrase such as "a timm name, a torchvision architecture, lenet, phog or gist".
    """
    *others, last = [family.listed_as for family in FAMILIES if family.listed_as]
    return f"{', '.join(others)} or {last}"
