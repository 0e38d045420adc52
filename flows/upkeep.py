"""Looking after a store: verifying its packs, and pruning on a schedule."""

from prefect import flow, get_run_logger

from ..storage.store.maintenance import GRACE_HOURS, Pruned, prune_store
from ..storage.store.root import Store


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
