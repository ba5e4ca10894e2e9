"""The registry: every code, whether it is a cause or a symptom, and the rules that find it."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal, TypeVar

from ..model.account import Part
from .arrays import broadcasts, chunks, results
from .cluster import settings, transfers, workers
from .evidence import Evidence
from .problem import Problem
from .process import account_parts, death, growth, leaks, leftovers, lines_and_tasks, pools, pressure, trends
from .tables import dtypes, joins, partitions, skew, whole_tables

_Part = TypeVar("_Part")
Rule = Callable[[Evidence], Iterable[Problem]]


def _reading(
    part: Callable[[Evidence], _Part | None],
) -> Callable[[Callable[[_Part], Iterable[Problem]]], Rule]:
    """Makes rules of functions that read one part of the evidence."""
    return lambda find: lambda evidence: find(found) if (found := part(evidence)) else ()


_curve = _reading(lambda evidence: evidence.timeline)
_scene = _reading(lambda evidence: evidence.scene)
_work = _reading(lambda evidence: evidence.work)
_account = _reading(lambda evidence: evidence.account)
_repeated = _reading(lambda evidence: evidence.repetitions)
_chunk_plan = _reading(lambda evidence: evidence.chunk_plan)
_plan = _reading(lambda evidence: evidence.cluster_plan)
_survey = _reading(lambda evidence: evidence.survey)
_table = _reading(lambda evidence: evidence.table)
_path = _reading(lambda evidence: evidence.path_in_memory)


class Entry:
    def __init__(self, role: Literal["cause", "symptom"], *rules: Rule) -> None:
        self.role, self.rules = role, rules


# Findings come in this order.
REGISTRY = {
    "kernel-killed": Entry("symptom", _curve(death.kernel_killed)),
    "job-failed": Entry("cause", _survey(settings.job_failed)),
    "job-pending": Entry("cause", _survey(settings.job_pending)),
    "env-unverified": Entry("symptom", _survey(settings.unverified)),
    "env-misspelt": Entry("cause", _plan(settings.misspelt_in_plan), _survey(settings.misspelt_on_workers)),
    "env-not-in-effect": Entry("cause", _survey(settings.not_in_effect)),
    "limit-mismatch": Entry(
        "cause",
        _plan(settings.overcommitted),
        _plan(settings.job_at_odds_with_plan),
        _survey(settings.job_at_odds_with_workers),
    ),
    "node-leak": Entry("cause", _curve(trends.node_leak)),
    "tmpfs": Entry(
        "cause", _curve(pressure.tmpfs), _survey(settings.spill_in_memory), _path(pressure.files_in_memory)
    ),
    "page-cache": Entry("cause", _curve(pressure.page_cache)),
    "late-chunking": Entry("cause", _work(chunks.late_chunking)),
    "data-in-graph": Entry("cause", _work(results.data_in_graph), _work(whole_tables.inside_the_graph)),
    "not-lazy": Entry("cause", _work(results.not_lazy)),
    "chunk-too-large": Entry("cause", _work(chunks.chunk_too_large), _chunk_plan(chunks.given_too_large)),
    "all-to-all": Entry("cause", _work(chunks.all_to_all)),
    "read-amplification": Entry("cause", _work(chunks.read_amplification)),
    "too-many-chunks": Entry("cause", _work(chunks.too_many_chunks)),
    "join-fan-out": Entry("cause", _work(joins.foreseen), _scene(joins.seen)),
    "skewed-key": Entry("cause", _work(skew.in_a_shuffle), _scene(skew.in_pandas)),
    "partition-too-large": Entry("cause", _work(partitions.too_large)),
    "result-too-large": Entry(
        "cause",
        _work(results.result_too_large),
        _work(whole_tables.result_too_large),
        _work(whole_tables.from_xarray),
    ),
    "persist-too-large": Entry(
        "cause", _work(results.persist_too_large), _work(whole_tables.persist_too_large)
    ),
    "inputs-held": Entry("cause", _work(results.inputs_held)),
    "open-clusters": Entry(
        "cause",
        _account(lambda a: account_parts.open_clusters(a.forgotten_clusters)),
        _repeated(leaks.open_clusters),
    ),
    "held-futures": Entry(
        "cause",
        _account(lambda a: account_parts.held_futures(a.objects, a.room)),
        _repeated(leaks.held_futures),
    ),
    "open-figures": Entry(
        "cause",
        _account(lambda a: account_parts.open_figures(a.objects)),
        _repeated(leaks.open_figures),
        _scene(leftovers.kept_figures),
    ),
    "wasteful-dtype": Entry(
        "cause", _table(dtypes.in_checked), _account(dtypes.in_account), _scene(dtypes.at_an_incident)
    ),
    "large-variable": Entry(
        "cause", _account(account_parts.large_variable), _scene(leftovers.earlier_variables)
    ),
    "output-history": Entry("cause", _account(partial(account_parts.large_part, Part.HISTORY))),
    "traceback-held": Entry("cause", _account(partial(account_parts.large_part, Part.TRACEBACKS))),
    "cyclic-garbage": Entry("cause", _account(partial(account_parts.large_part, Part.GARBAGE))),
    "allocator-held": Entry(
        "cause",
        _account(partial(account_parts.large_part, Part.ALLOCATOR)),
        _account(partial(account_parts.large_part, Part.PINNED)),
    ),
    "native-cache": Entry("cause", _account(account_parts.native_cache), _scene(leftovers.native_cache)),
    "unexplained": Entry("symptom", _account(partial(account_parts.large_part, Part.UNEXPLAINED))),
    "leak": Entry("cause", _repeated(leaks.leak)),
    "broadcast": Entry("cause", _scene(broadcasts.outer_product)),
    "many-processes": Entry("cause", _scene(pools.many_processes)),
    "unsized-results": Entry("cause", _scene(leftovers.unsized_results)),
    "hungry-task": Entry("cause", _scene(lines_and_tasks.hungry_task)),
    "hungry-line": Entry("cause", _scene(lines_and_tasks.hungry_line)),
    "worker-killed": Entry("symptom", _curve(workers.worker_killed)),
    "worker-lost": Entry("symptom", _curve(workers.worker_lost)),
    "stalled": Entry("symptom", _curve(workers.stalled)),
    "costly-results": Entry("cause", _curve(transfers.costly_results)),
    "scheduler-growth": Entry("cause", _curve(transfers.scheduler_growth)),
    "loaded-in-kernel": Entry("cause", _curve(transfers.loaded_in_kernel)),
    "steady-growth": Entry(
        "symptom",
        _curve(trends.slow_growth),
        _curve(growth.steady_growth_on_workers),
        _curve(growth.steady_growth_in_main),
    ),
    "not-scaling": Entry("cause", _curve(workers.not_scaling)),
    "spilling": Entry("symptom", _curve(pressure.spilling)),
    "near-limit": Entry(
        "symptom",
        _curve(pressure.memory_error),
        _curve(pressure.near_limit),
        _curve(pressure.near_limit_together),
    ),
}


def problems_in(evidence: Evidence, codes: Iterable[str] = REGISTRY) -> list[tuple[str, Problem]]:
    found = ((code, problem) for code in codes for rule in REGISTRY[code].rules for problem in rule(evidence))
    return list({problem.summary: (code, problem) for code, problem in found}.values())
