"""Reading packs back to find those that are damaged."""

from ..errors import DamagedStoreError
from ..storage.records import REPAIR
from ..storage.store import Store


def verify_packs(names: list[str], store: Store) -> list[str]:
    """Withdraw each damaged pack, so that its images are extracted again. Returns the reasons."""
    reasons = []
    for name in names:
        try:
            store.packs.check(name)
        except DamagedStoreError as error:
            store.packs.withdraw(name, str(error))
            reasons.append(str(error).removesuffix(f": {REPAIR}"))
    return reasons
