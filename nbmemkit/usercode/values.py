"""What kind of thing a variable holds, as far as that matters to what a statement may do with it."""

import ast
import builtins
import functools
import linecache
import os
import sys
import types
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from ..probes.user_files import is_users_file
from .statements import parse

PLAIN_TYPES = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...))
_DATA_MODULES = ("numpy", "pandas", "xarray.core", "xarray.computation", "dask.array", "dask.dataframe")
_OTHER_DATA = ("datetime", "cftime", "scipy.sparse")
_FUNCTION_TYPES = (
    *("function", "builtin_function_or_method", "cython_function_or_method"),
    *("ufunc", "_ArrayFunctionDispatcher", "curry"),
)
_BUILT_IN_TYPES = ("builtins.bool", "builtins.int", "builtins.float", "builtins.str", "builtins.object")
_CONTAINERS = (list, tuple, set, frozenset, dict)
_MOST_ITEMS, _MOST_TYPED_ITEMS, _DEEPEST = 2000, 200_000, 4


class Kind(Enum):
    DATA = auto()  # numbers, text, arrays and tables, and containers of those
    LIBRARY = auto()  # a library's module, function or class
    FUNCTION = auto()  # the user's own, whose text is at hand
    MODULE = auto()  # the user's own
    DELAYED = auto()  # a function that `delayed` has wrapped
    CLIENT = auto()  # or a pool
    FUTURE = auto()
    FIGURE = auto()
    GENERATOR = auto()  # of random numbers
    FOREIGN = auto()  # any other object of a library's
    OWN = auto()  # any other object of the user's, whose methods may reach every variable


@dataclass(frozen=True)
class Value:
    kind: Kind = Kind.DATA
    is_lazy: bool = False  # it may have chunks
    is_fresh: bool = False  # the code that is being read has made it, and nothing else refers to it
    is_number: bool = False  # or text: nothing can change it in place
    is_dictionary: bool = False  # a fresh one
    is_grouped: bool = False  # as `groupby` leaves it
    has_paths: bool = False  # it is or holds a `pathlib.Path`, some of whose methods move files
    patterns: tuple[str, ...] | None = None  # if it is text or holds text: that, with * for a number
    name: str = ""  # of a library's object, with its module
    subject: Any = None  # the object itself, for a module, a library's function or a delayed one
    definition: ast.FunctionDef | ast.Lambda | None = None
    globals: Mapping[str, object] | None = None  # of a function; None if they are those of the notebook
    closure: Mapping[str, "Value"] | None = None


FOREIGN, OWN = Value(Kind.FOREIGN), Value(Kind.OWN)


def joined(values: Iterable[Value]) -> Value:
    """What can be said of all of them, as of a container's items or a variable after an `if`."""
    values = list(values)
    if not values:
        return Value(patterns=())
    if all(value is values[0] for value in values):
        return values[0]
    values = [Value() if is_type_of_numbers(value) else value for value in values]
    kinds, is_lazy = {value.kind for value in values}, any(value.is_lazy for value in values)
    if kinds <= {Kind.DATA, Kind.FUTURE, Kind.FIGURE} and len(kinds - {Kind.DATA}) <= 1:
        patterns = [value.patterns for value in values]
        return Value(
            next(iter(kinds - {Kind.DATA}), Kind.DATA),
            is_lazy,
            all(value.is_fresh for value in values),
            all(value.is_number for value in values),
            has_paths=any(value.has_paths for value in values),
            patterns=None if None in patterns else tuple(text for some in patterns for text in some or ()),
        )
    return Value(Kind.OWN if kinds & {Kind.OWN, Kind.FUNCTION, Kind.MODULE} else Kind.FOREIGN, is_lazy)


def is_type_of_numbers(value: Value) -> bool:
    """Such as `float` or `np.float32`, which people pass around as they do data."""
    bases = value.subject.__mro__ if isinstance(value.subject, type) else ()
    return value.name in _BUILT_IN_TYPES or any(base.__name__ == "generic" for base in bases)


def container_of(items: Iterable[Value], *, is_fresh: bool) -> Value:
    inner = joined([Value(patterns=()), *items])
    return replace(inner, is_fresh=is_fresh, is_number=False)


def look_up(name: str, names: Mapping[str, object]) -> Value:
    if name in names:
        return value_of(names[name])
    return Value(Kind.LIBRARY, name=f"builtins.{name}") if name in vars(builtins) else FOREIGN


def imported(dotted: str) -> Value:
    """A module or a member of one. Nothing is imported for this."""
    if module := sys.modules.get(dotted):
        return value_of(module)
    parent, _, name = dotted.rpartition(".")
    return member_of(imported(parent), name) if parent else Value(Kind.LIBRARY, name=dotted)


def member_of(owner: Value, name: str) -> Value:
    """Of a module. A library's function keeps the name under which the user knows it."""
    members = vars(owner.subject) if isinstance(owner.subject, types.ModuleType) else {}
    if name not in members:
        return OWN if owner.kind is Kind.MODULE else Value(Kind.LIBRARY, name=f"{owner.name}.{name}")
    found = value_of(members[name])
    if owner.kind is Kind.LIBRARY and found.kind in (Kind.LIBRARY, Kind.FOREIGN) and callable(members[name]):
        return _of_library(members[name], f"{owner.name}.{name}")
    return found


