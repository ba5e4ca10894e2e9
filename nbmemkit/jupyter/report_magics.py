"""The magics that show a report."""

import ast
from typing import Any

from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, needs_local_scope, no_var_expand
from IPython.display import display

from ..api import frontend
from ..api.accounting import free, why
from ..api.checking import check_named
from ..api.leaks import repeat_and_judge
from ..api.recording import last_of_this_notebook, unseen_death
from ..model.errors import InputError
from ..model.units import parse_count
from .checked_line import CheckedLine
from .execution import Program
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
            checked = CheckedLine(self.shell, expression, local_ns).checked()
            name = ast.unparse(checked.node)
            if not checked.is_all:
                print(f"This checks `{name}`. The rest of the line is not run.")
            display(check_named(checked.value, name, self.shell.user_ns, trial=given.trial, line=expression))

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
        if not frontend.current().latest_fix and (
            recording := unseen_death(is_shown_now=False) or last_of_this_notebook()
        ):
            frontend.current().remember_fix(recording.findings)  # a kernel that died leaves its fix there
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
