"""`why` and `free`."""

import sys
from collections import Counter
from typing import Any

from ..clusters import inventory
from ..clusters.capacity import capacity_of
from ..clusters.clients import current_client
from ..diagnose.holdings import rules
from ..diagnose.holdings.account import Objects, measure_objects, parts
from ..model.units import MiB, count, format_size
from ..probes import residence
from ..probes.allocator import is_glibc
from ..probes.limits import memory_limit
from ..render.document import Bar, Block, Line, Table
from . import frontend
from .report import Report

_ROWS = 8


def kept_objects(caller: dict[str, Any], client: Any) -> Objects:
    objects = measure_objects(frontend.current.keepings(caller))
    futures = {name: holding.futures for name, holding in objects.holders.items()}
    objects.on_workers = inventory.result_sizes(client, futures)
    return objects


def forgotten_clusters(objects: Objects, client: Any) -> int:
    named = {cluster for holding in objects.variables.values() for cluster in holding.clusters}
    return len(inventory.open_clusters() - named - {id(client and client.cluster)})


def why() -> Report:
    """Say what holds resident memory now, in this process and on the workers.

    To tell live data from the rest, it collects garbage and trims the allocators. It computes and loads nothing.
    """
    client, name = current_client(), frontend.current.process_name
    stock = residence.take_stock()
    objects = kept_objects(sys._getframe(1).f_globals, client)
    own = parts(stock, objects)
    body: list[Block] = [Bar(f"The {name}", own), _largest(objects)]
    capacity = capacity_of(client)
    findings = [
        *rules.of_parts(f"in the {name}", own),
        *rules.large_variable(objects, memory_limit().amount),
        *rules.open_figures(objects),
        *rules.held_futures(objects, capacity.usable * capacity.workers),
        *rules.open_clusters(forgotten_clusters(objects, client)),
    ]
    if workers := inventory.on_workers(client):
        theirs: Counter[str] = Counter()
        for worker in workers:
            theirs.update(parts(worker))
        body.append(Bar(count(len(workers), "worker"), theirs))
        findings += rules.of_parts("on the workers", theirs, len(workers))
    trimmed = " and the allocator trimmed" if is_glibc() else ""
    sampled = " Large containers were estimated from a sample." if objects.estimated else ""
    note = f"To tell these apart, garbage was collected{trimmed}. Libraries and native caches are estimates.{sampled}"
    return Report([*body, Line(note, quiet=True)], rules.ranked(findings))


def _largest(objects: Objects) -> Block:
    def total(name: str) -> float:
        return objects.variables[name].size + objects.on_workers.get(name, 0)

    names = [
        name for name in sorted(objects.variables, key=total, reverse=True)[:_ROWS] if total(name) >= MiB
    ]
    rows = [
        (
            name,
            objects.kinds[name] + (", memory-mapped" if objects.variables[name].mapped else ""),
            format_size(objects.variables[name].size),
            format_size(objects.on_workers[name]) if name in objects.on_workers else "",
        )
        for name in names
    ]
    head = ("variable", "type", "here", "on workers" if objects.on_workers else "")
    return Table(head, rows) if rows else Line("No variable holds as much as 1 MiB.")


def free(*, dry_run: bool = False) -> Report:
    """Drop output history, stored tracebacks and garbage, and trim the allocators, here and on the workers.

    No variable that you named is removed, and no cluster is closed. With `dry_run` it only lists.
    """
    client = current_client()
    objects = measure_objects(frontend.current.keepings(sys._getframe(1).f_globals))
    dropped = [("output history", objects.history.size), ("stored tracebacks", objects.tracebacks.size)]
    listed = Table(
        ("would drop" if dry_run else "dropped", "size"),
        [(what, format_size(size)) for what, size in dropped],
    )
    if dry_run:
        return Report(
            [listed, Line("It would also collect garbage and trim the allocators. Nothing was done.")], []
        )
    before = residence.own_rss()
    frontend.current.forget()
    rows = [(frontend.current.process_name, before, residence.settle()["after"])]
    if workers := inventory.on_workers(client):
        before, after = (sum(worker[when] for worker in workers) for when in ("before", "after"))
        rows.append((count(len(workers), "worker"), before, after))
    sizes = [
        (who, format_size(old), format_size(new), format_size(max(old - new, 0))) for who, old, new in rows
    ]
    return Report([listed, Table(("measured", "before", "after", "given back"), sizes)], [])
