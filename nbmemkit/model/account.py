"""What holds the memory of a process, in parts that add up."""

import dataclasses
import heapq
from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, TypedDict

from .rises import Operand
from .tables import Column


class Part(StrEnum):
    """From the best known to the least."""

    ALLOCATOR = "kept by the allocator"
    GARBAGE = "objects no longer in use"
    VARIABLES = "variables"
    HISTORY = "output history"
    TRACEBACKS = "stored tracebacks"
    FIGURES = "open figures"
    RESULTS = "Dask's results"
    LIBRARIES = "Python and libraries"
    PINNED = "gaps between small objects"
    NATIVE = "libraries' caches"
    UNEXPLAINED = "unexplained"


class Stock(TypedDict):
    """A process's size `before` and `after` a collection and a trim, and estimates of what no Python object holds."""

    pid: int
    before: int
    allocator: int
    garbage: int
    after: int
    in_use: int
    files: int
    threads: int
    mapped: int
    modules: int
    caches: dict[str, int]
    pinned: int
    managed: int


@dataclass
class Holding:
    """`futures` maps keys to how many like them each stands for. `mapped` is the part that files back."""

    size: float = 0
    mapped: float = 0
    futures: dict[Any, float] = field(default_factory=dict)
    clusters: set[int] = field(default_factory=set)


@dataclass
class Objects:
    """The sizes of what is kept. It holds no reference to any of it."""

    variables: dict[str, Holding]
    kinds: dict[str, str]
    history: Holding
    tracebacks: Holding
    figures: Holding
    open_figures: int
    estimated: bool
    on_workers: dict[str, int] = field(default_factory=dict)
    closed_figures: int = 0
    shapes: dict[str, Operand] = field(default_factory=dict)  # of the large variables
    cells: dict[str, int] = field(default_factory=dict)  # that made them
    columns: dict[str, list[Column]] = field(default_factory=dict)  # of the largest pandas tables

    @property
    def holders(self) -> dict[str, Holding]:
        return {**self.variables, "the output history": self.history, "a stored traceback": self.tracebacks}


def _parts(stock: Stock, objects: Objects | None = None) -> Counter[Part]:
    """Each takes no more than those before it have left."""
    claims: dict[Part, float] = {Part.ALLOCATOR: stock["allocator"], Part.GARBAGE: stock["garbage"]}
    mapped = 0.0
    if objects:
        mapped = sum(holding.mapped for holding in objects.holders.values())
        claims[Part.VARIABLES] = sum(holding.size for holding in objects.variables.values())
        claims[Part.HISTORY] = objects.history.size
        claims[Part.TRACEBACKS] = objects.tracebacks.size
        claims[Part.FIGURES] = objects.figures.size
    claims[Part.RESULTS] = stock["managed"]
    claims[Part.LIBRARIES] = max(stock["mapped"] - mapped, 0) + stock["modules"]
    claims[Part.PINNED] = stock["pinned"]
    claims[Part.NATIVE] = sum(stock["caches"].values())
    claims[Part.UNEXPLAINED] = stock["before"]
    found = Counter[Part]()
    for part, claim in claims.items():
        found[part] = min(int(claim), stock["before"] - found.total())
    return found


@dataclass(frozen=True)
class Account:
    """`limit` is the main process's, and `room` is what the workers have for results."""

    process_name: str
    stock: Stock
    objects: Objects
    workers: list[Stock]
    limit: int
    room: int
    forgotten_clusters: int

    @property
    def parts(self) -> Counter[Part]:
        return _parts(self.stock, self.objects)

    @property
    def worker_parts(self) -> Counter[Part]:
        return Counter({part: sum(_parts(stock)[part] for stock in self.workers) for part in Part})

    def digest(self) -> "Account":
        """With only the largest variables, and nothing that is not plain data."""

        def bare(holding: Holding) -> Holding:
            return Holding(holding.size, holding.mapped)

        old = self.objects
        names = heapq.nlargest(
            8, old.variables, key=lambda name: old.variables[name].size + old.on_workers.get(name, 0)
        )
        variables, kinds = (
            {name: bare(old.variables[name]) for name in names},
            {name: old.kinds[name] for name in names},
        )
        history, tracebacks, figures = map(bare, (old.history, old.tracebacks, old.figures))
        objects = dataclasses.replace(
            old, variables=variables, kinds=kinds, history=history, tracebacks=tracebacks, figures=figures
        )
        return dataclasses.replace(self, objects=objects)
