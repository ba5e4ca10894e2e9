"""Edits to when and where results are computed and kept."""

import ast
import dataclasses
from collections.abc import Iterable
from typing import cast

from ..forecast import changes
from ..model.code import names_in, parse, root_name
from ..model.computation import Step, Work
from ..model.units import MiB
from ..usercode.script import Edit, Script, Site, calls, causing, script_of
from .chunk_edits import chunks_text, good_chunks
from .operations import OPENERS, REDUCERS, WRITERS

_NEEDS_IT_ALL = {
    "values",
    "asarray",
    "array",
    "to_numpy",
    "to_dataframe",
    "to_series",
    "to_pandas",
    "tolist",
    "compute",
    "load",
}
_SELECTORS = {"sel", "isel"}
_OPERATORS = {ast.Sub: "-", ast.Div: "/"}
_SMALL_ENOUGH_TO_FETCH = 32 * MiB


def without_loading(work: Work) -> list[Edit]:
    """Takes a `.compute()` away where all that follows can be done piece by piece."""
    script = script_of(work)
    call = script.call or next(reversed(calls(script.relevant, {"compute", "load"})), None)
    if not (call and call.owner and call.name in ("compute", "load", "values")) or getattr(
        call.node, "args", None
    ):
        return []
    alone = isinstance(call.statement, ast.Expr) and call.statement.value is call.node
    if alone and call.name != "load":
        return []
    later = lazy_from(script, call, {root_name(call.node)} if alone else set())
    removal = (
        _removed(script, call) if alone else call.method_replaced(".data" if call.name == "values" else "")
    )
    return [] if later is None else causing(changes.streamed, [removal, *later])


def _removed(script: Script, statement: Site) -> Edit:
    """With its line break, if another statement of the same block follows to take its place."""
    following = next(iter(script.after(statement)[1:]), None)
    if (
        following
        and following.place == statement.place
        and following.node.col_offset == statement.node.col_offset
    ):
        return Edit(statement.place, statement.span[0], following.span[0], "")
    return statement.replaced("pass" if statement.node.col_offset else "")


def lazy_from(script: Script, start: Site, lazy: set[str]) -> list[Edit] | None:
    """With `start` made lazy, adds `.compute()` where its values are reduced. None if they are needed whole."""
    edits, ends = [], 0
    for line in script.after(start):
        binds, uses = line.names
        first = line.statement is start.statement
        if not (first or uses & lazy):
            lazy -= binds
            continue
        chain = [one for one in line.nodes(ast.Call, ast.Attribute) if _holds(one, start if first else lazy)]
        names = [one.name for one in chain]
        shrinking = WRITERS | _SELECTORS | (set() if {"rolling", "rolling_exp"} & {*names} else REDUCERS)
        small_from = next((index for index, name in enumerate(names) if name in shrinking), None)
        if _NEEDS_IT_ALL & {*names[:small_from]}:
            return None
        if small_from is None:
            if not isinstance(line.statement, ast.Assign | ast.With | ast.Expr) or "plot" in names:
                return None
            lazy |= binds
            continue
        value = getattr(line.statement, "value", None)
        reduced = [one for one in chain if isinstance(one.node, ast.Call) and one.name in shrinking - WRITERS]
        finished = (WRITERS | _NEEDS_IT_ALL) & {*names}
        if reduced and not finished and (reduced[-1].name in REDUCERS or not binds):
            whole = reduced[-1].node is value or not isinstance(value, ast.BinOp)
            edits += (reduced[-1] if whole else line.at(cast("ast.AST", value))).followed_by(".compute()")
        elif not finished:  # a selection, which may still be large
            lazy |= binds
            ends += 1
            continue
        lazy -= binds
        ends += 1
    return edits if ends else None


def _holds(site: Site, inner: Site | set[str]) -> bool:
    """Whether `inner`, a node or one of some names, lies inside it."""
    nodes = [node for node in ast.walk(site.node) if node is not site.node]
    if isinstance(inner, Site):
        return any(node is inner.node for node in nodes)
    return any(isinstance(node, ast.Name) and node.id in inner for node in nodes)


def opened_in_chunks(work: Work, variable: str) -> list[Edit]:
    """For data that was opened without chunks."""
    script, step, edits = script_of(work), work.computation.largest_unchunked, []
    for call in unchunked_openers(script, variable):
        later = [] if work.steps else lazy_from(script, call, set())
        if later is None:
            return []
        if step:
            lengths = good_chunks(work, step)
            chunks = {
                dim: -1 if lengths[dim] >= size else lengths[dim]
                for dim, size in zip(step.dims, step.shape, strict=True)
            }
            edits += [*call.with_keyword("chunks", chunks_text(step.dims, chunks)), *later]
        elif call.name == "open_dataset" and len(call.node.args) == 1 and not call.keyword("chunks"):
            module, needs = script.module("nbmemkit", "mk")
            edits += [call.at(call.node.func).replaced(f"{module}.open_dataset", needs), *later]
    return edits


def unchunked_openers(script: Script, variable: str) -> list[Site]:
    def has_none(call: Site) -> bool:
        chunks = call.keyword("chunks")
        by_default = (
            call.name not in ("open_mfdataset", "open_zarr")
            and root_name(call.node) != script.module("nbmemkit", "mk")[0]
        )
        return chunks.text == "None" if chunks else by_default

    return list(filter(has_none, calls(script.behind(variable), OPENERS)))


