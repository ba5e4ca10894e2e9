"""Finds the call behind a merge or a groupby of pandas, which makes no graph that could tell."""

import ast
from collections.abc import Sequence

from ...usercode.sites import Site


def naming(found: list[Site], keys: Sequence[str]) -> Site | None:
    """Of several calls, the last that names most of the keys."""
    return max(reversed(found), key=lambda call: len({*keys} & call.words()), default=None)


def grouping_in(call: Site | None) -> Site | None:
    """The `groupby` that an aggregation is called on, or else the call itself."""
    inner = (call.at(node) for node in ast.walk(call.node) if isinstance(node, ast.Call)) if call else ()
    is_on_groups = call and call.name not in ("merge", "join", "set_index", "sort_values", "shuffle")
    return next((one for one in inner if one.name == "groupby" and is_on_groups), call)


def tables_of(call: Site | None) -> list[str]:
    """The table that a call works on and, for a merge, the other. One that has no plain name is empty."""
    if not call or not isinstance(call.node, ast.Call):
        return []
    is_method = call.owner and call.owner.text not in ("pd", "dd", "pandas")
    tables = [*([call.owner] if call.owner and is_method else []), *map(call.at, call.node.args)][:2]
    return [
        table.text if isinstance(table.node, ast.Name | ast.Subscript | ast.Attribute) else ""
        for table in tables
    ]
