"""Writes Zarr without filling the page cache, which counts against a job's limit."""

import asyncio
import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xarray as xr
from zarr.storage import LocalStore

from ..model.errors import InputError
from .graph import layers_of
from .origins import origin_of

_STEP = 8 * 2**20


@functools.cache
def uncached_store_class() -> Any:
    # Defined in a function, and using nothing of ours, so that workers without nbmemkit get it by value.
    def write(path: Any, data: memoryview) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{os.urandom(8).hex()}.partial")
        try:
            with open(draft, "wb") as file:
                for start in range(0, len(data), _STEP):
                    file.write(data[start : start + _STEP])
                    file.flush()
                    os.fdatasync(file.fileno())  # dirty pages would stay
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    class UncachedStore(LocalStore):
        async def set(self, key: str, value: Any) -> None:
            await self._ensure_open()
            self._check_writable()
            await asyncio.to_thread(write, self.root / key, memoryview(value.as_numpy_array()))

    return UncachedStore


def write(dataset: xr.Dataset, store: Any, path: str | None, options: Mapping[str, Any]) -> Any:
    """`path` is where `store` is, if that is local."""
    if options.get("region") or options.get("append_dim") or options.get("mode") in ("a", "a-", "r+"):
        return dataset.to_zarr(store, **{"align_chunks": True, **options})
    if (
        path
        and options.get("mode") == "w"
        and _reads_from(dataset, os.path.join(path, options.get("group") or ""))
    ):
        raise InputError(
            f"The data is read from {path}, which mode='w' would empty first. "
            "Write elsewhere, or use mk.rechunk(..., overwrite=True)."
        )
    try:
        return _with_equal_chunks(dataset, options).to_zarr(store, **options)
    except FileExistsError:
        raise InputError(f"{path or store} exists; choose another, or pass mode='w'.") from None


def _reads_from(dataset: xr.Dataset, path: str) -> bool:
    lazy = [variable for variable in dataset.variables.values() if not variable._in_memory]
    layers = layers_of([variable.data for variable in lazy if variable.chunks is not None])
    backends = [layer.backend for layer in layers if layer.is_read] + [
        v._data for v in lazy if v.chunks is None
    ]
    sources = {origin_of(backend, 0).path for backend in backends} if os.path.isdir(path) else set()
    return any(Path(source).resolve().is_relative_to(Path(path).resolve()) for source in sources if source)


def _with_equal_chunks(dataset: xr.Dataset, options: Mapping[str, Any]) -> xr.Dataset:
    """Zarr wants equal chunks, and one task for each; files of unequal length and old encodings break both."""
    dataset = dataset.copy()
    for name, variable in dataset.variables.items():
        if variable.chunks is None or "chunks" in (options.get("encoding") or {}).get(name, ()):
            continue
        lengths = tuple(max(pieces) for pieces in variable.chunks)
        variable.data = variable.data.rechunk(lengths, method="tasks")
        stored = variable.encoding.get("shards") or variable.encoding.get("chunks")
        fits = (
            stored
            and len(stored) == variable.ndim
            and all(
                length == size or length % unit == 0
                for length, size, unit in zip(lengths, variable.shape, stored, strict=True)
            )
        )
        if not fits:
            variable.encoding = without_chunking(variable.encoding)
    return dataset


def without_chunking(encoding: Mapping[Any, Any]) -> dict[Any, Any]:
    return {
        key: value for key, value in encoding.items() if key not in ("chunks", "shards", "preferred_chunks")
    }


def as_dataset(data: Any) -> tuple[xr.Dataset, Any]:
    """A Dataset, and for a DataArray or a bare array its name in that."""
    if isinstance(data, xr.Dataset):
        return data, None
    array = data if isinstance(data, xr.DataArray) else xr.DataArray(data, name="data")
    name = "__xarray_dataarray_variable__" if array.name is None or array.name in array.coords else array.name
    return array.to_dataset(name=name), name
