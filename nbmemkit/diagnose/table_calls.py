"""The user's calls behind the steps of a table."""

import ast
from collections.abc import Sequence
from fnmatch import fnmatch

from ..model.tables import TableStep
from ..usercode.script import Script, Site, calls

_AGGREGATORS = {
    *(
        "mean",
        "sum",
        "std",
        "var",
        "min",
        "max",
        "count",
        "size",
        "prod",
        "first",
        "last",
        "agg",
        "aggregate",
    ),
    *(
        "nunique",
        "idxmin",
        "idxmax",
        "cov",
        "corr",
        "value_counts",
        "unique",
        "drop_duplicates",
        "pivot_table",
    ),
}
_WITHOUT_GROUPS = {"value_counts", "unique", "drop_duplicates", "pivot_table", "nunique"}
_CALLS = {
    "read_parquet": {"read_parquet"},
    "read_csv": {"read_csv", "read_table", "read_fwf"},
    "from_pandas": {"from_pandas", "from_dict"},
    "other source": {
        *("from_map", "from_delayed", "read_json", "read_orc", "read_hdf", "read_sql", "read_sql_table"),
        *("read_sql_query", "timeseries", "to_dataframe", "to_dask_dataframe", "from_dask_array"),
    },
    "repartition": {"repartition"},
    "shuffle": {"shuffle", "set_index", "sort_values", "groupby", "merge", "join"},
    "merge": {"merge", "join"},
    "metadata": {"to_parquet"},
    "aggregation": _AGGREGATORS,
}
# What these give depends on where the partitions end.
_SEE_PARTITIONS = {
    *("map_partitions", "map_overlap", "partitions", "get_partition", "to_delayed", "head", "tail", "sample"),
    *(
        "random_split",
        "reset_index",
        "quantile",
        "describe",
        "median_approximate",
        "memory_usage_per_partition",
    ),
    *("to_csv", "to_json"),
}


def call_behind(script: Script, step: TableStep) -> Site | None:
    """Of several, the last that names the step's file or keys."""
    found = calls(script.relevant, _CALLS.get(step.operation, ()))
    if step.operation == "aggregation":
        found = [call for call in found if call.name in _WITHOUT_GROUPS or _grouping(call)]
    if step.piece:
        named = [call for call in found if _names_file(call, step.piece.file)]
        return named[-1] if named else found[0] if len(found) == 1 else None
    return naming(found, step.keys)


def naming(found: list[Site], keys: Sequence[str]) -> Site | None:
    def shared(call: Site) -> int:
        return len({*keys} & (call.words() | (grouping.words() if (grouping := _grouping(call)) else set())))

    return max(reversed(found), key=shared, default=None)


def _grouping(call: Site) -> Site | None:
    inner = (call.at(node) for node in ast.walk(call.node.func) if isinstance(node, ast.Call))
    return next((one for one in inner if one.name == "groupby"), None)


def _names_file(call: Site, path: str) -> bool:
    texts = (node.value for node in ast.walk(call.node) if isinstance(node, ast.Constant))
    return any(
        isinstance(text, str)
        and len(text) > 1
        and fnmatch(path, f"*{text.strip('./').rpartition('://')[2]}*")
        for text in texts
    )


def sees_partitions(script: Script) -> bool:
    """Whether the work could give other values with other partitions."""
    return any(
        one.name in _SEE_PARTITIONS for site in script.relevant for one in site.nodes(ast.Call, ast.Attribute)
    )


def named_columns(script: Script, columns: Sequence[str]) -> list[str]:
    """Those that the code mentions."""
    nodes = (one for site in script.relevant for one in site.nodes(ast.Constant, ast.Attribute))
    words = {one.name or one.node.value for one in nodes}
    return [column for column in columns if column in words]


def tables_of(call: Site | None) -> list[str]:
    """The table that a call works on and, for a merge, the other. One that has no plain name is empty."""
    if not call:
        return []
    is_method = call.owner and call.owner.text not in ("pd", "dd", "pandas")
    tables = [*([call.owner] if call.owner and is_method else []), *map(call.at, call.node.args)][:2]
    return [
        table.text if isinstance(table.node, ast.Name | ast.Subscript | ast.Attribute) else ""
        for table in tables
    ]


def quoted(script: Script, call: Site | None, otherwise: str) -> str:
    return script.quote(call) if call else otherwise


def listed(keys: Sequence[str]) -> str:
    return " and ".join(f"`{key}`" for key in dict.fromkeys(keys)) or "the key"
