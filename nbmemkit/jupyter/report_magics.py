"""The magics that show a report."""

import ast
from contextlib import suppress
from typing import Any

from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, needs_local_scope, no_var_expand
from IPython.display import display

from ..api import frontend
from ..api.accounting import free, why
from ..api.checking import check_named
from ..api.leaks import repeat_and_judge
from ..api.recording import last, unseen_death
from ..model.errors import InputError, NbmemkitError
from ..model.units import parse_count
from .execution import Program
from .lazy_expression import lazy_part
from .parsing import Parser, usage_errors, variable

CHECK = Parser(
    "%memcheck",
    "Judge a client, an array, a table or delayed calls before anything runs, and say whether the work fits.",
    "%%memcheck [--trial] EXPRESSION",
)
CHECK.add_argument(
    "--trial", action="store_true", help="run a few real tasks in a separate process, to measure them"
)
WHY = Parser("%memwhy", "Say what holds memory now, in the kernel and on the workers.", "%%memwhy")
FREE = Parser(
    "%memfree",
    "Let go of old cell results, the last error and unused objects, and give freed memory back to the system.",
    "%%memfree [--dry-run]",
)
FREE.add_argument("--dry-run", action="store_true", help="only list what would be dropped")
LEAK = Parser("%%memleak", "Repeat the cell, and say whether it leaks.", "%%%%memleak [options]")
LEAK.add_argument("--repeat", metavar="N", default=8, help="how many times to run it (8)")
LEAK.add_argument("--as", dest="name", metavar="NAME", help="keep the report in this variable")


FIX = Parser("%memfix", "Put the latest fix in a new cell, without running it.", "%%memfix")


@magics_class
class ReportMagics(Magics):
    shell: Any

    @no_var_expand
    @needs_local_scope
    @line_magic
    def memcheck(self, line: str, local_ns: dict[str, Any] | None = None) -> None:
        __tracebackhide__ = True
        with usage_errors("%memcheck", line):
            given, expression = CHECK.parse_leading(line)
            if not expression:
                raise InputError(
                    "Say what to check, as in `%memcheck client` or `%memcheck ds.mean('time')`."
                )
            try:
                whole = ast.parse(expression, mode="eval").body
            except SyntaxError as error:
                raise InputError(f"`{expression}` is not one Python expression: {error.msg}.") from None
            name = ast.unparse(lazy := lazy_part(whole))
        if lazy is not whole:
            print(f"This checks `{name}`. The rest of the line is not run.")
        subject = eval(name, self.shell.user_global_ns, local_ns)
        with usage_errors("%memcheck", line):
            display(check_named(subject, name, self.shell.user_ns, trial=given.trial))

    memcheck.__doc__ = CHECK.format_help()

    @line_magic
    def memwhy(self, line: str) -> None:
        with usage_errors("%memwhy", line):
            WHY.parse(line)
        display(why())

    memwhy.__doc__ = WHY.format_help()

    @line_magic
    def memfree(self, line: str) -> None:
        with usage_errors("%memfree", line):
            given = FREE.parse(line)
        display(free(dry_run=given.dry_run))

    memfree.__doc__ = FREE.format_help()

    @line_magic
    def memfix(self, line: str) -> None:
        with usage_errors("%memfix", line):
            FIX.parse(line)
        if not frontend.current().latest_fix:  # a kernel that died leaves its fix in its recording
            with suppress(NbmemkitError):
                frontend.current().remember_fix((unseen_death(is_shown_now=False) or last()).findings)
        if fix := frontend.current().latest_fix:
            self.shell.set_next_input(fix)
        else:
            print("There is no fix yet. One comes with a finding of %%memwatch, %memcheck or %memwhy.")

    memfix.__doc__ = FIX.format_help()

    @cell_magic
    def memleak(self, line: str, cell: str) -> None:
        __tracebackhide__ = True
        with usage_errors("%%memleak", line):
            given = LEAK.parse(line)
            repeat, name = parse_count(given.repeat, "--repeat", least=5), given.name and variable(given.name)
        report = repeat_and_judge(
            Program(self.shell, cell, heading="%%memleak").run, repeat, self.shell.user_ns
        )
        if name:
            self.shell.user_ns[name] = report
        display(report)

    memleak.__doc__ = LEAK.format_help()
