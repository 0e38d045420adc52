"""Whether a worker is fit for a run."""

from collections.abc import Sequence

from ..storage.urls import explain, resolve
from ..vision.devices import cuda_devices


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
