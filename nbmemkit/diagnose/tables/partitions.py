"""A partition of a table that does not fit, and why it is so large."""

import ast
import math
import posixpath
from collections.abc import Iterator

from ...forecast import changes
from ...model.computation import Incident, Work
from ...model.tables import Piece, TableStep
from ...model.units import MiB, capitalised, count, format_size
from ...usercode.script import Edit, Site, causing, script_of
from ..fixes import roomier_workers
from ..problem import Problem, advice
from ..table_calls import call_behind, named_columns, quoted, sees_partitions
from .skew import shuffle_seen

# The tasks that put a step's partitions together have one of these in their names.
_TASKS = {
    "aggregation": ("-tree", "call_with_list_arg", "p2pshuffle"),
    "repartition": ("repartition",),
    "metadata": ("toparquetbarrier", "metadata"),
}
_FOR_A_CHECK = 1.5  # times the largest good size; with no incident to go by, only a clear case is told


def too_large(work: Work) -> Iterator[Problem]:
    rules = {
        "read_parquet": _read,
        "read_csv": _read,
        "from_pandas": _cut,
        "other source": _cut,
        "aggregation": _aggregated,
        "repartition": _repartitioned,
        "shuffle": _shuffled,
        "metadata": _footers_merged,
    }
    steps = (step for step in work.computation.tables if step.operation in rules)
    found = filter(None, (rules[step.operation](work, step) for step in steps))
    if worst := max(found, key=lambda problem: problem.evidence["size"], default=None):
        yield worst


def _is_too_large(work: Work, size: float) -> bool:
    """A function of the user's that needs far more than its partition is hungry, whatever that is."""
    if not work.incident:
        return size > _FOR_A_CHECK * work.chunk_limit and not work.capacity.assumed
    return size > work.chunk_limit and work.incident.running.by_user < 3 * size * work.capacity.threads


def _problem(
    work: Work, size: float, story: str, fix: str, edits: list[Edit], *, sure: bool = True
) -> Problem:
    room = work.capacity.task_memory
    return Problem(
        "error" if size > room / 2 else "warning",
        f"{story} A task needs room for a few copies of its partition, but only {format_size(room)} is free for it, "
        f"since {work.capacity}.",
        {"size": int(size), "room": room},
        fix,
        edits=edits,
        sure=sure and not sees_partitions(script_of(work)),
    )


