"""Fixes that several findings share."""

import math

from ..model.timeline import Source
from ..model.units import MiB, size_argument

WRITE_THE_RESULT = 'mk.to_zarr(result, "result.zarr")  # or reduce it before .compute()'


def more_memory(worker: Source, size: float) -> str:
    """A setting, not a whole call: the user's own call has the queue, the account and the rest."""
    text = size_argument(math.ceil(size / (256 * MiB)) * 256 * MiB)
    or_else = "or threads=1" if worker.details.get("threads", 1) > 1 else "or use smaller chunks"
    return f'memory="{text}"  # per worker (%memcluster ... --memory {text}); {or_else}'


WORK_IN_CHUNKS = (
    "ds = mk.open_dataset(paths)  # in chunks; reduce first, and .compute() only the small result"
)
