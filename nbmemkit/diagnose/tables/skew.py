"""One value of a key that takes much of a shuffle or a groupby."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ...model.computation import Work
from ...model.events import Grouped, Shuffled
from ...model.payloads import restore
from ...model.tables import Skew, TableStep
from ...model.units import capitalised, count, format_size
from ...remedies.fix import advice
from ...usercode.script import script_of, site_behind
from ...usercode.sites import Site, calls_in
from .. import explanations
from ..rule import Problem, rule
from ..scene import Scene
from ..wording import listed
from .pandas_calls import grouping_in, naming, tables_of

_STANDS_OUT = 3  # times a fair share
_MUCH = 0.2  # of the rows


class Spread(NamedTuple):
    largest: int
    total: int
    partitions: int

    @property
    def share(self) -> float:
        """What the largest partition has beyond the others, which chance does not explain."""
        others = (self.total - self.largest) / max(self.partitions - 1, 1)
        return (self.largest - others) / self.total

    @property
    def is_skewed(self) -> bool:
        return self.partitions > 1 and self.largest * (self.partitions - 1) >= _STANDS_OUT * (
            self.total - self.largest
        )


def shuffle_seen(work: Work, step: TableStep) -> Spread | None:
    """The step's shuffle, as the workers saw it. Of a merge's two, the one with the largest partition."""
    groups: dict[tuple[object, ...], list[Shuffled]] = {}
    for event in work.incident.shuffles if work.incident else ():
        if {*step.keys} & {*event.columns} or step.keys == ("index",):
            groups.setdefault((bool(event.owned), *event.columns), []).append(event)
    spreads = []
    for (is_whole, *_), events in groups.items():
        if is_whole:  # each worker tells of its own partitions, and again if the shuffle is begun anew
            events = list({event.source: event for event in events}.values())
        sizes = sum((Counter(event.largest) for event in events), Counter[str]())
        largest, total = max(sizes.values(), default=0), sum(event.total for event in events)
        partitions, known = events[0].partitions or step.partitions, sum(event.owned for event in events)
        if largest and (known != 1 or partitions == 1):
            scale = (partitions - 1) / (known - 1) if 1 < known < partitions else 1
            spreads.append(Spread(largest, int(largest + (total - largest) * scale), partitions))
    return max(spreads, default=None)


@rule("skewed-key", "work", 41, claims="fails", explains=explanations.too_large_for_a_task)
def in_a_shuffle(work: Work) -> Iterator[Problem]:
    incident = work.incident
    for step in work.computation.tables:
        if step.operation != "shuffle":
            continue
        if seen := shuffle_seen(work, step):
            size, share, stands_out, basis = seen.largest, seen.share, seen.is_skewed, "as it was measured"
        elif step.skew:
            share, basis = step.skew.share, "by an estimate"
            size, stands_out = int(step.known_bytes * share), share * step.partitions >= _STANDS_OUT - 1
        else:
            continue
        is_its_task = incident and (incident.running.inputs or 0) >= size / 2 and incident.running.by_user
        if stands_out and share >= _MUCH / 2 and size > work.chunk_limit / (4 if is_its_task else 1):
            call, missing = grouping_in(site_behind(work, step)), bool(step.skew and step.skew.top_is_missing)
            missing = missing and bool(step.skew and step.skew.share > share / 2)
            yield Problem(
                "error" if size > work.capacity.task_memory / 2 else "warning",
                f"{_one_value(step.keys, missing)} about {share:.0%} of the rows. "
                f"{capitalised(script_of(work).quote(call)) if call else 'The shuffle'} "
                f"must put all rows with the same key into one "
                f"partition, however many there are. So one partition takes {format_size(size)} ({basis}). "
                f"{capitalised(str(work.capacity))}.",
                {"size": size, "share": share, "room": work.capacity.task_memory},
                _advice(step.keys, call, missing),
            )
            return


@rule("skewed-key", "scene", 60, explains=explanations.at_the_limit)
def in_pandas(scene: Scene) -> Iterator[Problem]:
    """A function that is called for each group needed much, and one group is much of the table."""
    statement = scene.statement
    since = statement.time if statement else scene.since
    events = [one for one in scene.timeline.events(Grouped) if since <= one.time <= scene.until]
    skew, line = restore(events[-1], Skew) if events else None, scene.last
    if not (scene.incident.in_kernel and skew and line and line.line) or line.rise.needed < scene.limit / 5:
        return
    rows = skew.share * skew.rows
    lengths = (*line.rise.refused_shape, *(length for array in line.rise.arrays for length in array.shape))
    is_that_group = any(0.8 < length / rows < 1.25 for length in lengths)
    script = script_of(scene.work)
    call = naming(calls_in(script.relevant, "groupby"), skew.keys)
    if (
        call
        and skew.share * skew.groups >= _STANDS_OUT
        and skew.share >= (_MUCH / 2 if is_that_group else 0.5)
    ):
        yield Problem(
            "warning",
            f"{_one_value(skew.keys, False)} about {skew.share:.0%} of the {skew.rows:,} rows, among "
            f"{count(skew.groups, 'group')}. {capitalised(script.quote(call))} hands over each group whole, and "
            f"{line.line.quote} in {line.line.where} then needed at least {format_size(line.rise.needed)}, of a "
            f"limit of {format_size(scene.limit)}.",
            {"size": line.rise.needed, "share": skew.share, "limit": scene.limit},
            _advice(skew.keys, call, False),
        )


def _one_value(keys: tuple[str, ...], missing: bool) -> str:
    return f"{listed(keys)} is missing in" if missing else f"One value of {listed(keys)} has"


def _advice(keys: tuple[str, ...], call: Site | None, missing: bool) -> str:
    """Whether that value matters is the user's to say."""
    other_way = {
        "groupby": " A plain aggregation, such as `.sum()` or `.agg()`, does not need a group in one place.",
        "merge": " If the other table is small, `broadcast=True` avoids the shuffle.",
    }.get(call.name if call else "", "")
    table = next(iter(tables_of(call)), "")
    if missing:
        return advice(
            f"Leave those rows out first, or treat them apart.{other_way}",
            f"{table}.dropna(subset={[*keys]})",
        )
    return advice(
        "If that value is a stand-in, such as 0 or 'unknown', leave its rows out first. Otherwise treat them apart, "
        f"or add a second column to the key.{other_way} This shows the value:",
        f"{table}[{keys[0]!r}].value_counts().nlargest(3)"
        if len(keys) == 1
        else f"{table}.groupby({[*keys]}).size().nlargest(3)",
    )
