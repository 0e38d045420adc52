"""Imported once by the process that local workers are forked from."""

import gc
from importlib import import_module

gc.disable()
for module in ("distributed.nanny", "prefect_dask.client", "..describe"):
    import_module(module, __package__)
gc.freeze()
gc.enable()
