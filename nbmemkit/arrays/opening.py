"""Opens files lazily, selects, plans chunks from what is left, and only then builds a Dask graph."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import xarray as xr

from ..model.capacity import CHUNKS_PER_TASK, Capacity
from ..model.errors import InputError, unknown
from ..model.units import format_size
from . import joining, locations, planner, reasons
from .parts import Part, as_labels, selection_hint
from .plan import ChunkPlan
from .planner import Stored

_COMBINE_OPTIONS = ("compat", "data_vars", "coords", "join", "combine_attrs", "fill_value")


class Opening:
    """Data whose metadata has been read. Close it, unless `dataset()` has taken over its files."""

    def __init__(
        self,
        paths: Any,
        select: Mapping[str, Any],
        options: Mapping[str, Any],
        progress: Callable[[str], None],
    ) -> None:
        options = dict(options)
        options.pop("parallel", None)  # only metadata is read, and here
        self._select = select
        self._given = options.pop("chunks", None)
        self._preprocess = options.pop("preprocess", None)
        self._attrs_file = options.pop("attrs_file", None)
        self._concat_dim = options.pop("concat_dim", None)
        if not isinstance(self._concat_dim, list | tuple | None):
            self._concat_dim = [self._concat_dim]
        if options.pop("combine", "by_coords") == "nested":
            self._concat_dim = self._concat_dim or [None]
        self._combine = {name: options.pop(name) for name in _COMBINE_OPTIONS if name in options}
        self._options = options
        self._paths = paths
        self._opened: list[Part] = []
        try:
            self._open(progress)
        except BaseException:
            self.close()
            raise

    def _open(self, progress: Callable[[str], None]) -> None:
        found = locations.expand(self._paths, self._options.get("storage_options") or {})
        for number, location in enumerate(found, start=1):
            progress(f"Reading the metadata of file {number:,} of {len(found):,}")
            self._opened.append(Part(location, locations.open_lazily(location, self._options)))
        self._dims = list({str(dim): None for part in self._opened for dim in part.dataset.dims})
        self._require_dims(self._given if isinstance(self._given, Mapping) else ())
        self._parts = list(self._opened)
        # `preprocess` may change the labels, so then the selection has to wait for it.
        if self._select and not self._preprocess:
            self._require_dims(self._select, joined=True)
            if not self._is_grid:
                self._parts = [part for part in self._opened if part.narrow(self._select)]
            if not self._parts:
                raise self._nothing_selected()

    @property
    def _is_grid(self) -> bool:
        """A list of lists, whose shape says how the files fit together."""
        return (
            self._concat_dim is not None
            and isinstance(self._paths, list | tuple)
            and isinstance(self._paths[0], list | tuple)
        )

    @property
    def _concat_dims(self) -> list[str]:
        return [str(getattr(dim, "name", dim)) for dim in self._concat_dim or () if dim is not None]

    def _require_dims(self, names: Iterable[Hashable], *, joined: bool = False) -> None:
        known = self._dims + self._concat_dims if joined else self._dims
        for name in names:
            if name not in known:
                raise unknown("dimension", name, known)

    def _nothing_selected(self) -> InputError:
        hints = []
        for dim, labels in self._select.items():
            datasets = (part.opened for part in self._opened)
            if indexes := [ds.indexes[dim] for ds in datasets if dim in ds.indexes and ds.sizes[dim]]:
                hints.append(selection_hint(dim, labels, indexes))
        return InputError(
            f"select={dict(self._select)!r} is not in the data: {'; '.join(hints) or 'no such labels'}."
        )

    def variables(self) -> list[Stored]:
        """As they will be once the parts are joined, the largest first."""
        extents: dict[str, dict[object, int]] = {}
        found: dict[str, Stored] = {}
        for number, part in enumerate(self._parts):
            for dim, size in part.dataset.sizes.items():
                index = part.dataset.indexes.get(dim)
                ends = (index[0], index[-1]) if index is not None and size else None
                extents.setdefault(str(dim), {})[number if dim in self._concat_dims else ends] = size
            for variable in part.variables():
                known = found.get(variable.name)
                if known is None or variable.bytes_in(variable.unit(0)) > known.bytes_in(known.unit(0)):
                    found[variable.name] = variable
        sizes = {dim: sum(pieces.values()) for dim, pieces in extents.items()}
        new = {dim: len(self._parts) for dim in self._concat_dims[:1] if dim not in sizes}
        joined = [
            dataclasses.replace(
                variable,
                sizes={**new, **{dim: sizes[dim] for dim in variable.sizes}},
                stored=variable.stored and {**dict.fromkeys(new, 1), **variable.stored},
            )
            for variable in found.values()
        ]
        return sorted(joined, key=lambda variable: -variable.nbytes)

    def plan(self, capacity: Capacity, task_memory: int | None, whole: list[str]) -> ChunkPlan:
        if not self._preprocess:
            self._require_dims(whole, joined=True)
        variables = self.variables()
        origin = "as asked" if task_memory else f"since {capacity}"
        task_memory = task_memory or capacity.task_memory
        nbytes = variables[0].nbytes if variables else 0
        self._whole = whole
        self._target = planner.target_size(task_memory, nbytes, capacity.threads * capacity.workers)
        why = [
            f"A task may use {format_size(task_memory)}, {origin}, and needs room for {CHUNKS_PER_TASK} chunks."
        ]
        if self._given is not None:
            lengths = self._given_lengths(variables)
            why = ["The chunks are the ones that you gave."]
        else:
            lengths = planner.choose(variables, self._target, whole)
            for variable in variables:
                lengths[variable.name] = self._as_cut(variable, lengths[variable.name])
                reasons.require_whole_fits(variable, lengths[variable.name], task_memory, whole)
            for main in variables[:1]:
                why += reasons.explain(main, lengths[main.name], self._target, task_memory, whole)
        if len(self._parts) > 1 and "data_vars" not in self._combine:
            why += reasons.repeated(variables, self._parts[0].dataset)
        given = self._given is not None
        findings = filter(
            None, (reasons.too_large(v, lengths[v.name], task_memory, given=given) for v in variables)
        )
        return ChunkPlan(task_memory, tuple(why), tuple(findings)[:1], variables, lengths, len(self._parts))

    def _as_cut(self, variable: Stored, lengths: dict[str, int]) -> dict[str, int]:
        """The lengths that come out once each file is cut evenly and small neighbours are merged."""
        unit, result = variable.unit(self._target, self._whole), dict(lengths)
        for dim, length in lengths.items():
            parts = [(part, size) for part in self._parts if (size := part.dataset.sizes.get(dim))]
            if len(parts) > 1 and sum(size for _, size in parts) == variable.sizes[dim]:
                pieces = (piece for part, size in parts for piece in part.cut(dim, size, length, unit[dim]))
                result[dim] = max(planner.merge(pieces, length))
        return result

    def _as_given(self, part: Part) -> xr.Dataset:
        dataset = locations.open_lazily(part.location, self._options, self._given)
        self._opened.append(Part(part.location, dataset))
        return dataset

    def _given_lengths(self, variables: list[Stored]) -> dict[str, dict[str, int]]:
        first = self._as_given(self._parts[0]).variables
        lengths = {}
        for variable in variables:
            chunks = first[variable.name].chunksizes if variable.name in first else {}
            lengths[variable.name] = {
                dim: size if dim in self._whole else min(max(chunks.get(dim, (1,))), size) or 1
                for dim, size in variable.sizes.items()
            }
        return lengths

    def dataset(self, plan: ChunkPlan) -> xr.Dataset:
        parts = self._parts
        if self._given is None:
            identity = self._options, self._select
            datasets = [part.chunked(plan._lengths, self._target, self._whole, identity) for part in parts]
        else:
            datasets = [self._as_given(part) for part in parts]
        if self._preprocess:
            datasets = [self._preprocess(dataset) for dataset in datasets]
        paths = [part.location for part in parts]
        dataset = joining.join(
            datasets, self._concat_dim, self._paths if self._is_grid else None, self._combine, paths
        )
        if self._attrs_file is not None:
            dataset.attrs = datasets[
                paths.index(locations.local_path(self._attrs_file) or self._attrs_file)
            ].attrs
        self._dims = [str(dim) for dim in dataset.dims]
        self._require_dims([*self._select, *self._whole])
        if self._given is None and len(parts) > 1:
            joining.merge_across_files(dataset, plan)
        try:
            dataset = dataset.sel(
                {dim: as_labels(labels, dataset[dim]) for dim, labels in self._select.items()}
            )
        except KeyError:
            raise self._nothing_selected() from None
        dataset = dataset.chunk(split) if (split := joining.still_split(dataset, self._whole)) else dataset
        dataset.set_close(_Closer([part.opened for part in self._opened]))
        return dataset

    def close(self) -> None:
        for part in self._opened:
            part.opened.close()


class _Closer:
    """Unlike a bound method of an Opening, it can be pickled along with its dataset."""

    def __init__(self, datasets: list[xr.Dataset]) -> None:
        self._datasets = datasets

    def __call__(self) -> None:
        for dataset in self._datasets:
            dataset.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Closer, ([],)
