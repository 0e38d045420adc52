"""Checks that run on a worker: whether it is fit for a run, and whether packs are whole."""

from collections.abc import Sequence

from ..errors import DamagedStoreError
from ..storage.store.records import REPAIR
from ..storage.store.root import Store
from ..storage.urls import explain, resolve
from ..vision.engines.devices import cuda_devices


def worker_problem(urls: Sequence[str], needs_cuda: bool) -> str | None:
    """Finish the sentence "Worker so-and-so ...", or return None if all is well."""
    for url in urls:
        try:
            fs, path = resolve(url)
            fs.info(path)
        except Exception as error:  # each file system has errors of its own
            reason = "not found" if isinstance(error, FileNotFoundError) else explain(error)
            return f"cannot reach {url} ({reason}): use storage that every worker shares"
    if needs_cuda and not cuda_devices():
        return "offers the GPU resource, but torch finds no GPU there: check its driver"
    return None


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
