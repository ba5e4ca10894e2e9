"""Two arrays whose dimensions multiply into an outer product."""

import itertools
import math
from collections.abc import Iterator

from ...model.rises import Operand
from ...model.units import capitalised, format_size
from ...remedies.fix import advice
from ...usercode.lines import Line, Sighting
from ...usercode.shapes import Meeting, Shapes, broadcast
from ...usercode.statements import parse
from .. import explanations
from ..rule import Problem, rule
from ..scene import Scene

_BLOWN_UP = 8  # times the larger operand


@rule("broadcast", "scene", 32, explains=explanations.at_the_limit)
def outer_product(scene: Scene) -> Iterator[Problem]:
    for sighting in scene.lines[:3]:
        if sighting.line and (
            meeting := _meeting_in(sighting, sighting.line, scene.operands_of(sighting), scene.limit)
        ):
            one, other, made = meeting
            yield Problem(
                "warning",
                f"{capitalised(sighting.line.where)}, {sighting.line.quote}, pairs every value of {_described(one)} "
                f"with every value of {_described(other)}. That makes an array of {_lengths(made)} values "
                f"({format_size(made.nbytes)}), and the limit is {format_size(scene.limit)}. "
                + (
                    "xarray does this with dimensions whose names differ."
                    if one.dims and other.dims
                    else "NumPy does this when one array has the length 1, or no axis at all, where the other is "
                    "longer."
                ),
                {"size": made.nbytes, "limit": scene.limit},
                _advice(one, other),
            )
            return


def _meeting_in(sighting: Sighting, line: Line, operands: list[Operand], limit: int) -> Meeting | None:
    """As the text of the line shows it; failing that, among the arrays that were at hand."""
    shapes = Shapes({one.name: one for one in reversed(operands) if one.name})
    for node in parse(f"({line.expression})") + parse(line.text):
        shapes.of(node)
    named_first = sorted(operands, key=lambda one: not (one.name and one.name in line.text))
    pairs = ((one, other, broadcast(one, other)) for one, other in itertools.combinations(named_first, 2))
    by_chance = [] if sighting.rise.call else [(one, other, made) for one, other, made in pairs if made]
    for one, other, made in (*shapes.meetings, *by_chance):
        values = math.prod(made.shape)
        is_outer = values >= _BLOWN_UP * max(math.prod(one.shape), math.prod(other.shape))
        if is_outer and made.nbytes >= limit / 5 and _was_asked_for(sighting, values):
            return one, other, made
    return None


def _was_asked_for(sighting: Sighting, values: int) -> bool:
    if shape := sighting.rise.refused_shape:
        return math.prod(shape) == values
    each = sighting.rise.asked / values  # a look may see a mask and a result at once
    return 0.95 < each < 33 and abs(each - round(each)) < 0.05 * each


def _described(operand: Operand) -> str:
    name = f"`{operand.name}`" if operand.name else "an array"
    if operand.dims:
        lengths = (f"{dim}: {size:,}" for dim, size in zip(operand.dims, operand.shape, strict=False))
        return f"{name} ({', '.join(lengths)})"
    return f"{name} of shape {operand.shape}"


def _lengths(operand: Operand) -> str:
    return " × ".join(f"{length:,}" for length in operand.shape)


def _advice(one: Operand, other: Operand) -> str:
    """Which was meant is the user's to say."""
    in_blocks = "If you do want every pair, work through a block of rows at a time, or use a Dask array."
    if math.prod(one.shape) != math.prod(other.shape):
        return advice(in_blocks)
    if one.dims and other.dims and other.name:
        old, new = ([dim for dim in a.dims if dim not in b.dims] for a, b in ((other, one), (one, other)))
        name = other.name if other.name.replace(".", "").isidentifier() else f"({other.name})"
        words = "If the values belong together one by one, give their dimensions the same name."
        return advice(f"{in_blocks} {words}", f"{name}.rename({dict(zip(old, new, strict=False))})")
    longer = max(one, other, key=lambda operand: len(operand.shape))
    words = "If the values belong together one by one, give both the same shape."
    return advice(f"{in_blocks} {words}", f"np.ravel({longer.name})" if longer.name else "")
