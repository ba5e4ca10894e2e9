"""Grid Engine, for which jobqueue requests neither memory nor cores."""

import re
from typing import ClassVar

from .system import (
    ABSENT,
    CORES,
    SIZE,
    UNKNOWN,
    JobState,
    Options,
    System,
    ask,
    find_cores,
    find_size,
    is_skipped,
    mebibytes,
)


class Sge(System):
    cluster_class = "SGECluster"
    per_core_patterns = (
        rf"\b(?:[hs]_(?:vmem|rss|data)|(?:m_)?mem_free|mem_req|mfree|virtual_free|vf|mem)={SIZE}",
    )
    core_patterns = (rf"-pe \S+ {CORES}",)
    option_patterns: ClassVar = {"queue": r"^-q.*", "project": r"^-P.*", "walltime": r"\bh_rt=[\d:]+"}

    def skips_cores(self, options: Options) -> bool:
        return is_skipped(options, "#$ -pe smp")

    def request_memory(self, options: Options, size: int) -> int | None:
        directives, spec = options["job_extra_directives"], options.get("resource_spec")
        if options["cores"] > 1 and not (
            find_cores(self.core_patterns, directives) or self.skips_cores(options)
        ):
            directives.append(f"-pe smp {options['cores']}")
        if not any(line.startswith("-S ") for line in directives):
            directives.append("-S /bin/bash")  # many queues ignore the shebang and run csh
        slots = find_cores(self.core_patterns, directives) or 1
        # h_vmem would cap address space, of which threads reserve far more than they use.
        ours = ",".join(filter(None, [spec, f"mem_free={mebibytes(size / slots)}M"]))
        kept = None if is_skipped(options, f"#$ -l {spec}") else spec
        if asked := find_size(self.per_core_patterns, [kept, *directives]):
            return asked * int(slots)
        if is_skipped(options, f"#$ -l {ours}"):
            return None
        options["resource_spec"] = ours
        return size

    def state(self, job_id: str, cluster: str = "") -> JobState:
        answer = ask("qstat", "-j", job_id) or ""
        if "do not exist" in answer:
            return ABSENT
        if error := re.search(r"^error reason\s+\d+:\s*(.*)", answer, re.MULTILINE):
            return JobState("stuck", error[1])
        if re.search(r"^usage\s+\d+:", answer, re.MULTILINE) and not re.search(
            r"^job_state.*qw", answer, re.MULTILINE
        ):
            return JobState("running")
        waiting = re.search(r"^scheduling info:[ \t]*(?!-$|\(Collecting)(\S.*)", answer, re.MULTILINE)
        return JobState("pending", waiting[1] if waiting else "") if "job_number" in answer else UNKNOWN
