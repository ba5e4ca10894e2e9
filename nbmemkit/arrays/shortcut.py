"""Selects inside each file, before any graph exists, for the variables where that cannot change a value.

The files are always joined and selected by xarray itself, which gives the result its coordinates, attributes and
errors. The shortcut then only supplies a variable's values in a smaller graph. It is taken for a variable that
lies in files which follow one another along one dimension and agree in all the others.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from . import selection
from .parts import FilePiece

Coordinates = dict[str, xr.Variable | int]


class _Stack(NamedTuple):
    """Files in the order in which they are joined `along` a dimension, which may be a new one."""

    parts: list[FilePiece]
    along: str | None
    coordinates: Coordinates

    def variables(self, options: Mapping[str, Any]) -> list[str]:
        """Those that the join only lays end to end."""
        first = self.parts[0].dataset
        is_new = self.along not in first.dims and options.get("data_vars", "all") in ("all", None)
        return [
            name
            for name in (variable.name for variable in self.parts[0].variables())
            if self.along in (None, *first.variables[name].dims) or (is_new and name in first.data_vars)
            if all(
                name in p.dataset.variables and p.dataset[name].dims == first[name].dims for p in self.parts
            )
        ]


class Shortcut:
    """`shares` are what is selected of each file, of the variables in `names`. `is_empty` is for a slice of nothing."""

    def __init__(
        self, parts: list[FilePiece], select: Mapping[str, Any], concat_dims: Any, options: Mapping[str, Any]
    ) -> None:
        stacks = (
            (_stacks_by_coords(parts) if concat_dims is None else _nested(parts, concat_dims))
            if select
            else []
        )
        self._select = select
        self._coordinates: Coordinates = {
            dim: one for stack in stacks for dim, one in stack.coordinates.items()
        }
        if not all(
            _same(one, self._coordinates[dim]) for stack in stacks for dim, one in stack.coordinates.items()
        ):
            stacks, self._coordinates = [], {}  # xarray will fill the gaps or cut the overhangs
        self._kept = {
            dim: np.unique(selection.positions(dim, self._coordinates[dim], labels))
            for dim, labels in select.items()
            if dim in self._coordinates
        }
        self.is_empty = not all(map(len, self._kept.values()))
        holders = Counter(
            name for stack in stacks for name in {n for p in stack.parts for n in p.dataset.variables}
        )
        self._stacks = [
            (stack.along, names, self._shares_of(stack, names))
            for stack in stacks
            if not self.is_empty
            and (names := [name for name in stack.variables(options) if holders[name] == 1])
        ]
        self.names = {name for _, names, _ in self._stacks for name in names}
        self.shares = [share for _, _, shares in self._stacks for share in shares]

    def _shares_of(self, stack: _Stack, names: list[str]) -> list[FilePiece]:
        shares, start = [], 0
        for part in stack.parts:
            kept = {dim: found for dim, found in self._kept.items() if dim in part.dataset.dims}
            if stack.along in kept:
                size, found = part.dataset.sizes[stack.along], kept[stack.along] - start
                kept[stack.along], start = found[slice(*np.searchsorted(found, (0, size)))], start + size
            if all(map(len, kept.values())):
                shares.append(part.share(names, kept))
        return shares

    def fill(
        self, result: xr.Dataset, joined: xr.Dataset, chunked: Callable[[FilePiece], xr.Dataset]
    ) -> None:
        """Give the variables of `result`, which is the selection of `joined`, their smaller graphs."""
        if not self.names:
            return
        indexers = {dim: self._indexer(dim, joined) for dim in self._select}
        for along, names, shares in self._stacks:
            datasets = list(map(chunked, shares))
            for name in names:
                pieces = [dataset.variables[name] for dataset in datasets]
                variable = xr.Variable.concat(pieces, along) if along else pieces[0]
                variable, ours = variable.isel(indexers, missing_dims="ignore"), result.variables[name]
                ours.data = variable.transpose(*ours.dims).data.astype(ours.dtype)

    def _indexer(self, dim: str, joined: xr.Dataset) -> Any:
        """From the sorted positions that were kept to those that were asked for: one, any order, or points."""
        asked = selection.positions(dim, selection.coordinate_of(joined, dim), self._select[dim])
        if dim not in self._kept:
            return asked
        among_kept = np.searchsorted(self._kept[dim], asked.values)
        for step in (1, -1):
            if asked.dims == (dim,) and np.array_equal(among_kept, np.arange(len(self._kept[dim]))[::step]):
                return slice(None, None, step)
        return xr.Variable(asked.dims, among_kept)


def _coordinates(part: FilePiece) -> Coordinates:
    return {str(dim): selection.coordinate_of(part.dataset, str(dim)) for dim in part.dataset.dims}


def _same(one: xr.Variable | int | None, other: xr.Variable | int | None) -> bool:
    if isinstance(one, xr.Variable) and isinstance(other, xr.Variable):
        return one.dtype == other.dtype and bool(one.to_index().equals(other.to_index()))
    return isinstance(one, int) and isinstance(other, int) and one == other


def _differing(parts: Sequence[FilePiece]) -> set[str]:
    first, *rest = map(_coordinates, parts)
    return {dim for other in rest for dim in {*first, *other} if not _same(first.get(dim), other.get(dim))}


def _stacked(parts: list[FilePiece], along: str | None) -> list[_Stack]:
    """One stack, or none if the files' coordinates along it cannot simply be laid end to end."""
    coordinates = _coordinates(parts[0])
    pieces: list[Any] = [_coordinates(part).get(along or "") for part in parts]
    if len({str(getattr(piece, "dtype", type(piece))) for piece in pieces}) > 1:
        return []
    if along in coordinates:
        coordinates[along] = (
            sum(pieces) if isinstance(pieces[0], int) else xr.IndexVariable.concat(pieces, along)
        )
    return [_Stack(parts, along, coordinates)]


