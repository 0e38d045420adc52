"""The typed Python twin of every command. `__init__.pyi` lists them.

Names load on first use, so that a query never pays for importing Prefect, Dask or torch.
A module must not share a name with a function, or importing it would hide that.
"""

import lazy_loader

from .. import offline as offline

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
