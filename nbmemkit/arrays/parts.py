"""One file or store among those being opened: what it holds, what is selected of it, and its chunks."""

import itertools
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr
from dask.base import tokenize

from . import planner
from .planner import Lengths, Stored

_OBJECT_SIZE = 64  # a short string or a cftime date, with its pointer
_FILTERS = ("zlib", "szip", "zstd", "bzip2", "blosc", "compression", "fletcher32")


def itemsize(dtype: Any) -> int:
    return _OBJECT_SIZE if dtype.kind in "OT" else int(dtype.itemsize)


def describe(name: str, variable: xr.Variable) -> Stored:
    encoding = variable.encoding
    preferred = encoding.get("preferred_chunks") or {}
    stored = {str(dim): int(np.max(preferred[dim])) for dim in variable.dims if dim in preferred}
    sizes = {str(dim): size for dim, size in variable.sizes.items()}
    # Zarr reads whole chunks, compressed or not.
    indivisible = "chunks" in encoding or any(encoding.get(key) for key in _FILTERS)
    return Stored(
        name, sizes, itemsize(variable.dtype), stored if len(stored) == len(sizes) else None, indivisible
    )


class Part:
    def __init__(self, location: Any, dataset: xr.Dataset) -> None:
        self.location = location
        self.opened = self.dataset = dataset
        self._positions: dict[str, Any] = {}

    def variables(self) -> list[Stored]:
        return [
            describe(str(name), variable)
            for name, variable in self.dataset.variables.items()
            if variable.ndim and name not in self.dataset.xindexes
        ]

    def narrow(self, select: Mapping[str, Any]) -> bool:
        """Keep only the selected labels, and every dimension. False if the part has none of them."""
        for dim, labels in select.items():
            if dim in self.dataset.indexes:
                positions = _positions(self.dataset, dim, as_labels(labels, self.dataset.indexes[dim]))
                if not len(positions):
                    return False
                if positions[-1] - positions[0] + 1 == len(positions):
                    positions = slice(int(positions[0]), int(positions[-1]) + 1)
                self._positions[dim] = positions
        self.dataset = self.opened.isel(self._positions)
        return True

    def chunked(
        self, lengths: Mapping[str, Lengths], target: int, whole: list[str], options: Any
    ) -> xr.Dataset:
        """The chunks wrap the file's own lazy arrays, so each task reads just its share."""
        local = isinstance(self.location, str) and os.path.exists(self.location)
        version = os.stat(self.location).st_mtime_ns if local else None
        token = tokenize(self.location, version, self._positions, options)
        dataset = self.dataset.copy()
        for stored in self.variables():
            unit, wanted = stored.unit(target, whole), lengths[stored.name]
            chunks = {
                dim: self.cut(dim, size, wanted.get(dim, size), unit[dim])
                for dim, size in stored.sizes.items()
            }
            variable = dataset.variables[stored.name]
            name = f"open_dataset-{stored.name}-{tokenize(token, chunks)}"
            variable.data = variable.chunk(chunks, from_array_kwargs={"name": name}).data
        return dataset

    def cut(self, dim: str, size: int, length: int, unit: int) -> tuple[int, ...]:
        positions = self._positions.get(dim, slice(0, size))
        if isinstance(positions, slice):
            return planner.cut(size, length, unit, positions.start)
        return planner.merge((len(list(run)) for _, run in itertools.groupby(positions // unit)), length)


def _positions(dataset: xr.Dataset, dim: str, labels: Any) -> Any:
    """Where `labels` are along `dim`, sorted. Labels that are not here may be in another part."""
    index = dataset.indexes[dim]
    if isinstance(labels, slice):  # a step counts across the files, so it waits until they are joined
        labels = (
            slice(labels.start, labels.stop) if (labels.step or 1) > 0 else slice(labels.stop, labels.start)
        )
    if np.ndim(labels) == 1:
        found = [_positions(dataset, dim, label) for label in np.asarray(labels)]
        return np.unique(np.concatenate([np.empty(0, int), *found]))
    numbered = xr.DataArray(np.arange(len(index)), coords={dim: dataset[dim].variable}, dims=dim)
    try:
        return np.sort(np.atleast_1d(numbered.sel({dim: labels}).values))
    except (KeyError, TypeError, ValueError):
        return np.empty(0, int)


def as_labels(labels: Any, index: Any) -> Any:
    """Text as numbers, where the coordinate holds numbers."""
    if isinstance(labels, slice):
        return slice(as_labels(labels.start, index), as_labels(labels.stop, index), labels.step)
    if isinstance(labels, str) and index.dtype.kind in "iuf":
        with suppress(ValueError):
            number = float(labels)
            return int(number) if number.is_integer() else number
    return labels


def selection_hint(dim: str, labels: Any, indexes: list[Any]) -> str:
    """Why a selection along `dim` may have failed."""
    first, last = indexes[0][0], indexes[-1][-1]
    hint = f"{dim} runs from {first} to {last}"
    labels = as_labels(labels, indexes[0])
    if isinstance(labels, slice):
        return hint + (", so give the larger end first" if first > last else "")
    if indexes[0].dtype.kind in "iuf" and np.asarray(labels).dtype.kind in "iuf":
        every = np.concatenate(indexes)
        for missing in np.setdiff1d(labels, every)[:1]:
            return f"{hint}, and the nearest to {missing} is {every[np.abs(every - missing).argmin()]}"
    return hint
