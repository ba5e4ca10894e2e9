"""An array or dataset that is being checked, and how to word a better call for it."""

from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from ..model.capacity import COPIES, Capacity
from . import planner
from .graph import Layer, layers_of
from .origins import paths_text
from .planner import Stored


def can_judge(subject: object) -> bool:
    return isinstance(subject, xr.Dataset | xr.DataArray | xr.Variable | da.Array | np.ndarray)


@dataclass(frozen=True)
class Subject:
    """`name` is how the user wrote it. `own_limit` is the kernel's, where results land."""

    name: str
    variables: list[xr.Variable]
    layers: list[Layer]
    labelled: bool
    capacity: Capacity
    own_limit: int

    @classmethod
    def of(cls, data: Any, name: str, capacity: Capacity, own_limit: int) -> "Subject":
        if isinstance(data, xr.Dataset | xr.DataArray):
            every = (
                data.variables
                if isinstance(data, xr.Dataset)
                else {**data.coords.variables, None: data.variable}
            )
            variables = [variable for key, variable in every.items() if key not in data.xindexes]
        else:
            variables = [data if isinstance(data, xr.Variable) else xr.Variable(range(data.ndim), data)]
        layers = layers_of([variable.data for variable in variables if variable.chunks is not None])
        return cls(name, variables, layers, not isinstance(data, da.Array | np.ndarray), capacity, own_limit)

    @property
    def largest_chunk(self) -> int:
        return self.capacity.task_memory // COPIES

    @property
    def lazy_bytes(self) -> float:
        """NaN where sizes are unknown."""
        return float(sum(variable.data.nbytes for variable in self.variables if variable.chunks is not None))

    def dims(self, layer: Layer) -> tuple[Any, ...]:
        """The user's own names for a layer's dimensions, as far as they can be told; else axis numbers."""
        if layer.is_read and self.labelled and (own := layer.origin.dims):
            return own
        named = [(variable.dims, variable.shape) for variable in self.variables]
        named += [(read.origin.dims, read.shape) for read in self._some_reads()]
        named += [
            (read.origin.dims, user.shape)
            for read in self._some_reads()
            for user in read.users
            if user.name == "concatenate"
        ]
        sizes = {dim: size for dims, shape in named for dim, size in zip(dims, shape, strict=False)}
        found: list[Any] = []
        for size in layer.shape:
            found += [dim for dim in sizes if sizes[dim] == size and dim not in found][:1]
        alike = (dims for dims, shape in named if shape == layer.shape and dims)
        unnamed = tuple(range(len(layer.shape)))
        return (
            next(alike, tuple(found) if len(found) == len(unnamed) else unnamed) if self.labelled else unnamed
        )

    def good_chunks(self, layer: Layer) -> dict[Any, int]:
        dims = self.dims(layer)
        stored = layer.origin.stored if layer.is_read else None
        sizes = dict(zip(dims, layer.shape, strict=True))
        variable = Stored(
            "", sizes, layer.itemsize, dict(zip(dims, stored, strict=True)) if stored else None, True
        )
        threads = self.capacity.threads * self.capacity.workers
        return planner.choose(
            [variable], planner.target_size(self.capacity.task_memory, layer.nbytes, threads), ()
        )[""]

    def better_call(self, layer: Layer) -> str:
        """Open or create the data so that this layer has good chunks."""
        chunks = self.good_chunks(layer)
        if self.labelled and layer.is_read:
            return f"ds = mk.open_dataset({self.paths()}, chunks={chunks!r})"
        if self.labelled and not isinstance(next(iter(chunks), ""), int):
            return f"ds = ds.chunk({chunks!r})  # on the inputs of `{layer.name}`, at best as they are opened"
        return f"chunks={tuple(chunks.values())!r}  # for `{layer.name}`, given where its inputs are made"

    def _some_reads(self) -> list[Layer]:
        """Asking a file opens it, so of thousands only the ends are asked."""
        reads = [layer for layer in self.layers if layer.is_read]
        return reads[:8] + reads[8:][-8:]

    def paths(self) -> str:
        return paths_text([layer.origin.path for layer in self._some_reads()])
