"""`rechunk`, `to_zarr` and `release_cache`."""

import glob
import os
import warnings
from collections.abc import Mapping
from typing import Any

from ..arrays import writing
from ..arrays.locations import local_path, open_lazily
from ..arrays.rechunking import copying
from ..arrays.rechunking.destination import Destination
from ..arrays.rechunking.template import checked_lengths
from ..arrays.subject import can_judge
from ..clusters.capacity import capacity_of
from ..clusters.clients import current_client
from ..clusters.shipping import Shipped
from ..model.errors import InputError, NbmemkitWarning
from ..model.findings import Finding
from ..model.units import count, format_size, parse_size
from ..probes import pagecache
from ..probes.node import host_name
from ..render.document import Line, Table
from . import frontend
from .report import Report


def rechunk(
    ds: Any,
    chunks: Any,
    target: str | os.PathLike[str],
    *,
    task_memory: int | str | None = None,
    temp_store: str | os.PathLike[str] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Any:
    """Copy a Dataset, DataArray or dask array to Zarr in other chunks, and return it opened from there.

    Args:
        ds: The data. It is read once, chunk by chunk.
        chunks: Lengths by dimension, -1 for all of one. Dimensions left out are sized to fit.
        target: A path or an fsspec URL.
        task_memory: What one running task may use. A budget that cannot be kept is refused at once.
        temp_store: A folder or URL for intermediate files, which all workers can reach. By default, the target's.
        storage_options: For fsspec.
        overwrite: Replace an existing store, once the new one is complete.
    """
    dataset, name = _as_dataset(ds)
    client = current_client()
    capacity = capacity_of(client)
    budget = capacity.task_memory if task_memory is None else parse_size(task_memory, "task_memory")
    lengths = checked_lengths(dataset, chunks, None if name is None else dataset[name].dims)
    place = Destination(target, temp_store, storage_options or {}, overwrite)
    template, spare = copying.prepare(dataset, lengths, budget)
    with frontend.current.progress() as progress:
        copying.copy(template, place, spare, client, capacity.threads, progress)
    options = {"engine": "zarr", "storage_options": None if place.local else storage_options}
    opened = open_lazily(place.location, options, chunks={})
    if name is None:
        return opened
    return opened[name].rename(ds.name) if hasattr(ds, "dims") else opened[name].data


def _as_dataset(data: Any) -> tuple[Any, Any]:
    if not can_judge(data):
        raise InputError(f"Expected a Dataset, a DataArray or a dask array, not a {type(data).__name__}.")
    return writing.as_dataset(data)


def to_zarr(ds: Any, store: Any, **kwargs: Any) -> Any:
    """`Dataset.to_zarr`, but each piece leaves the page cache as soon as it is on disk.

    Unequal chunks are made equal first, as Zarr needs. Where the cache cannot be spared, it warns and writes.
    """
    dataset, _ = _as_dataset(ds)
    path = local_path(store)
    if obstacle := pagecache.why_no_help(path) if path else "only local files go through the page cache":
        warnings.warn(f"to_zarr writes as xarray does, since {obstacle}.", NbmemkitWarning, stacklevel=2)
    target = path or store if obstacle else writing.uncached_store_class()(path)
    return writing.write(dataset, target, path, kwargs)


def release_cache(path: str | os.PathLike[str]) -> Report:
    """Write a file or a folder out and drop it from the page cache, here and on the workers' hosts."""
    if (local := local_path(path)) is None:
        return Report(
            [Line(f"Nothing to release: {path} is not a local file, so it is not cached here.")], []
        )
    if not (os.path.exists(local) or glob.glob(local)):
        raise InputError(f"There is no {local}.")
    if obstacle := pagecache.why_no_help(local):
        findings = [Finding("tmpfs", "info", f"{obstacle}.", {}, "# move it to a disk")] * (
            "tmpfs" in obstacle
        )
        return Report([Line(f"Nothing was released: {obstacle}.")], findings)
    results = {host_name(): pagecache.release(local)}
    if client := current_client():
        hosts = {host: worker for worker, host in client.run(Shipped("probes.node", "host_name")).items()}
        for host in hosts.keys() - results.keys():
            results[host] = client.run(Shipped("probes.pagecache", "release"), local, workers=[hosts[host]])[
                hosts[host]
            ]
    rows = [
        (
            host,
            format_size(before),
            format_size(after),
            f"{count(failed, 'file')} unreadable" if failed else "",
        )
        for host, (before, after, failed) in results.items()
    ]
    return Report([Line(f"Page cache of `{local}`:"), Table(("host", "before", "after", ""), rows)], [])
