"""The magics that show a report."""

from typing import Any

from IPython.core.magic import Magics, line_magic, magics_class, needs_local_scope, no_var_expand
from IPython.display import display

from ..model.errors import InputError
from .parsing import Parser, usage_errors

CHECK = Parser(
    "%memcheck",
    "Judge a client, a dask array or an xarray object before anything runs.",
    "%%memcheck EXPRESSION",
)


@magics_class
class ReportMagics(Magics):
    shell: Any

    @no_var_expand
    @needs_local_scope
    @line_magic
    def memcheck(self, line: str, local_ns: dict[str, Any] | None = None) -> None:
        __tracebackhide__ = True
        from ..api.checking import check_named

        with usage_errors("%memcheck", line):
            if not (expression := CHECK.parse_leading(line)[1]):
                raise InputError(
                    "Say what to check, as in `%memcheck client` or `%memcheck ds.mean('time')`."
                )
        subject = eval(expression, self.shell.user_global_ns, local_ns)
        with usage_errors("%memcheck", line):
            display(check_named(subject, expression))

    memcheck.__doc__ = CHECK.format_help()
