"""The part of an expression that only plans work, for people who paste their own line after `%memcheck`."""

import ast

from ..model.errors import InputError

_RUNNING_METHODS = ("compute", "load", "persist", "item", "to_numpy")
_WRITING_METHODS = ("to_zarr", "to_netcdf", "to_parquet", "to_csv")


def lazy_part(node: ast.expr) -> ast.expr:
    """Without the calls at its end that would run the work. One further inside is left, since the rest needs it."""
    match node:
        case ast.Attribute(inner, "values") | ast.Call(ast.Name("float" | "int"), [inner]):
            return lazy_part(inner)
        case ast.Call(ast.Attribute(ast.Attribute(inner, "plot")) | ast.Attribute(inner, "plot")):
            return lazy_part(inner)
        case ast.Call(ast.Attribute(inner, method), []) if method in _RUNNING_METHODS:
            return lazy_part(inner)
        case ast.Call(ast.Attribute(_, "compute" | "persist"), arguments):  # of `dask` or of a client
            several = ast.List(arguments, ast.Load())
            return several if arguments[1:] or isinstance(arguments[0], ast.Starred) else arguments[0]
        case ast.Call(ast.Attribute(_, method), _, keywords) if method in _WRITING_METHODS:
            if "compute=False" not in map(ast.unparse, keywords):
                raise InputError(f"`.{method}()` would do the work now. Check the data, without the write.")
    return node
