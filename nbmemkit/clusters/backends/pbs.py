"""PBS Pro and Torque."""

import re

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


class Pbs(System):
    cluster_class = "PBSCluster"
    scratch_variable = "PBS_JOBFS"
    memory_patterns = (rf"\bmem={SIZE}",)
    per_core_patterns = (rf"\bpmem={SIZE}",)
    core_patterns = (rf"\b(?:ncpus|ppn)={CORES}",)

    def size_text(self, size: float, old: str, line: str) -> str:
        return f"{mebibytes(size)}MB"

    def request_memory(self, options: Options, size: int) -> int | None:
        directives, memory = options["job_extra_directives"], f"mem={mebibytes(size)}MB"
        spec = options.get("resource_spec") or f"select=1:ncpus={options['cores']}"
        with_memory = f"{spec}{':' if 'select=' in spec.rpartition(',')[2] else ','}{memory}"
        has_line = not is_skipped(options, f"#PBS -l {spec}")
        texts = [spec, *directives] if has_line else directives
        asked = find_size(self.memory_patterns, texts)
        asked = asked or options["cores"] * (find_size(self.per_core_patterns, texts) or 0) or None
        if asked or (has_line and is_skipped(options, with_memory)):
            options["resource_spec"] = spec
            return asked
        if has_line:
            options["resource_spec"] = with_memory
        elif is_skipped(options, memory):
            return None
        else:  # a site that refuses `select` takes each resource for the whole job
            directives += (
                [] if find_cores(self.core_patterns, directives) else [f"-l ncpus={options['cores']}"]
            )
            directives.append(f"-l {memory}")
        return size

    def state(self, job_id: str, cluster: str = "") -> JobState:
        answer = (ask("qstat", "-f", job_id) or "").replace("\n\t", "")
        if "has finished" in answer:
            return JobState("ended")
        if "Unknown Job Id" in answer:
            return ABSENT
        fields = dict(re.findall(r"^\s*(job_state|comment) = (.*)$", answer, re.MULTILINE))
        state, reason = fields.get("job_state"), fields.get("comment", "")
        if state in ("Q", "H", "W", "T", "M"):
            return JobState("stuck" if "Can Never Run" in reason else "pending", reason)
        return UNKNOWN if state is None else JobState("ended" if state in "CEF" else "running", reason)
