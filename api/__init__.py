"""The typed Python twin of every command.

Names load on first use, so that a query never pays for importing Prefect, Dask or torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .checking import check as check
    from .comparing import compare as compare
    from .explaining import explain as explain
    from .results import changes as changes
    from .results import duplicates as duplicates
    from .results import export as export
    from .results import open_dataset as open_dataset
    from .results import open_table as open_table
    from .results import report as report
    from .running import demo as demo
    from .running import run as run
    from .scoring import score as score
    from .searching import similar as similar
    from .serving import serve as serve
    from .upkeep import prune as prune
    from .upkeep import status as status
    from .zeroshot import zeroshot_evaluate as zeroshot_evaluate
    from .zeroshot import zeroshot_fit as zeroshot_fit
    from .zeroshot import zeroshot_predict as zeroshot_predict

# Name to module. A module must not share a name with a function, or importing it would hide that.
_HOMES = {
    "changes": "results",
    "check": "checking",
    "compare": "comparing",
    "duplicates": "results",
    "explain": "explaining",
    "export": "results",
    "open_dataset": "results",
    "open_table": "results",
    "report": "results",
    "demo": "running",
    "prune": "upkeep",
    "run": "running",
    "score": "scoring",
    "serve": "serving",
    "similar": "searching",
    "status": "upkeep",
    "zeroshot_evaluate": "zeroshot",
    "zeroshot_fit": "zeroshot",
    "zeroshot_predict": "zeroshot",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
