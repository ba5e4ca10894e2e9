"""The shapes of the user's arrays and tables. Only libraries' own classes are asked, so no other code runs."""

import itertools
import sys
from collections.abc import Collection, Iterator, Mapping
from types import CodeType
from typing import Any

from ...model.rises import Operand
from .sizes import name_of, package_of_type

_SHAPED = {
    "numpy": ("ndarray", "memmap", "matrix", "MaskedArray"),
    "xarray": ("DataArray", "Variable"),
    "pandas": ("DataFrame", "Series"),
}
_MOST = 30


def operand_of(name: str, value: Any) -> Operand | None:
    package, kind = package_of_type(type(value)), name_of(type(value))
    if kind not in _SHAPED.get(package, ()) and not (
        package == "scipy" and kind.endswith(("_matrix", "_array"))
    ):
        return None
    dtype = None if kind == "DataFrame" else value.dtype
    dims = tuple(map(str, value.dims)) if package == "xarray" else ()
    return Operand(
        name, tuple(map(int, value.shape)), getattr(dtype, "itemsize", 8), dims, getattr(dtype, "name", "")
    )


def words_in(code: CodeType) -> dict[str, None]:
    """Its names and strings, with those of its comprehensions."""
    words = dict.fromkeys((*code.co_varnames, *code.co_names))
    for constant in code.co_consts:
        if isinstance(constant, str):
            words[constant] = None
        elif isinstance(constant, CodeType) and constant.co_name.startswith("<"):
            words |= words_in(constant)
    return words


def operands_among(names: Mapping[str, object], used: Collection[str]) -> list[Operand]:
    """Of the variables whose names are `used`, and of a dataset's members that are."""
    return list(itertools.islice(filter(None, _operands(names, used)), _MOST))


def _operands(names: Mapping[str, object], words: Collection[str]) -> Iterator[Operand | None]:
    for name in words:
        value: Any = names.get(name)
        if type(value) is getattr(sys.modules.get("xarray"), "Dataset", None):
            yield from (
                operand_of(f"{name}.{key}", value.variables[key]) for key in words if key in value.variables
            )
        else:
            yield operand_of(name, value)
