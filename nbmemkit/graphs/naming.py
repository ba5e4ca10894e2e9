"""Gives a computation's steps the user's names for them and for their dimensions."""

import itertools
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..model.computation import Step
from .xarray_internals import backend_array

_MOST_VARIABLES = 200  # of one dataset


def name_steps(steps: dict[str, Step], names: Mapping[str, object], variables: Iterable[Any] = ()) -> None:
    """`variables` are more of xarray's, whose dimensions are known."""
    shapes = [(tuple(map(str, variable.dims)), variable.shape) for variable in variables]
    named = []
    for label, array, dims in _arrays_among(names):
        if (step := steps.get(array.name)) and not step.is_variable:
            step.variable, step.is_variable, step.dims = label, True, dims or step.dims
            named.append(step)
    for step in named:  # it grows, so that each step gets the name that is nearest to it
        for other in step.inputs:
            if not other.variable:
                other.variable = step.variable
                named.append(other)
    _name_dimensions(list(steps.values()), shapes)


def _arrays_among(names: Mapping[str, object]) -> Iterator[tuple[str, Any, tuple[str, ...]]]:
    """(how the user would write it, the dask array, its dimensions). No code of the user's runs."""
    xarray, array = sys.modules.get("xarray"), getattr(sys.modules.get("dask.array"), "Array", ())
    value: Any
    for name, value in list(names.items()):
        if not isinstance(name, str) or name.startswith("_"):
            continue
        if issubclass(type(value), array):
            yield name, value, ()
        elif xarray and issubclass(type(value), xarray.DataArray | xarray.Dataset):
            members = (
                value.variables.items() if isinstance(value, xarray.Dataset) else [(None, value.variable)]
            )
            for key, variable in itertools.islice(members, _MOST_VARIABLES):
                if isinstance(data := backend_array(variable), array):
                    member = "" if key is None else f".{key}" if str(key).isidentifier() else f"[{key!r}]"
                    yield name + member, data, tuple(map(str, variable.dims))


def _name_dimensions(steps: list[Step], named: list[tuple[tuple[str, ...], tuple[int, ...]]]) -> None:
    """After the variables and files of the same shape or, failing that, with dimensions of the same lengths."""
    known = [step for step in steps if step.dims]
    named += [(step.dims, step.shape) for step in known]
    named += [(step.dims, user.shape) for step in known for user in step.users if user.name == "concatenate"]
    named += [(step.dims, part.shape) for step in known if step.name == "concatenate" for part in step.inputs]
    sizes = {dim: size for dims, shape in named for dim, size in zip(dims, shape, strict=False)}
    by_shape = {shape: dims for dims, shape in reversed(named)}
    for step in reversed(steps):
        alike = (other for other in (*step.inputs, *step.users) if other.dims and other.shape == step.shape)
        step.dims = step.dims or next(
            (other.dims for other in alike if "transpose" not in (step.name, other.name)), ()
        )
        found: list[str] = []
        for size in step.shape:
            found += [dim for dim in sizes if sizes[dim] == size and dim not in found][:1]
        step.dims = step.dims or by_shape.get(
            step.shape, tuple(found) if len(found) == len(step.shape) else ()
        )
