"""`%%memwatch --lines FUNC`."""

from contextlib import suppress
from typing import Any

from IPython.core.error import UsageError
from IPython.display import display

from ..diagnose.lines import LineProfile
from ..model.errors import unknown
from ..render.document import to_bundle
from .execution import Program
from .parsing import usage_errors


def run_line_by_line(
    shell: Any, program: Program, names: list[str], local_names: dict[str, Any] | None
) -> Any:
    """A function may be defined by the watched cell itself, so each is looked up before every statement."""
    __tracebackhide__ = True
    profile = LineProfile()

    def look_up() -> None:
        for name in names:
            with usage_errors("%%memwatch", ""), suppress(NameError, AttributeError):
                profile.add(name, eval(name, shell.user_global_ns, local_names))

    for name in names:
        root = name.partition(".")[0]
        known = {*shell.user_ns, *(local_names or ()), *program.names}
        if root not in known or not all(part.isidentifier() for part in name.split(".")):
            raise UsageError(
                str(unknown("function", name, (key for key in known if not key.startswith("_"))))
            )
    try:
        with profile.tracing():
            return program.run(local_names, look_up)
    finally:
        display(to_bundle(list(profile.blocks())), raw=True)
