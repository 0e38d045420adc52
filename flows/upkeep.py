"""Looking after a store: verifying its packs, and pruning on a schedule."""

from prefect import flow, get_run_logger

from ..storage.pruning import GRACE_HOURS, Pruned, prune_store
from ..storage.store import Store
from ..tasks.verification import verify_packs
from .fanout import fan_out
from .stages import stage


@stage("Verify")
def verify_store(store: Store) -> list[str]:
    """Read every pack and commit, withdraw the damaged ones, and return notes on them."""
    names = store.packs.names()
    parts = [names[start : start + 16] for start in range(0, len(names), 16)]
    damage = [reason for found in fan_out("Verify", verify_packs, parts, store) for reason in found]
    damage += store.withdraw_damaged_commits()
    return [f"Rebuilt after damage: {reason}." for reason in damage]


@flow(name="prune", flow_run_name="prune {store}", persist_result=False)
def prune(store: str, grace_hours: float = GRACE_HOURS) -> Pruned:
    """Free what the last two commits do not need.

    Args:
        store: The store's path or URL.
        grace_hours: How long the work of an unfinished run is kept after its last write.
    """
    pruned = prune_store(Store.open(store), grace_hours)
    get_run_logger().info(pruned.line())
    return pruned
