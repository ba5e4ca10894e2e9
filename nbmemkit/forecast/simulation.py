"""Plays through a graph in Dask's order, to see how many bytes of results wait at once."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

_SHORTEST = 2**19  # a task takes as long as it takes to go through its bytes, and at least this many


class Moment(NamedTuple):
    """The worst for one kind of task."""

    held: float = 0  # on the fullest worker
    inputs: float = 0


class Simulation:
    """`order` has each task's kind and inputs, and `sizes` the bytes of its result.

    A task goes where most of its inputs are, and the others are copied there. As in Dask, a free thread loads new
    data only when no other task can run on its worker.
    """

    def __init__(
        self, order: Sequence[tuple[int, tuple[int, ...]]], sizes: Sequence[float], workers: int, threads: int
    ) -> None:
        self._order, self._sizes, self._threads = order, sizes, threads
        self._users: list[list[int]] = [[] for _ in order]
        for task, (_, inputs) in enumerate(order):
            for other in inputs:
                self._users[other].append(task)
        self._missing = [len(inputs) for _, inputs in order]
        self._uses = [len(users) for users in self._users]
        self._copies: list[set[int]] = [set() for _ in order]
        self._held, self._busy = [0.0] * workers, [0] * workers
        self._ready: list[list[int]] = [[] for _ in range(workers)]
        self._anywhere = [task for task, missing in enumerate(self._missing) if not missing]
        self._running: list[tuple[float, int, int]] = []
        self.moments: dict[int, Moment] = {}

    def run(self) -> dict[int, Moment]:
        now, idle = 0.0, set(range(len(self._busy)))
        while True:
            for worker in (
                sorted(idle, key=self._busy.__getitem__) if self._anywhere or any(self._ready) else ()
            ):
                while self._busy[worker] < self._threads and (task := self._next(worker)) is not None:
                    self._start(task, worker, now)
                if self._busy[worker] == self._threads:
                    idle.discard(worker)
            if not self._running:
                return self.moments
            now, task, worker = heapq.heappop(self._running)
            self._finish(task, worker)
            idle.add(worker)

    def _next(self, worker: int) -> int | None:
        queue = self._ready[worker] or self._anywhere
        return heapq.heappop(queue) if queue else None

    def _start(self, task: int, worker: int, now: float) -> None:
        kind, inputs = self._order[task]
        for other in inputs:
            self._keep(other, worker)
        size, worst = sum(self._sizes[other] for other in inputs), self.moments.get(kind, Moment())
        self.moments[kind] = Moment(max(worst.held, self._held[worker]), max(worst.inputs, size))
        self._busy[worker] += 1
        heapq.heappush(self._running, (now + size + self._sizes[task] + _SHORTEST, task, worker))

    def _finish(self, task: int, worker: int) -> None:
        self._busy[worker] -= 1
        self._keep(task, worker)
        for other in self._order[task][1]:
            self._uses[other] -= 1
            for holder in () if self._uses[other] else self._copies[other]:
                self._held[holder] -= self._sizes[other]
        for user in self._users[task]:
            self._missing[user] -= 1
            if not self._missing[user]:
                largest = max(self._order[user][1], key=self._sizes.__getitem__)
                is_free = self._sizes[largest] < max(self._sizes[user] / 100, 1)
                holder = min(self._copies[largest], key=lambda one: len(self._ready[one]))
                heapq.heappush(self._anywhere if is_free else self._ready[holder], user)

    def _keep(self, task: int, worker: int) -> None:
        if worker not in self._copies[task]:
            self._copies[task].add(worker)
            self._held[worker] += self._sizes[task]
