"""Computes a table into the kernel one partition at a time, and joins it one column at a time."""

import uuid
from dataclasses import dataclass
from typing import Any

import dask
import pandas as pd
from dask.dataframe.dispatch import concat

from ..probes.system import allocator
from ..remote.protocol import PIECE
from .piecewise import as_they_come, new_gate


@dataclass
class _Columns:
    """A partition, taken apart so that each column can be freed by itself."""

    empty: Any
    index: Any
    columns: list[Any]


def computed_table(table: Any, client: Any) -> Any:
    """Only a plain DataFrame has columns to take apart. Anything else needs two copies in the kernel for a moment."""
    parts, token = table.to_delayed(), uuid.uuid4().hex
    function: Any = new_gate(client) if client else _taken_apart
    tasks = [
        dask.delayed(function)(part, dask_key_name=(f"{PIECE}-{token}", n)) for n, part in enumerate(parts)
    ]
    if client:
        arrived = {key[1]: _taken_apart(piece) for key, piece in as_they_come(tasks, function, client)}
        pieces = [arrived.pop(number) for number in range(len(tasks))]
    else:
        pieces = list(dask.compute(*tasks))
    filled = [piece for piece in pieces if len(getattr(piece, "index", piece))] or pieces[:1]
    if not all(
        isinstance(piece, _Columns) and piece.empty.columns.equals(pieces[0].empty.columns)
        for piece in filled
    ):
        return concat(
            [_put_together([piece]) if isinstance(piece, _Columns) else piece for piece in filled],
            uniform=True,
        )
    return _put_together(filled)


def _taken_apart(partition: Any) -> Any:
    if type(partition) is not pd.DataFrame:
        return partition
    columns = [partition.iloc[:, place].reset_index(drop=True).copy() for place in range(partition.shape[1])]
    return _Columns(partition.iloc[:0].copy(), partition.index, columns)


def _put_together(pieces: list[_Columns]) -> Any:
    whole = {}
    for place in range(pieces[0].empty.shape[1]):
        whole[place] = concat([piece.columns.pop(0) for piece in pieces], uniform=True)
        whole[place].index = pd.RangeIndex(len(whole[place]))
        allocator.trim()
    index = concat([piece.index for piece in pieces], uniform=True)
    table = pd.DataFrame(whole, index=pd.RangeIndex(len(index)), copy=False)
    table.index, table.columns = index, pieces[0].empty.columns
    return table
