"""Carries out a rechunk: checks the budget, runs each variable's stages, and publishes the store."""

import functools
import math
import os
from collections.abc import Callable, Mapping
from typing import Any

import cloudpickle
import dask.array as da
import numpy as np

from ...model.errors import InputError
from ...model.units import KiB, MiB, format_size, size_argument
from ..graph import layers_of
from . import running, stages, tasks
from .destination import Destination
from .template import Template

_LOCAL_READ, _REMOTE_READ = 32 * KiB, 2 * MiB  # what a read's latency is worth
_OPEN_FILE, _MOST_OPEN_FILES = MiB, 128  # HDF5's bookkeeping, and xarray's cache of open files


def prepare(dataset: Any, lengths: Mapping[Any, int], budget: int) -> tuple[Template, int]:
    """The template, and what is left for copying once the source's files are open. Refuses what cannot be kept."""
    template = Template(dataset, lengths, budget)
    needed, for_files, cause = _needs(template)
    if needed <= budget:
        return template, budget - for_files
    enough = budget
    while enough < needed:  # chunk lengths that were left to us grow with the budget
        enough = math.ceil(needed / MiB) * MiB
        needed = _needs(Template(dataset, lengths, enough))[0]
    raise InputError(
        f"task_memory={format_size(budget)} is too little: {cause}, and a task holds several copies. "
        f'The smallest that would do is task_memory="{size_argument(enough)}"; smaller chunks need less.'
    )


def _needs(template: Template) -> tuple[int, int, str]:
    """(the hungriest task's memory, the part of it that open files take, its cause)."""
    needs, reads = [(0, "")], 0
    for name, (array, shape) in template.bulk.items():
        layers = layers_of([array])
        reads += sum(layer.is_read for layer in layers)
        source = max(layer.chunk_bytes for layer in layers if layer.is_made)
        target = math.prod(shape) * array.dtype.itemsize
        cause = f"{name} has chunks of {format_size(source)} now and would have {format_size(target)}"
        needs.append((stages.smallest_budget(source, target), cause))
    for_files = _OPEN_FILE * min(reads, _MOST_OPEN_FILES)
    return max(needs)[0] + for_files, for_files, max(needs)[1]


@functools.cache
def _portable_task() -> Any:
    """A copy that is not the module's own, and so is pickled by value."""
    cloudpickle.register_pickle_by_value(tasks)
    return cloudpickle.loads(cloudpickle.dumps(tasks.copy_block))


def copy(
    template: Template,
    place: Destination,
    budget: int,
    client: Any,
    threads: int,
    progress: Callable[[str], None],
) -> None:
    template.lay_out()
    with place, running.without_netcdf_cache(client):
        if client:
            place.require_shared(client)
        for number, (name, (array, shape)) in enumerate(template.bulk.items()):
            cost = _LOCAL_READ if place.temp_is_local else _REMOTE_READ
            array = array.rechunk(tuple(tuple(filter(None, lengths)) for lengths in array.chunks))
            grids = stages.plan(stages.from_chunks(array.chunks), shape, array.dtype.itemsize, budget, cost)
            common = {"target": template.array_in(place.store(), name), "files": place.temp_files}
            common |= {"dtype": array.dtype, "batch": stages.WRITE_BATCH}
            for index, (before, grid, after) in enumerate(
                zip([None, *grids], grids, [*grids[1:], None], strict=False)
            ):
                source, sink = (f"{place.temp}/{number}-{stage}" for stage in (index - 1, index))
                place.make_temp(sink)
                step = {
                    **common,
                    "before": before,
                    "grid": grid,
                    "after": after,
                    "source": source,
                    "sink": sink,
                }
                title = f"Rechunking {name}, stage {index + 1} of {len(grids)}"
                stage = _stage(step, [] if before else [array])
                running.run(stage, client, threads, functools.partial(_show_share, progress, title))
                place.remove_temp(source)
        place.publish(template.small_files())


def _show_share(progress: Callable[[str], None], title: str, share: float) -> None:
    progress(f"{title}: {share:.0%}")


def _stage(step: dict[str, Any], inputs: list[Any]) -> Any:
    """An array with one element for each task."""
    chunks = tuple((1,) * (len(edges) - 1) for edges in step["grid"])
    task = functools.partial(_portable_task(), step)
    name = f"{running.TASK_NAME}-{os.urandom(16).hex()}"
    return da.map_blocks(task, *inputs, chunks=chunks, name=name, meta=np.empty((0,) * len(chunks), bool))
