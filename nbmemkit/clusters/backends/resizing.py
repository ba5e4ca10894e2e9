"""Makes a site's settings ask for the job that was planned. They are a default; what the user gives is an order."""

import functools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .system import JobSize, Options, System, find_cores

_AT_MOST_THE_CORES = r"\b(?:mpiprocs|ompthreads)=(?P<cores>\d+)"
_NEXT_OPTION = r"""\s+(?=--?[a-zA-Z])(?=(?:[^"']|"[^"]*"|'[^']*')*$)"""  # outside quotes


def resized(system: System, site: Options, own: Options, job: JobSize) -> Options:
    """`site` and `own` are the site's options and the user's, with their directives under the present name."""
    site_lines, own_lines = _lines(site["job_extra_directives"]), _lines(own["job_extra_directives"])
    own_texts = [*own_lines, own.get("resource_spec") or ""]
    # Some sites count the hyperthreads of a core as CPUs.
    cpus = math.ceil(job.cores * max(site.get("job_cpu", 1) / (site.get("cores") or math.inf), 1))
    own_cpus = find_cores(system.core_patterns, own_texts) or own.get("job_cpu")
    skips = {"job_directives_skip": site["job_directives_skip"] + own["job_directives_skip"]}
    gets_one = system.skips_cores(skips) and not find_cores(system.core_patterns, site_lines)
    sizes = dict.fromkeys(system.memory_patterns, float(job.memory))
    sizes |= dict.fromkeys(system.per_core_patterns, job.memory / (own_cpus or (1 if gets_one else cpus)))

    overridden = [pattern for name, pattern in system.option_patterns.items() if name in own]
    overridden += system.core_patterns if own_cpus else []
    if system.memory_option in own or _any([*sizes, "^--mem"], own_texts):
        overridden += [*sizes, r"^--mem(?!-bind).*"]

    def resize(line: str) -> str:
        for pattern in overridden:
            line = _without(pattern, line)
        for pattern, size in sizes.items():
            line = _with(
                pattern,
                line,
                "size",
                functools.partial(system.size_text, size, line=line, options=site | own),
            )
        for pattern in system.core_patterns:
            line = _with(pattern, line, "cores", lambda _: str(cpus))
        for pattern in system.single_patterns:
            line = _with(pattern, line, "cores", lambda _: "1")
        return _with(_AT_MOST_THE_CORES, line, "cores", lambda old: str(min(int(old), cpus)))

    options = {name: value for name, value in site.items() if name not in ("cores", system.memory_option)}
    lines = list(filter(None, map(resize, site_lines)))
    is_mapping = isinstance(site["job_extra_directives"], Mapping)
    options["job_extra_directives"] = dict(line.split(" = ", 1) for line in lines) if is_mapping else lines
    if "resource_spec" in site:
        options["resource_spec"] = resize(site["resource_spec"])
    return options | {name: cpus for name in ("job_cpu", "ncpus") if name in site}


def _lines(directives: Any) -> list[str]:
    """One option to a line."""
    if isinstance(directives, Mapping):
        return [f"{name} = {value}" for name, value in directives.items()]
    return [option for line in directives for option in re.split(_NEXT_OPTION, line.strip())]


def _any(patterns: Sequence[str], texts: Sequence[str]) -> bool:
    return any(re.search(pattern, text) for pattern in patterns for text in texts)


def _with(pattern: str, line: str, group: str, new: Callable[[str], str]) -> str:
    for match in reversed(list(re.finditer(pattern, line))):
        start, old = match.start(group), match[group].rstrip()
        line = line[:start] + new(old) + line[start + len(old) :]
    return line


def _without(pattern: str, line: str) -> str:
    """A list of resources loses that one. Any other directive goes altogether."""
    while match := re.search(pattern, line):
        before, after = line[: match.start()], line[match.end() :]
        if before.endswith((":", ",")):
            line = before[:-1] + after
        elif after.startswith((":", ",")):
            line = before + after[1:]
        else:  # LSF's `rusage[mem=…]` may stand beside other wishes
            line = (
                before.removesuffix("rusage[") + after[1:] if before.count("[") + after.count("[") > 1 else ""
            )
    return line
