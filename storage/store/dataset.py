"""A split as a lazy xarray dataset whose reads keep the store's guarantees."""

from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from ..export import Exported
from .schema import exported_columns


class _Column(BackendArray):
    """Reads through `Split.read`: xarray's own reader would fill a missing chunk in silence."""

    def __init__(self, split: Exported, name: str) -> None:
        self.split, self.name = split, name
        self.shape = split.shape(name)
        dtype = split.read(name, slice(0, 0)).dtype
        self.dtype = np.dtype(object) if dtype.kind == "T" else dtype

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.OUTER_1VECTOR
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        rows, *rest = key
        single = isinstance(rows, int | np.integer)
        values = self.split.read(self.name, np.array([rows]) if single else rows)
        values = values.astype(self.dtype, copy=False)[(slice(None), *rest)]
        return values[0, ...] if single else values


def lazy_dataset(split: Exported) -> xr.Dataset:
    """Open a split without reading any of its rows.

    Parameters
    ----------
    split : Exported
        One split, or all of them.

    Returns
    -------
    xarray.Dataset
        The exported columns, with `path` and `label` as coordinates. Reading a missing or damaged
        chunk raises DamagedStoreError.
    """
    columns = {}
    for column in exported_columns():
        values = indexing.LazilyIndexedArray(_Column(split, column.name))
        columns[column.name] = xr.Variable(column.dims, values)
    return xr.Dataset(columns, attrs={"split": split.name}).set_coords(["path", "label"])
