"""The typed Python twin of every command.

Names load on first use, so that a query never pays for importing Prefect, Dask or torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .running import demo as demo
    from .running import run as run
    from .serving import serve as serve
    from .upkeep import prune as prune
    from .upkeep import status as status

# Name to module. A module must not share a name with a function, or importing it would hide that.
_HOMES = {
    "demo": "running",
    "prune": "upkeep",
    "run": "running",
    "serve": "serving",
    "status": "upkeep",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