def computed_first(work: Work, reduction: Step, between: Iterable[Step]) -> tuple[Site | None, list[Edit]]:
    """The user's reduction, and the edit that finishes it first. `between` leads from it to the step that waits."""
    script = script_of(work)
    named = next((step for step in between if step.is_variable), None)
    binding = named and script.binding(named.variable)
    if (
        binding
        and isinstance(binding.statement, ast.Assign)
        and isinstance(binding.statement.targets[0], ast.Name)
    ):
        sites = [binding.at(binding.statement.value)]
    else:  # one inside an expression, as in `x - x.mean()`
        operands = (
            line.at(node)
            for line in script.relevant
            for one in line.nodes(ast.BinOp, ast.Compare)
            for node in ast.iter_child_nodes(one.node)
        )
        sites = [one for one in operands if isinstance(one.node, ast.Call) and one.name in REDUCERS]
    size = (named or reduction).nbytes * (1 if named else reduction.stands_for)
    method = ".compute()" if size <= _SMALL_ENOUGH_TO_FETCH or not work.capacity.clustered else ".persist()"
    edits = [edit for site in sites for edit in site.followed_by(method)]
    edits = causing(changes.finished_first(work, named or reduction), edits)
    return sites[0] if sites else None, edits if size < 0.8 * work.room else []


def anomaly_by_block(work: Work, reduction: Step, between: Iterable[Step]) -> list[Edit]:
    """For `data.groupby("time.month") - climate` with a small climatology, which is computed first.

    xarray itself would spread it over every time step, in a task for each, and those copies would pile up.
    """
    first = computed_first(work, reduction, between)[1]
    if not first or not all(edit.text.endswith(("(", ".compute()")) for edit in first):
        return []
    for line in script_of(work).relevant:
        for site in line.nodes(ast.BinOp):
            match site.node:
                case ast.BinOp(
                    ast.Call(ast.Attribute(data, "groupby"), [ast.Constant(str(key)) as label], []),
                    op,
                    ast.Name(other),
                ) if type(op) in _OPERATORS and "." in key and isinstance(data, ast.Name | ast.Attribute):
                    text, group = site.at(data).text, site.at(label).text
                    function = f"lambda part, other: part.groupby({group}) {_OPERATORS[type(op)]} other"
                    template = f"{text}.assign_coords({key.partition('.')[2]}={text}[{group}])"
                    return [
                        *(edit._replace(change=None) for edit in first),  # it builds quite another graph
                        site.replaced(f"{text}.map_blocks({function}, [{other}], template={template})"),
                    ]
    return []


def without_persisting(work: Work, variable: str) -> list[Edit]:
    script = script_of(work)
    own = [script.call] if script.call and script.call.name == "persist" else []
    edits = []
    for call in own or calls(script.behind(variable), {"persist"})[-1:]:
        if call.node.args:
            arguments = ", ".join(call.at(argument).text for argument in call.node.args)
            plain = arguments if arguments.isidentifier() else f"({arguments})"
            edits.append(call.replaced(f"({arguments},)" if root_name(call.node) == "dask" else plain))
        elif call.owner:
            edits.append(call.method_replaced(""))
    return edits


def scattered(work: Work, function: str) -> list[Edit]:
    """Sends a task's large argument ahead, outside the graph. Only where one of the user's arrays can be meant."""
    script, client = script_of(work), work.computation.client
    edits = []
    for line in script.relevant:
        for call in line.nodes(ast.Call):
            submits = call.name == "submit" and call.node.args and function in call.at(call.node.args[0]).text
            if not (
                submits
                or (
                    function in call.at(call.node.func).text
                    and (call.name == function or "delayed" in call.at(call.node.func).text)
                )
            ):
                continue
            for argument in (*call.node.args[bool(submits) :], *(one.value for one in call.node.keywords)):
                if (name := root_name(argument)) in work.computation.large_arrays:
                    edits += _scatter(script, call.at(argument), name, client)
    return edits if client else []


def _scatter(script: Script, argument: Site, name: str, client: str) -> list[Edit]:
    top = parse(argument.passage.text)[0]
    shared = f"{name}_on_workers"
    if (
        not isinstance(argument.node, ast.Name)
        or script.is_taken(shared)
        or name in names_in(top).binds
        or argument.scope
    ):
        return [argument.replaced(f"{client}.scatter({argument.text}, hash=False)")]
    ahead = dataclasses.replace(argument, statement=top).preceded_by(
        f"{shared} = {client}.scatter({name}, hash=False)"
    )
    return [ahead, argument.replaced(shared)]


def in_the_kernel(work: Work, size: int) -> list[Edit]:
    """Leaves the cluster out of one computation, if the kernel has room for `size` and the workers hold none of it."""
    call = script_of(work).call
    if (
        not (call and work.capacity.clustered)
        or 3 * size > work.own_limit
        or any(step.persisted for step in work.steps)
    ):
        return []
    if call.name == "values" and call.owner:
        return causing(changes.without_cluster, call.owner.followed_by('.compute(scheduler="threads")'))
    by_client = call.owner and call.owner.text == work.computation.client
    return (
        causing(changes.without_cluster, call.with_keyword("scheduler", '"threads"'))
        if call.name in ("compute", "load") and not by_client
        else []
    )