def _good_size(work: Work) -> int:
    return min(max(work.chunk_limit // 3, MiB), 100 * MiB)


def _set(call: Site | None, **keywords: object) -> list[Edit]:
    return (
        [edit for name, value in keywords.items() for edit in call.with_keyword(name, str(value))]
        if call
        else []
    )


def _is_elsewhere(incident: Incident | None, size: int) -> bool:
    """Whether the trouble came in a task that works on far more than one such partition."""
    return bool(incident and (incident.running.inputs or 0) > 3 * size)


def _measured(incident: Incident | None, step: TableStep) -> int:
    """The largest partition that a source's own tasks have made."""
    ran = incident.finished if incident else ()
    return max((one.result for one in ran if not one.inputs and one.prefix.startswith(step.task)), default=0)


def _read(work: Work, step: TableStep) -> Problem | None:
    script, piece, call = script_of(work), step.piece, call_behind(script_of(work), step)
    measured = _measured(work.incident, step)
    size = max(measured, piece.nbytes) if piece else 0
    if not piece or not _is_too_large(work, size) or _is_elsewhere(work.incident, size):
        return None
    basis = (
        "its parquet footer"
        if step.operation == "read_parquet"
        else "the size of its file and its first rows"
    )
    known = "as it was measured" if measured == size else f"estimated from {basis}"
    story = (
        f"One partition of {quoted(script, call, 'the table')} takes about {format_size(size)} in memory ({known}), "
        f"because {_why(piece)}."
    )
    return _problem(work, size, story, *_smaller_reads(work, step, piece, call))


def _why(piece: Piece) -> str:
    file = f"`{posixpath.basename(piece.file)}`"
    return {
        "row group": f"{file} has a row group of {format_size(piece.row_group)}. A row group is the smallest part "
        "of a parquet file that can be read alone, and it is far smaller on disk",
        "file": f"all of {file} is read as one"
        + (f", with its {count(piece.parts, 'row group')}" if piece.row_group else ": `blocksize` is None"),
        "files": f"{count(piece.parts, 'file')} are gathered into it, going by their sizes on disk",
        "selected files": f"Dask gathers {count(piece.parts, 'file')} into it. It does that when few columns are "
        "used, but these are the large ones",
        "compressed": f"{file} is compressed with {piece.compression}, and such a file cannot be split into blocks",
        "block": "its `blocksize` is that large",
    }[piece.why]


def smaller_partitions(work: Work) -> list[Edit]:
    reads = [(step, step.piece) for step in work.computation.tables if step.piece]
    if not reads or sees_partitions(script_of(work)):
        return []
    step, piece = max(reads, key=lambda read: read[1].nbytes)
    return _smaller_reads(work, step, piece, call_behind(script_of(work), step))[1]


def _smaller_reads(work: Work, step: TableStep, piece: Piece, call: Site | None) -> tuple[str, list[Edit]]:
    if piece.why == "compressed":
        words = "Unpack the file first, or cut it into many small files. A plain CSV file is read in blocks:"
        return advice(words, f'blocksize="{_good_size(work) // MiB}MiB"'), []
    if step.operation == "read_csv":
        size = f'"{max(_good_size(work) // 2 // MiB, 1)}MiB"'
        edits = causing(changes.repartitioned(_good_size(work)), _set(call, blocksize=size))
        return advice("Read the file in smaller blocks:", f"blocksize={size}"), edits
    if piece.why == "selected files":
        setting = 'dask.config.set({"optimization.tune.active": False})'
        return advice("Keep Dask from gathering files, before you compute:", setting), []
    if piece.row_group <= work.chunk_limit:
        groups = _good_size(work) // max(piece.row_group, 1)
        split = {"split_row_groups": groups if groups > 1 else True}
        gathers = {"aggregate_files": False} if call and call.keyword("aggregate_files") else {}
        edits = causing(
            changes.repartitioned(max(groups, 1) * piece.row_group), _set(call, **split, **gathers)
        )
        return advice("Read a few row groups at a time:", "split_row_groups=True"), edits
    used = named_columns(script_of(work), list(piece.columns))
    again = "write the file again with smaller row groups, such as `row_group_size=100_000`."
    if call and used and sum(piece.columns[name] for name in used) < piece.nbytes / 2:
        edited = _with_columns(call, used)
        return advice(
            f"Your code names only these columns. If it needs no others, read only them. Or {again}", edited
        ), []
    roomier = roomier_workers(work, 3 * piece.row_group)
    return advice(f"Read fewer columns with `columns=`, or {again}"), roomier + (
        causing(changes.repartitioned(piece.row_group), _set(call, split_row_groups=True))
        if roomier and piece.parts > 1
        else []
    )


def _with_columns(call: Site, columns: list[str]) -> str:
    source, (start, end) = call.passage.text.encode(errors="replace"), call.span
    edit = next(iter(_set(call, columns=columns)), Edit(0, end, end, ""))
    return (source[start : edit.start] + edit.text.encode(errors="replace") + source[edit.end : end]).decode()


def _cut(work: Work, step: TableStep) -> Problem | None:
    """A source whose partitions the user has chosen."""
    script, incident = script_of(work), work.incident
    call, size, known = call_behind(script, step), step.known_bytes // step.partitions, "about"
    if incident and not size:
        size = max((one.result for one in incident.finished if not one.inputs and not one.hidden), default=0)
        running = incident.running
        if running.inputs == 0 and not running.by_user and running.added > 2 * max(size, work.chunk_limit):
            size, known = running.added, "more than"
        if any(one.piece and one.piece.nbytes > size / 4 for one in work.computation.tables):
            return None  # it may have been another source's
    if not _is_too_large(work, size) or _is_elsewhere(incident, size):
        return None
    story = (
        f"{capitalised(quoted(script, call, 'the source'))} makes {count(step.partitions, 'partition')}, and one "
        f"needs {known} {format_size(size)}."
    )
    wanted = step.partitions * math.ceil(size / _good_size(work))
    words = advice(f"Cut the data into more partitions, about {wanted}, where it is read or made.")
    if call and call.name == "read_json":
        blocks = f'lines=True, blocksize="{max(_good_size(work) // 4 // MiB, 1)}MiB"'
        words = advice("A plain file with one record on each line can be read in blocks:", blocks)
    by_number = (
        call and call.name == "from_pandas" and len(call.node.args) < 2 and not call.keyword("chunksize")
    )
    return _problem(work, size, story, words, _set(call, npartitions=wanted) if by_number else [])


def _gathered(work: Work, step: TableStep) -> int:
    """What the task that puts one of the step's partitions together was seen to take in."""
    incident = work.incident
    if not incident or not any(
        word in task for task in incident.running.tasks for word in _TASKS[step.operation]
    ):
        return 0
    made = (one for one in incident.finished if any(word in one.prefix for word in _TASKS[step.operation]))
    seen = max(incident.running.inputs or 0, *(one.result for one in made), 0)
    if incident.running.inputs is None:  # it died while it fetched them
        return max(seen, incident.held // step.partitions)
    return max(seen, incident.running.added // 2)  # a shuffle's rows come from disk, and are no inputs


def _aggregated(work: Work, step: TableStep) -> Problem | None:
    script, call, size = script_of(work), call_behind(script_of(work), step), _gathered(work, step)
    if 2 * step.partitions > step.gathers or not _is_too_large(work, 2 * size):
        return None
    into = "one partition" if step.partitions == 1 else f"only {step.partitions} partitions"
    keys = " and ".join(f"`{key}`" for key in step.keys[:4])
    story = (
        f"{capitalised(quoted(script, call, 'a groupby'))} gathers the groups of {count(step.gathers, 'partition')} "
        f"into {into} (`split_out`). {keys} has so many values, or each group keeps so much, that this shrinks the "
        f"table very little: one task got about {format_size(size)}."
    )
    splits = call and call.name != "pivot_table"
    is_result = (
        work.computation.verb == "compute" and work.computation.tables[-1].partitions == step.partitions
    )
    words = "Spread the groups over more partitions, and write the result out rather than compute it whole:"
    return _problem(
        work,
        size,
        story,
        advice(words, f"split_out={step.gathers}"),
        _set(call, split_out=step.gathers) if splits else [],
        sure=not (is_result and work.computation.tables[-1].operation == "result")
        and not any(one.node.arg == "sort" for site in script.relevant for one in site.nodes(ast.keyword)),
    )


def _repartitioned(work: Work, step: TableStep) -> Problem | None:
    script, call, seen = script_of(work), call_behind(script_of(work), step), _gathered(work, step)
    size = seen or step.known_bytes // step.partitions
    if not _is_too_large(work, size):
        return None
    story = (
        f"{capitalised(quoted(script, call, '`repartition`'))} joins {count(step.gathers, 'partition')} into "
        f"{step.partitions}, of about {format_size(size)}{'' if step.partitions == 1 else ' each'}"
        f"{'' if seen else ' by an estimate'}."
    )
    words = "Leave the repartition out. A table can be written as many files, and `to_csv` has `single_file=True`."
    edits = [call.method_replaced("")] if call and call.owner and len(call.node.args) < 2 else []
    return _problem(work, size, story, advice(words), edits, sure=work.computation.verb != "write")


def _shuffled(work: Work, step: TableStep) -> Problem | None:
    """One whose partitions are all too large. One that stands out has a skewed key."""
    script, call, seen = script_of(work), call_behind(script_of(work), step), shuffle_seen(work, step)
    size = seen.largest if seen else step.known_bytes // step.partitions
    if step.partitions >= step.gathers or (seen and seen.is_skewed) or not _is_too_large(work, size):
        return None
    story = (
        f"{capitalised(quoted(script, call, 'a shuffle'))} moves the rows of {count(step.gathers, 'partition')} into "
        f"{step.partitions}, of about {format_size(size)}{'' if seen else ' by an estimate'}."
    )
    edits = _set(call, npartitions=step.gathers) if call and call.keyword("npartitions") else []
    return _problem(
        work, size, story, advice("Ask for more partitions:", f"npartitions={step.gathers}"), edits
    )


def _footers_merged(work: Work, step: TableStep) -> Problem | None:
    script, call, incident = script_of(work), call_behind(script_of(work), step), work.incident
    size = step.known_bytes
    is_writing = incident and any(
        word in task for task in incident.running.tasks for word in _TASKS["metadata"]
    )
    if not _is_too_large(work, size) and not (is_writing and size > work.chunk_limit / 4):
        return None
    story = (
        f"{capitalised(quoted(script, call, '`to_parquet`'))} merges the descriptions of every column of "
        f"{count(step.rows or 0, 'file')} into one `_metadata` file, in a single task. That is about "
        f"{format_size(size)} by an estimate."
    )
    words = advice("The files can be read without it:", "write_metadata_file=False")
    return _problem(work, size, story, words, _set(call, write_metadata_file=False))
