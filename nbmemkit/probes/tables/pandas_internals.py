"""Hears of merges and groups before pandas makes them, through methods that it does not promise.

All but that of a cross merge return before the work starts, so no frame of ours is in its tracebacks or warnings.
"""

import dataclasses
import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ...model.events import Grouped, Joined, TypedEvent
from ...model.tables import Join
from ..patches import Patches
from .keys import join_of, skew_of

_MANY_ROWS = 2000


def _joined(merge: Any) -> TypedEvent | None:
    left, right = merge.left_join_keys, merge.right_join_keys
    if not left:  # both are joined by their indexes
        left, right = ([*map(one.index.get_level_values, range(one.index.nlevels))] for one in _sides(merge))
    names = [str(name) for name in merge.join_names or merge.left.index.names if name is not None] or [
        "index"
    ]
    # pandas 2 makes a cross merge with a constant key.
    names = [name for name in names if not name.startswith("_cross_")]
    join = join_of(names, left, right, sum(map(_row_bytes, _sides(merge))))
    return Joined(data=dataclasses.asdict(join)) if join else None


def _crossed(merge: Any) -> TypedEvent:
    left, right = map(len, _sides(merge))
    size = int(left * right * sum(map(_row_bytes, _sides(merge))))
    return Joined(data=dataclasses.asdict(Join((), left, right, left * right, size)))


def _sides(merge: Any) -> tuple[Any, Any]:
    return merge.left, merge.right


def _row_bytes(table: Any) -> float:
    return float(sum(block.values.nbytes for block in table._mgr.blocks) / max(len(table), 1))


def _grouped(grouper: Any) -> TypedEvent | None:
    skew = skew_of([str(name) for name in grouper.names if name is not None], grouper.codes)
    skew = dataclasses.replace(skew, groups=int(grouper.ngroups))
    return Grouped(data=dataclasses.asdict(skew)) if skew.share >= 0.1 else None


_MERGES = {
    "pandas.core.reshape.merge:_MergeOperation._validate_tolerance": _joined,
    "pandas.core.reshape.merge:_CrossMergeOperation._get_join_indexers": _crossed,
}
_GROUPS = {"pandas.core.groupby.ops:BaseGrouper._get_splitter": _grouped}
Look = Callable[[], TypedEvent | None]


def pandas_hooks(heard: Callable[[Look], None], *, groups: bool) -> Patches:
    """`heard` gets a function that looks at the keys, and may take some milliseconds."""

    def tell_and_call(look: Any, method: Any, operation: Any, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if _is_large(operation):
            heard(functools.partial(_look_safely, look, operation))
        return method(operation, *args, **kwargs)

    looks = {**_MERGES, **(_GROUPS if groups else {})}
    return Patches({target: functools.partial(tell_and_call, look) for target, look in looks.items()})


def _look_safely(look: Callable[[Any], TypedEvent | None], operation: Any) -> TypedEvent | None:
    with suppress(Exception):  # keys that cannot be compared are for pandas to refuse
        return look(operation)
    return None


def _is_large(operation: Any) -> bool:
    """A loop over small tables must not be slowed."""
    parts = vars(operation)
    if "axis" in parts and "left" not in parts:
        return len(parts["axis"]) >= _MANY_ROWS
    return len(parts.get("left", ())) * len(parts.get("right", ())) >= _MANY_ROWS**2 / 4
