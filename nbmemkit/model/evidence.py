"""All that the rules may read. Each rule runs when its part is there."""

from dataclasses import dataclass

from .account import Account
from .chunk_plan import ChunkPlan
from .cluster_plan import ClusterPlan
from .computation import Work
from .forecast import Estimate
from .repetitions import Repetitions
from .scene import Scene
from .survey import Survey
from .tables import PandasTable
from .timeline import Timeline


@dataclass(frozen=True)
class Evidence:
    timeline: Timeline | None = None
    scene: Scene | None = None
    work: Work | None = None
    estimate: Estimate | None = None  # the work's forecast, in a check
    account: Account | None = None
    repetitions: Repetitions | None = None
    chunk_plan: ChunkPlan | None = None
    cluster_plan: ClusterPlan | None = None
    survey: Survey | None = None
    table: PandasTable | None = None
    path_in_memory: str | None = None  # of files that were to leave the page cache, and lie on tmpfs
