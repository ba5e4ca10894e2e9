"""Advice that several symptoms share."""

from ..remedies.fix import advice

WRITE_THE_RESULT = advice(
    "Reduce the result before .compute(), or write it to a new store instead:",
    'mk.to_zarr(..., "result.zarr")',
)
WORK_IN_CHUNKS = advice(
    "Open the data in chunks, with mk.open_dataset or chunks=. Reduce it first, and .compute() only the small result."
)
