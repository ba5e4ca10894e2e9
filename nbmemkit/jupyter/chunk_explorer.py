"""The widget of `%memopen --explore`."""

from typing import Any

import ipywidgets as widgets

from ..api.data import ChunkPlan
from ..render.document import CodeBlock, Sentence, to_html
from ..render.plans import chunk_trial


def explorer(plan: ChunkPlan, name: str, arguments: list[str], whole: list[str]) -> Any:
    """`arguments` are those of the user's call, as code, to which the chosen chunks are added."""
    if not plan._variables:
        return widgets.HTML(
            to_html([Sentence("There are only coordinates and scalars here, so nothing to chunk.")])
        )
    variable = plan._variables[0]
    sliders = {
        dim: widgets.IntSlider(
            plan.chunks[dim],
            min=1,
            max=max(size, 1),
            description=dim,
            disabled=dim in whole,
            layout={"width": "520px"},
        )
        for dim, size in variable.sizes.items()
    }
    verdict = widgets.HTML()

    def update(_: object = None) -> None:
        chunks = {dim: slider.value for dim, slider in sliders.items()}
        call = f"import nbmemkit as mk\n{name} = mk.open_dataset({', '.join(arguments)}, chunks={chunks!r})"
        verdict.value = to_html([chunk_trial(plan, chunks), CodeBlock(call)])

    for slider in sliders.values():
        slider.observe(update, "value")
    update()
    return widgets.VBox([widgets.HTML(plan._repr_html_()), *sliders.values(), verdict])
