"""Fixes that several findings share."""

import re

from ..forecast import changes
from ..forecast.formula import estimate, memory_needed, rounded
from ..model.capacity import Capacity
from ..model.computation import Work
from ..model.payloads import code_at
from ..model.timeline import Source, Timeline
from ..model.units import size_argument
from ..usercode.script import Edit, Script, calls, causing, script_of
from .problem import advice
from .recorded_work import last_work
from .replacement import fix_from

# What each call that starts a cluster calls a worker's memory and its threads.
_SETTINGS = {
    "Client": ("memory_limit", "threads_per_worker"),
    "LocalCluster": ("memory_limit", "threads_per_worker"),
    "start_cluster": ("memory", "threads"),
}


WRITE_THE_RESULT = advice(
    "Reduce the result before .compute(), or write it to a new store instead:",
    'mk.to_zarr(..., "result.zarr")',
)
WORK_IN_CHUNKS = advice(
    "Open the data in chunks, with mk.open_dataset or chunks=. Reduce it first, and .compute() only the small result."
)


def more_memory(timeline: Timeline, worker: Source, size: float, *, only: bool = False) -> str:
    """Advice, since smaller chunks are mostly the better cure. It shows the user's own line for the cluster.

    It is sized by the forecast of the last work if that accounts for the trouble. Otherwise `size` is the guess.
    """
    work = None if only else last_work(timeline)
    is_foreseen = work and work.capacity.clustered and estimate(work).is_trouble
    text = size_argument(memory_needed(work) if work and is_foreseen else rounded(size))
    or_else = "one thread for each worker" if worker.details.get("threads", 1) > 1 else "smaller chunks"
    words = ("Or" if only else f"Use {or_else}, or") + " start the cluster with more for each worker"
    script = Script(code_at(timeline, timeline.duration))
    own = fix_from(script, cluster_edits(script, text), f"{words}:", sure=False)
    return own or advice(f"{words} (--memory {text}):", f'memory="{text}"')


def roomier_workers(work: Work, task_memory: int) -> list[Edit]:
    """One thread for each worker, and more memory if that is not enough."""
    needed = Capacity.memory_for(task_memory)
    return other_workers(work, rounded(needed) if needed > work.capacity.memory else None, 1)


def other_workers(work: Work, memory: int | None, threads: int | None) -> list[Edit]:
    edits = cluster_edits(
        script_of(work), size_argument(memory) if memory else None, threads or work.capacity.threads
    )
    return causing(changes.resized(memory, threads), edits) if work.capacity.clustered else []


def cluster_edits(script: Script, memory: str | None, threads: int | None = None) -> list[Edit]:
    """To the line that starts the cluster. An earlier one is closed first, as `%memcluster` does by itself."""
    for place, passage in reversed(list(enumerate(script.passages))):
        if magic := re.search(rb"(?m)^%memcluster +[^#\n]*[^#\s]", passage.text.encode(errors="replace")):
            line = magic[0].decode()
            for flag, value in {"--memory": memory, "--threads": threads}.items():
                if value:
                    line, found = re.subn(rf"{flag}[ =]+\S+( [kKmMgGtT]i?[bB]\b)?", f"{flag} {value}", line)
                    line += "" if found else f" {flag} {value}"
            return [Edit(place, *magic.span(), line)]
        for call in calls((site for site in script.lines if site.place == place), _SETTINGS):
            if call.name == "Client" and (call.node.args or call.keyword("address")):
                continue
            values = zip(_SETTINGS[call.name], (memory and f'"{memory}"', threads), strict=True)
            edits = [edit for name, value in values if value for edit in call.with_keyword(name, str(value))]
            names = sorted(call.names.binds) if threads and not script.in_cell(call) else []
            start = call.at(call.statement).span[0]
            return [*(Edit(place, start, start, f"{name}.close(); ") for name in names[:1]), *edits]
    return []
