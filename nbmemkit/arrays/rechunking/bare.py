"""A copy of only the numbers. Nothing is encoded or decoded on the way, so they come back exactly."""

from collections.abc import Hashable, Mapping
from typing import Any

import xarray as xr

from ..encodings import without_chunking


def numbers_of(dataset: xr.Dataset) -> xr.Dataset:
    variables = dataset.variables
    return xr.Dataset(
        {key: (variables[name].dims, variables[name].data) for name, key in _keys(dataset).items()}
    )


def with_numbers_from(copy: xr.Dataset, dataset: xr.Dataset, lengths: Mapping[Any, int]) -> xr.Dataset:
    keys, dataset = _keys(dataset), dataset.copy()
    for name, variable in dataset.variables.items():
        variable.encoding = without_chunking(variable.encoding)
        if name in keys:
            variable.data = copy[keys[name]].data
        elif variable.chunks:
            variable.data = variable.chunk(
                {dim: lengths[dim] for dim in variable.dims if dim in lengths}
            ).data
    return dataset


def _keys(dataset: xr.Dataset) -> dict[Hashable, str]:
    """The names in the store of the variables that are copied."""
    names = (name for name, one in dataset.variables.items() if one.chunks and one.dtype.kind in "biufc")
    return {name: f"numbers_{place}" for place, name in enumerate(names)}
