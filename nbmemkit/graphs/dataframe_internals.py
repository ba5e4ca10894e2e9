"""What dask.dataframe does not promise about its expressions.

Asking one for `npartitions` or `divisions`, or to `optimize`, may compute. So only sources are asked.
"""

import itertools
import math
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

from dask import config
from dask._expr import Expr
from dask.utils import key_split

from .guard import WouldCompute, nothing_computed

_HIDING = {
    "persist": "persist",
    **dict.fromkeys(("to_csv", "to_json", "to_hdf", "to_sql", "to_orc"), "write"),
}
_KEY_PARAMETERS = ("by", "_other", "subset", "partitioning_index", "index")


class FilePart(NamedTuple):
    path: str
    row_groups: list[int] | None = None  # all of them


class CsvBlocks(NamedTuple):
    head: Any  # the first rows, which Dask has read to learn the types
    blocksize: int | None
    blocks: list[tuple[Any, int | None]]  # an fsspec OpenFile, and a length unless it is read whole


def is_table(collection: object) -> bool:
    module = type(collection).__module__
    return type(module) is str and module.startswith("dask.dataframe") and hasattr(type(collection), "expr")


def table_behind(caller: FrameType) -> tuple[Any, str] | None:
    """(the table, "persist" or "write"), if one of its methods is submitting it in a form that hides its steps."""
    frames = itertools.takewhile(
        lambda frame: frame.f_globals.get("__name__", "").startswith("dask."),
        (frame for frame, _ in traceback.walk_stack(caller)),
    )
    for frame in reversed(list(frames)):
        if (verb := _HIDING.get(frame.f_code.co_name)) and is_table(table := frame.f_locals.get("self")):
            return table, verb
    return None


def simplified(expression: Any) -> Any:
    """Without the columns that nothing uses. None if Dask would compute for that, as for the size of a sorted table."""
    try:
        with nothing_computed():
            return expression.simplify()
    except WouldCompute:
        return None


def is_like(written: Any, simple: Any) -> bool:
    """Whether Dask may have made the one of the other, by leaving columns out."""
    if type(written) is not type(simple):
        return False
    sources = ("path", "iterables", "left_on", "right_on", "new_partitions")
    marks = [[*keys_of(one), *(repr(operand(one, name)) for name in sources)] for one in (written, simple)]
    if type(written).__name__.startswith("FromMap"):
        marks = [[repr(one.iterables[0][:1])] for one in (written, simple)]
    return marks[0] == marks[1]


def kinds_of(expression: Any) -> set[str]:
    return {kind.__name__ for kind in type(expression).__mro__}


def name_of(expression: Any) -> str:
    return str(expression._name)


def task_of(expression: Any) -> str:
    keys = operand(expression, "keys") if "FromGraph" in kinds_of(expression) else None
    return str(key_split(keys[0] if keys else expression._name))


def empty_table(expression: Any) -> Any:
    return expression._meta


def inputs_of(expression: Any) -> list[Any]:
    return [] if kinds_of(expression) & {"IO"} else list(expression.dependencies())


def arguments_of(expression: Any) -> list[Any]:
    """All its operands but the tables."""
    return [one for one in expression.operands if not isinstance(one, Expr)]


def only_partitions(expression: Any, chosen: list[tuple[Any, list[int]]]) -> Any:
    """A table like it, for which each of these sources has only the partitions with those numbers."""
    from dask.dataframe.dask_expr import new_collection

    for source, numbers in chosen:
        expression = expression.substitute(source, new_collection(source).partitions[numbers].expr)
    return new_collection(expression)


def operand(expression: Any, name: str) -> Any:
    return expression.operand(name) if name in expression._parameters else None


def keys_of(expression: Any) -> list[Any]:
    """Those that it groups or sorts by. A key that is computed stands as its name."""
    given = (operand(expression, name) for name in _KEY_PARAMETERS)
    found: Any = (
        expression.by
        if "GroupByBase" in kinds_of(expression)
        else next((k for k in given if k is not None), [])
    )
    return [key._meta.name if hasattr(key, "_meta") else key for key in as_list(found)]


def as_list(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def split_out_of(expression: Any, keys: int, partitions: int) -> int:
    """How many partitions an aggregation of that many leaves."""
    given = operand(expression, "split_out")
    if given is None and "split_out" in expression._parameters and keys and not operand(expression, "sort"):
        return math.ceil(partitions / (15 if keys == 1 else 10 / (keys - 1)))
    return partitions if given is True else int(given or 1)


def frame_of(from_pandas: Any) -> Any:
    """Its `frame` would sort a copy."""
    return from_pandas.operand("frame").iloc[:]


def parquet_partitions(read: Any) -> tuple[Any, list[list[FilePart]]]:
    """An fsspec or Arrow file system, and what each partition reads."""
    if "all_files" in read._dataset_info:
        return read.fs, [[FilePart(file.path)] for file in _chosen(read, read._dataset_info["all_files"])]
    return read._dataset_info["fs"], [list(_pieces(part)) for part in _chosen(read, read._plan["parts"])]


def converts_text(read: Any) -> bool:
    """Under pandas 2, Arrow's reader says that text will be Python objects, and then gives Arrow strings."""
    return "all_files" in read._dataset_info and config.get("dataframe.convert-string", None) is not False


def _chosen(source: Any, partitions: Any) -> Any:
    return [partitions[place] for place in source._partitions] if is_partial(source) else partitions


def is_partial(source: Any) -> bool:
    """Whether only some of its partitions are used."""
    return bool(source._filtered)


def _pieces(part: Any) -> Iterator[FilePart]:
    for one in part if isinstance(part, list) else [part]:
        path, groups, *_ = one["piece"]
        yield FilePart(path, None if groups in (None, [None]) else as_list(groups))


def files_fused(read: Any, partitions: int) -> int:
    """Where few columns are read, Dask puts this many partitions into one. It takes all columns to be alike."""
    if "all_files" in read._dataset_info or not config.get("optimization.tune.active", True):
        return 1
    return int(min(math.ceil(1 / read._fusion_compression_factor), math.ceil(math.sqrt(partitions)), 100))


def csv_blocks(read: Any) -> CsvBlocks | None:
    options = getattr(operand(read, "func"), "keywords", {})
    if "FromMap" not in kinds_of(read) or not {"head", "blocksize"} <= options.keys():
        return None
    chosen = _chosen(read, read.iterables[0])
    return CsvBlocks(options["head"], options["blocksize"], [(task.args[0], task.args[2]) for task in chosen])
