"""The variables that a worker starts with."""

import re
from collections.abc import Mapping

from ..model.errors import InputError

# One thread each, as in Dask's own defaults: Dask runs the tasks in parallel.
SINGLE_THREADED = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# setproctitle, which Dask uses if it is there, would wipe the start-up environment that we read back.
KEEP_READABLE = {"SPT_NOENV": "1"}


def checked_env(env: Mapping[str, object] | None) -> dict[str, str]:
    if env is not None and not isinstance(env, Mapping):
        raise InputError(f'env={env!r} must be a mapping, such as {{"OMP_NUM_THREADS": "1"}}.')
    checked = {}
    for name, value in (env or {}).items():
        if not re.fullmatch(r"[A-Za-z_]\w*", str(name), re.ASCII):
            right = re.sub(r"\W|^(?=\d)", "_", str(name), flags=re.ASCII) or "NAME"
            raise InputError(f"{name!r} cannot name a variable; did you mean {right}?", (str(name), right))
        if value is None or "\0" in str(value):
            raise InputError(f"The variable {name} cannot hold {value!r}; give it text or a number.")
        checked[name] = str(value)
    return checked
