"""Where a lazy array in a graph comes from, by asking xarray's back ends for metadata."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple


class Origin(NamedTuple):
    """`stored` is given only for chunks that cannot be read in parts."""

    path: str | None = None
    dims: tuple[str, ...] = ()
    stored: tuple[int, ...] | None = None


def origin_of(backend: Any, ndim: int) -> Origin:
    """These are xarray's private classes, so whatever does not answer is unknown."""
    try:
        while not hasattr(backend, "get_array") and not hasattr(backend, "store_path"):
            backend = backend.array
        array = backend.get_array() if hasattr(backend, "get_array") else backend
        origin = _of_zarr(array) if hasattr(array, "store_path") else _of_netcdf(backend, array)
    except Exception:
        return Origin()
    return origin if len(origin.stored or origin.dims) == ndim else Origin(origin.path)


def _of_zarr(array: Any) -> Origin:
    dims = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS", ())
    store = array.store
    path = str(store.root) if hasattr(store, "root") else store.fs.unstrip_protocol(store.path)
    return Origin(path, tuple(dims), tuple(array.chunks))


def _of_netcdf(backend: Any, array: Any) -> Origin:
    if hasattr(array, "chunking"):
        stored = array.chunking() if any((array.filters() or {}).values()) else None
    else:
        stored = array.chunks if getattr(array, "compression", None) else None
    path = getattr(backend.datastore, "_filename", None)
    return Origin(path if isinstance(path, str) else None, tuple(array.dimensions), stored and tuple(stored))


def paths_text(paths: Sequence[str | None]) -> str:
    """Code for these paths: themselves if they are few, otherwise a pattern."""
    known = sorted({path for path in paths if path})
    if not known or None in paths:
        return "paths"
    if len(known) <= 2:
        return repr(known[0] if len(known) == 1 else known)
    stem = os.path.commonprefix(known)  # noqa: RUF071 (by character, as a pattern needs)
    return repr(f"{stem}*{os.path.splitext(known[0])[1]}")
