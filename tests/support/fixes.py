"""Reading the code that findings offer."""

import ast
import re


def shown_call(finding):
    """The code that a piece of advice shows under its sentence."""
    return uncommented(finding.fix)


def uncommented(fix):
    """The code that advice shows, or the new lines of a change that is only shown."""
    return "\n".join(re.findall(r"^#   [ +] (.*)", fix, re.MULTILINE))


def is_advice(fix):
    return all(line.startswith("#") for line in fix.splitlines())


def setting(finding):
    """The keyword arguments that a piece of advice shows."""
    return eval(f"dict({shown_call(finding)})")


def changes_names(finding):
    """Whether pasting the fix would bind or delete a variable."""
    python = "\n".join(line for line in finding.fix.splitlines() if not line.startswith("%"))
    return any(
        isinstance(getattr(node, "ctx", None), ast.Store | ast.Del) for node in ast.walk(ast.parse(python))
    )


def shown_code(fix):
    return uncommented(fix) if is_advice(fix) else fix
