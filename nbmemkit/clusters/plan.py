"""A cluster, fully decided and not yet started."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..model.findings import Finding
from ..model.units import count, format_size
from ..render.document import Block, Displayable, Findings, Line


@dataclass(frozen=True, repr=False)
class ClusterPlan(Displayable):
    """`memory` (bytes) and `threads` are per worker. `env` is all that each worker starts with."""

    kind: str
    workers: int
    threads: int
    memory: int
    env: Mapping[str, str]
    backend: Mapping[str, Any]
    findings: tuple[Finding, ...] = field(default=(), compare=False)
    _notes: tuple[str, ...] = field(default=(), compare=False)

    def _headline(self) -> str:
        each = f"{count(self.threads, 'thread')} and {format_size(self.memory)}"
        return f"{self.kind} cluster: {count(self.workers, 'worker')} with {each} each"

    def _blocks(self) -> list[Block]:
        return [Line(self._headline(), strong=True), *map(Line, self._notes), Findings(self.findings)]