def value_of(thing: Any, depth: int = 0) -> Value:
    """None of the user's code runs."""
    kind = type(thing)
    if kind in PLAIN_TYPES:
        patterns = (thing,) if kind is str else ("*",) if kind in (int, float, range) else None
        return Value(is_number=True, patterns=patterns)
    if kind in _CONTAINERS:
        return _of_container([*thing.values(), *thing] if kind is dict else thing, depth)
    if kind is types.ModuleType:
        is_users = is_users_file(vars(thing).get("__file__") or "<built in>")
        return Value(Kind.MODULE, subject=thing) if is_users else _of_library(thing, thing.__name__)
    if kind is types.FunctionType and is_users_file(thing.__code__.co_filename):
        return _of_function(thing, depth)
    module = _module_of(thing if issubclass(kind, type) else kind)
    if (
        is_users_file(getattr(sys.modules.get(module), "__file__", None) or "<built in>")
        or module == "__main__"
    ):
        return OWN
    return _of_object(thing, module, depth)


def _module_of(kind: type) -> str:
    return kind.__module__ if type(kind.__module__) is str else ""


def _of_library(thing: object, name: str) -> Value:
    return Value(Kind.LIBRARY, name=name, subject=thing)


def _of_object(thing: Any, module: str, depth: int) -> Value:
    kind = type(thing).__name__
    if kind in _FUNCTION_TYPES or issubclass(type(thing), type):
        is_bound = not isinstance(getattr(thing, "__self__", None), types.ModuleType | None)
        home = getattr(thing, "__module__", None) or module
        return FOREIGN if is_bound else _of_library(thing, f"{home}.{getattr(thing, '__name__', '')}")
    if module.startswith("pathlib"):
        return Value(is_number=True, has_paths=True, patterns=(os.fspath(thing),))
    if ".random" in module:
        return Value(Kind.GENERATOR)
    if kind == "DelayedLeaf" and callable(function := function_in(thing)):
        return Value(Kind.DELAYED, subject=value_of(function, depth + 1))
    if module.startswith((*_DATA_MODULES, *_OTHER_DATA, "dask.delayed")) and not module.startswith(
        "pandas.io"
    ):
        is_grouped = module.endswith(("groupby", "resample"))
        return Value(is_lazy=module.startswith(("xarray", "dask")), is_grouped=is_grouped)
    if kind in ("Client", "PlannedClient", "Future") and module.startswith(("distributed", "nbmemkit")):
        return Value(Kind.FUTURE if kind == "Future" else Kind.CLIENT)
    return Value(Kind.FIGURE) if module.startswith("matplotlib") else FOREIGN


def _of_container(items: Any, depth: int) -> Value:
    if len(items) > _MOST_ITEMS:
        is_plain = len(items) <= _MOST_TYPED_ITEMS and set(map(type, items)) <= set(PLAIN_TYPES)
        return Value() if is_plain else OWN
    if depth > _DEEPEST:
        return OWN
    return container_of((value_of(item, depth + 1) for item in list(items)), is_fresh=False)


def _of_function(function: types.FunctionType, depth: int) -> Value:
    """The values of its defaults are taken from the object, since their text may mean something else by now."""
    code = function.__code__
    source = "".join(linecache.getlines(code.co_filename))
    definition = _definition_in(source, code.co_name, code.co_firstlineno)
    if definition is None or depth > _DEEPEST:
        return OWN
    closure = {name: value_of(held, depth + 1) for name, held in held_by(function).items()}
    own_globals = None if function.__globals__.get("__name__") == "__main__" else function.__globals__
    return Value(Kind.FUNCTION, definition=definition, globals=own_globals, closure=closure)


def held_by(function: types.FunctionType) -> dict[str, object]:
    """Its defaults, and the variables of the functions around it."""
    code = function.__code__
    parameters = code.co_varnames[: code.co_argcount]
    held = dict(zip(parameters[::-1], (function.__defaults__ or ())[::-1], strict=False))
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            held[name] = cell.cell_contents
        except ValueError:  # it has no value yet
            continue
    return held | (function.__kwdefaults__ or {})


@functools.lru_cache(maxsize=256)
def _definition_in(source: str, name: str, line: int) -> ast.FunctionDef | ast.Lambda | None:
    """None unless just one fits."""
    found = [
        node
        for top in parse(source)
        for node in ast.walk(top)
        if isinstance(node, ast.FunctionDef | ast.Lambda)
        and getattr(node, "name", "<lambda>") == name
        and min(one.lineno for one in (node, *getattr(node, "decorator_list", ()))) == line
    ]
    return found[0] if len(found) == 1 else None


def function_in(delayed: Any) -> object:
    """Or whatever else `delayed` has wrapped."""
    return delayed._obj