def _nested(parts: list[FilePiece], concat_dims: Sequence[Any]) -> list[_Stack]:
    if len(concat_dims) != 1:
        return []
    if (dim := concat_dims[0]) is None:  # a merge
        return [stack for part in parts for stack in _stacked([part], None)]
    along = dim if isinstance(dim, str) else (getattr(dim, "dims", None) or [getattr(dim, "name", None)])[0]
    relabelled = not isinstance(dim, str) and along in parts[0].dataset.dims
    return [] if along is None or relabelled or _differing(parts) - {along} else _stacked(parts, along)


def _stacks_by_coords(parts: list[FilePiece]) -> list[_Stack]:
    """As in xarray, files with the same variables are joined first, in the order of their labels."""
    kinds: dict[frozenset[Any], list[FilePiece]] = {}
    for part in parts:
        kinds.setdefault(frozenset(part.dataset.data_vars), []).append(part)
    stacks = [stack for alike in kinds.values() for stack in _in_order(alike)]
    return stacks if len(stacks) == len(kinds) else []


def _in_order(parts: list[FilePiece]) -> list[_Stack]:
    if len(parts) == 1:
        return _stacked(parts, None)
    along, *others = _differing(parts) or [""]
    if others or not all(along in part.dataset.indexes and part.dataset.sizes[along] for part in parts):
        return []
    rising = all(part.dataset.indexes[along].is_monotonic_increasing for part in parts)
    try:
        ordered = sorted(parts, key=lambda part: part.dataset.indexes[along][0], reverse=not rising)
        first, *rest = (part.dataset.indexes[along] for part in ordered)
        index = first.append(rest)
    except TypeError:  # labels of unlike kinds, which the join will name
        return []
    in_order = index.is_monotonic_increasing if rising else index.is_monotonic_decreasing
    return _stacked(ordered, along) if in_order and index.is_unique else []
