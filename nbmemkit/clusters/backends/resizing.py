"""Makes a site's settings ask for the job that was planned. They are a default; what the user gives is an order."""

import functools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .system import JobSize, Options, System

_AT_MOST_THE_CORES = r"\b(?:mpiprocs|ompthreads)=(?P<cores>\d+)"


def resized(system: System, site: Options, own: Options, job: JobSize) -> Options:
    """`site` and `own` are the site's options and the user's, with their directives under the present name."""
    own_lines = _lines(own["job_extra_directives"])
    own_texts = [*own_lines, own.get("resource_spec") or ""]
    memory_patterns = [*system.memory_patterns, *system.per_core_patterns]
    has_memory = (
        system.memory_option in own or _any(memory_patterns, own_texts) or "--mem" in " ".join(own_lines)
    )
    has_cores = "job_cpu" in own or _any(system.core_patterns, own_texts)
    # Some sites count the hyperthreads of a core as CPUs.
    cpus = math.ceil(job.cores * max(site.get("job_cpu", 1) / (site.get("cores") or math.inf), 1))

    sizes = dict.fromkeys(system.memory_patterns, float(job.memory))
    sizes |= dict.fromkeys(system.per_core_patterns, job.memory / cpus)

    def resize(line: str) -> str:
        if has_memory and line.startswith("--mem"):
            return ""
        for pattern, size in sizes.items():
            new = functools.partial(system.size_text, size, line=line)
            line = _without(pattern, line) if has_memory else _with(pattern, line, "size", new)
        for pattern in system.core_patterns:
            line = (
                _without(pattern, line) if has_cores else _with(pattern, line, "cores", lambda _: str(cpus))
            )
        return _with(_AT_MOST_THE_CORES, line, "cores", lambda old: str(min(int(old), cpus)))

    options = {name: value for name, value in site.items() if name not in ("cores", system.memory_option)}
    lines = list(filter(None, map(resize, _lines(site["job_extra_directives"]))))
    is_mapping = isinstance(site["job_extra_directives"], Mapping)
    options["job_extra_directives"] = dict(line.split(" = ", 1) for line in lines) if is_mapping else lines
    if "resource_spec" in site:
        options["resource_spec"] = resize(site["resource_spec"])
    return options | {name: cpus for name in ("job_cpu", "ncpus") if name in site}


def _lines(directives: Any) -> list[str]:
    return (
        [f"{name} = {value}" for name, value in directives.items()]
        if isinstance(directives, Mapping)
        else list(directives)
    )


def _any(patterns: Sequence[str], texts: Sequence[str]) -> bool:
    return any(re.search(pattern, text) for pattern in patterns for text in texts)


def _with(pattern: str, line: str, group: str, new: Callable[[str], str]) -> str:
    for match in reversed(list(re.finditer(pattern, line))):
        start, old = match.start(group), match[group].rstrip()
        line = line[:start] + new(old) + line[start + len(old) :]
    return line


def _without(pattern: str, line: str) -> str:
    """A list of resources loses that one. Any other directive goes altogether."""
    if not (match := re.search(pattern, line)):
        return line
    before, after = line[: match.start()], line[match.end() :]
    if before.endswith((":", ",")):
        return before[:-1] + after
    return before + after[1:] if after.startswith((":", ",")) and "rusage" not in line else ""
