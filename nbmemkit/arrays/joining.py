"""Joins the datasets of several files, as `xarray.open_mfdataset` does."""

from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr

from ..model.errors import InputError
from . import planner
from .plan import ChunkPlan

_PACKING = ("scale_factor", "add_offset", "dtype")


def join(
    datasets: list[xr.Dataset], concat_dims: Any, grid: Any, options: Mapping[str, Any], paths: Sequence[Any]
) -> xr.Dataset:
    """By coordinates, unless `concat_dims` are given. `grid` is a list of lists whose shape says how they fit."""
    if len(datasets) == 1 and concat_dims is None:
        return datasets[0]
    options = {"combine_attrs": "override", **options}
    joined: object
    try:
        if concat_dims is None:
            joined = xr.combine_by_coords(datasets, **options)
        else:
            joined = xr.combine_nested(
                _arrange(grid, iter(datasets)) if grid else datasets, concat_dims, **options
            )
    except ValueError as error:
        raise InputError(f"The files do not fit together: {error}{_odd_one_out(datasets, paths)}") from error
    assert isinstance(joined, xr.Dataset)
    _unpack_if_unlike(joined, datasets)
    return joined


def _unpack_if_unlike(joined: xr.Dataset, datasets: list[xr.Dataset]) -> None:
    """xarray keeps the first file's packing, in which the others' values would overflow when written."""
    for name, variable in joined.data_vars.variables.items():
        packings = {str([ds[name].encoding.get(key) for key in _PACKING]) for ds in datasets if name in ds}
        if len(packings) > 1:
            dropped = (*_PACKING, "_FillValue", "missing_value", "_Unsigned")
            variable.encoding = {key: value for key, value in variable.encoding.items() if key not in dropped}


def _odd_one_out(datasets: list[xr.Dataset], paths: Sequence[Any]) -> str:
    kinds: dict[object, list[Any]] = {}
    for dataset, path in zip(datasets, paths, strict=True):
        shape = frozenset((name, variable.dims) for name, variable in dataset.variables.items())
        kinds.setdefault(shape, []).append(path)
    odd = min(kinds.values(), key=len)
    return f" {odd[0]} has other variables or dimensions than the rest." if len(kinds) > 1 else ""


def _arrange(paths: Any, datasets: Any) -> Any:
    return [_arrange(path, datasets) for path in paths] if isinstance(paths, list | tuple) else next(datasets)


def merge_across_files(dataset: xr.Dataset, plan: ChunkPlan) -> None:
    for name, variable in dataset.variables.items():
        wanted = {**plan.chunks, **plan._lengths.get(str(name), {})}
        chunks = variable.chunksizes
        merged = {dim: planner.merge(pieces, wanted.get(str(dim), 0)) for dim, pieces in chunks.items()}
        if merged != dict(chunks):
            variable.data = variable.chunk(merged).data


def still_split(dataset: xr.Dataset, whole: list[str]) -> dict[str, int]:
    """The dimensions of `whole` that are still in pieces, as after `preprocess` or under given chunks."""
    chunked = [variable.chunksizes for variable in dataset.variables.values()]
    return {dim: -1 for dim in whole if any(len(chunks.get(dim, ())) > 1 for chunks in chunked)}
