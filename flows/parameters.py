"""From a caller's options to a flow's parameters."""

import os
from typing import Any

from ..storage.urls import absolute

_LOCATIONS = ("source", "store", "weights", "labels", "hierarchy", "head", "pictures")


def flow_parameters(options: dict[str, Any]) -> dict[str, Any]:
    """Make each location absolute, and refuse one with a secret before a server can store it."""
    keywords = {"head": ("auto", "fitted")}
    return options | {
        name: absolute(os.fspath(options[name]))
        for name in _LOCATIONS
        if options.get(name) is not None and options[name] not in keywords.get(name, ())
    }
