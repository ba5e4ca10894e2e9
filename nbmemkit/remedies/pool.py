"""Remedy: a pool of fewer processes. It is safe where just one call, of a pool that is known, says how many."""

import ast

from ..usercode.script import Script
from ..usercode.sites import calls_in
from .remedy import Remedy

_KEYWORDS = {"Pool": "processes", "ProcessPoolExecutor": "max_workers", "Parallel": "n_jobs"}


def smaller_pool(script: Script, processes: int) -> Remedy | None:
    """Any other call with `n_jobs=` is changed too, but its effects are not known, so the fix is only shown."""
    every = (call for site in script.relevant for call in site.nodes(ast.Call))
    pools = calls_in(script.relevant, *_KEYWORDS) or [call for call in every if call.keyword("n_jobs")]
    if len(pools) != 1:
        return None
    keyword = _KEYWORDS.get(pools[0].name, "n_jobs")
    given = pools[0].argument(0, keyword) if pools[0].name in _KEYWORDS else None
    edits = [given.replaced(str(processes))] if given else pools[0].with_keyword(keyword, str(processes))
    return Remedy(edits) if edits else None
