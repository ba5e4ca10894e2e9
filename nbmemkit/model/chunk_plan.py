"""A chunk plan and its reasons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .capacity import Capacity, RunningCluster
from .chunks import Lengths, Stored


def shape_text(lengths: Lengths) -> str:
    return ", ".join(f"{dim} {length:,}" for dim, length in lengths.items())


def rechunk_call(chunks: Mapping[str, int], data: str = "ds") -> str:
    return f'mk.rechunk({data}, {dict(chunks)!r}, "rechunked.zarr")'


@dataclass(frozen=True, repr=False)
class ChunkPlan:
    """How data will be cut when it is opened, and why."""

    task_memory: int
    reasons: tuple[str, ...]
    _given: bool  # whether the chunks are the user's
    _variables: Sequence[Stored]  # the largest first
    _lengths: Mapping[str, Lengths]
    _files: int
    _pieces: Mapping[str, Sequence[int]]  # of the first variable: each file's length along a dimension
    _cluster: RunningCluster | None = None  # for a fix
    _capacity: Capacity | None = None
    _in_notebook: bool = False

    @property
    def chunks(self) -> dict[str, int]:
        """The longest chunk along each dimension, as xarray's `chunks=` takes it."""
        chunks: dict[str, int] = {}
        for variable in self._variables:
            chunks.update({dim: n for dim, n in self._lengths[variable.name].items() if dim not in chunks})
        return chunks

    @property
    def chunk_size(self) -> int:
        """The largest chunk of any variable, in bytes, decoded."""
        return max((v.bytes_in(self._lengths[v.name]) for v in self._variables), default=0)
