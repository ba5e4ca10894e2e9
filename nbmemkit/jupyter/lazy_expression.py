"""The part of an expression that only plans work, for people who paste their own line after `%memcheck`."""

import ast

from ..model.errors import InputError

_LOADING_METHODS = ("compute", "load", "item", "to_numpy")
_WRITING_METHODS = ("to_zarr", "to_netcdf", "to_parquet", "to_csv")


def lazy_part(node: ast.expr) -> ast.expr:
    """Up to the first call of its chain that runs the work. One in an argument or a sum stays: the rest needs it."""
    if loaded := _loaded(node):
        return lazy_part(loaded)
    match node:
        case ast.Call(ast.Attribute(inner, "persist"), []):
            return lazy_part(inner)
        case ast.Call(ast.Attribute(_, "compute" | "persist"), arguments):  # of `dask` or of a client
            several = ast.List(arguments, ast.Load())
            return several if arguments[1:] or isinstance(arguments[0], ast.Starred) else arguments[0]
        case ast.Call(ast.Attribute(_, method), _, keywords) if method in _WRITING_METHODS:
            if "compute=False" not in map(ast.unparse, keywords):
                raise InputError(f"`.{method}()` would do the work now. Check the data, without the write.")
    return node


def _loaded(node: ast.expr) -> ast.expr | None:
    """The `x` of `x.compute().mean()` or `x.values[0]`. A dictionary's `.values()` loads nothing."""
    match node:
        case ast.Call(ast.Attribute(inner, method), []) if method in _LOADING_METHODS:
            return inner
        case ast.Attribute(inner, "values") | ast.Call(ast.Name("float" | "int"), [inner]):
            return inner
        case ast.Call(ast.Attribute(ast.Name("np" | "numpy"), "array" | "asarray"), [inner, *_]):
            return inner
        case ast.Call(ast.Attribute(ast.Attribute(inner, "plot")) | ast.Attribute(inner, "plot")):
            return inner
        case ast.Call(ast.Attribute(inner)) | ast.Attribute(inner) | ast.Subscript(inner):
            return _loaded(inner)
    return None
