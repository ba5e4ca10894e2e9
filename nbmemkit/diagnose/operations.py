"""The field's everyday operations, by the names of their calls."""

import math
import re
from collections.abc import Iterable, Iterator

from ..model.computation import Step
from ..usercode.script import Script, Site, calls

OPENERS = {"open_dataset", "open_mfdataset", "open_zarr", "open_dataarray", "open_rasterio", "open_datatree"}
RANDOM = {"random", "random_sample", "normal", "standard_normal", "uniform", "randint", "integers", "poisson"}
MAKERS = {"from_array", "from_zarr", "ones", "zeros", "full", "empty", "arange", "linspace", *RANDOM}
RECHUNKERS = {"chunk", "rechunk"}
WRITERS = {"to_netcdf", "to_zarr", "to_raster", "to_hdf5", "save_mfdataset"}
REDUCERS = {
    *("mean", "sum", "std", "var", "min", "max", "count", "prod", "any", "all", "median", "quantile"),
    *("nanmean", "nansum", "nanstd", "nanmin", "nanmax", "argmin", "argmax", "idxmin", "idxmax", "integrate"),
}
GROUPERS = {"groupby", "groupby_bins", "resample", "coarsen", "weighted", "rolling"}
# These work on all of the dimensions that they name at once, or on long stretches of them.
ALONG_A_DIMENSION = {
    *("quantile", "median", "rank", "polyfit", "curvefit", "interp", "interp_like", "interpolate_na"),
    *("apply_ufunc", "rolling", "construct", "differentiate", "fft"),
}
DEPEND_ON_CHUNKS = {"map_blocks", "map_overlap", "blockwise", "to_delayed", "percentile"}
# For the start of a step's name, the calls that make such steps.
_BEHIND = {
    "rechunk": {*RECHUNKERS, *ALONG_A_DIMENSION, "groupby", "resample", "unstack", "reshape"},
    "custom_": {"quantile"},
    "interp": {"interp", "interp_like"},
    "overlap": {"rolling", "map_overlap"},
    "sliding": {"rolling"},
    "moment": {"std", "var", "nanstd", "nanvar"},
    "groupby": {"groupby", "groupby_bins", "resample"},
    "reshape": {"stack", "unstack", "reshape", "coarsen"},
    "concatenate": {"concat", "concatenate"},
}


def call_behind(script: Script, step: Step) -> Site | None:
    """The user's call that made a step, as far as its name tells."""
    if step.is_source:
        return next(reversed(calls(script.behind(step.variable), OPENERS | MAKERS)), None)
    names = next(
        (names for start, names in _BEHIND.items() if step.name.startswith(start)),
        {step.name, _stem(step.name)},
    )
    found = calls(script.behind(step.variable), names)
    if (
        step.is_rechunk
    ):  # the call that names a dimension whose chunks grew, or else changed, and the user's own first
        source = start_of_rechunk(step)
        changes = list(zip(step.dims, source.chunk, step.chunk, strict=False))
        dims = {dim for dim, old, new in changes if new > old} or {
            dim for dim, old, new in changes if new != old
        }
        found.sort(key=lambda call: (bool(call.words() & dims), call.name in RECHUNKERS))
    return found[-1] if found else None


def _stem(name: str) -> str:
    """ "max" of "nanmax_skip-partial"."""
    return re.split(r"[-_]", name.removeprefix("chunk_").removeprefix("nan"))[0]


def start_of_rechunk(step: Step) -> Step:
    while step.is_rechunk and step.inputs:
        step = step.inputs[0]
    return step


def end_of_rechunk(step: Step) -> Step:
    while len(step.users) == 1 and step.users[0].is_rechunk:
        step = step.users[0]
    return step


def entangling_rechunks(steps: Iterable[Step]) -> Iterator[tuple[Step, Step, int]]:
    """(its input, its last step, the bytes that must be in memory together), where that is several chunks."""
    for first in steps:
        if first.is_rechunk and len(first.inputs) == 1 and not (source := first.inputs[0]).is_rechunk:
            end = end_of_rechunk(first)
            size = math.prod(map(max, source.chunk, end.chunk)) * end.itemsize
            if size >= 4 * max(source.chunk_bytes, end.chunk_bytes):
                yield source, end, size


def made_whole(step: Step) -> list[int]:
    """The axes along which a rechunk joins all the chunks into one."""
    lengths = zip(start_of_rechunk(step).chunk, step.chunk, step.shape, strict=False)
    return [axis for axis, (old, new, size) in enumerate(lengths) if old < new == size]


def label(step: Step) -> str:
    return f"`{step.variable}`" if step.variable else "the data"
