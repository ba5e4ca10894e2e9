"""Gives a call another argument, at the place where the user wrote its value."""

import ast

from ..model.code import Origin
from ..usercode.edits import Edit
from ..usercode.script import Script
from ..usercode.sites import Site


def with_argument(
    script: Script, origin: Origin, keyword: str, text: str, place: int | None = None
) -> list[Edit]:
    """For the call at `origin`. `place` is the argument's, if it may be given without its keyword."""
    if not (call := script.site_of(origin)) or not isinstance(call.node, ast.Call):
        return []
    given = call.keyword(keyword) if place is None else call.argument(place, keyword)
    if not given:
        return call.with_keyword(keyword, text)
    if isinstance(given.node, ast.Name):
        name, parameters = given.node.id, origin[0].parameters
        if name in parameters and (
            edits := with_argument(script, origin[1:], name, text, parameters.index(name))
        ):
            return edits
        given = _value_of(script, given) or given
    return [given.replaced(text)]


def _value_of(script: Script, variable: Site) -> Site | None:
    """Where it is written out, if the variable serves nothing else."""
    name, binding = variable.node.id, script.binding(variable.node.id, variable)
    mentions = [one for site in script.lines for one in site.nodes(ast.Name) if one.node.id == name]
    match binding and binding.statement:
        case ast.Assign([ast.Name()], ast.Dict() | ast.Tuple() | ast.Call(ast.Name("dict")) as value) if (
            binding
        ):
            return binding.at(value) if len(mentions) == 2 else None
    return None
