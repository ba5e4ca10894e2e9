"""Sends our code to workers and schedulers that may not have nbmemkit, or have another version."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle

# In order of import. They use relative imports, the standard library, psutil and distributed only.
_MODULES = (
    "probes.files",
    "probes.process",
    "probes.cgroup",
    "probes.node",
    "probes.limits",
    "probes.mounts",
    "probes.pagecache",
    "probes.allocator",
    "probes.residence",
    "record.records",
    "record.meters",
    "clusters.remote.protocol",
    "clusters.remote.fetches",
    "clusters.remote.agent",
    "clusters.remote.relay",
    "clusters.remote.readback",
    "clusters.remote.trimming",
    "clusters.remote.tuning",
)


class Shipped:
    """Unpickles as `module.name`, or with `arguments` as the result of calling that.

    The source is loaded into a package of its own, named after its digest.
    """

    def __init__(self, module: str, name: str, arguments: tuple[Any, ...] | None = None) -> None:
        self._target = module, name, arguments

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        # Defined here so that cloudpickle sends it by value.
        def unpack(package: str, sources: dict[str, str], module: str, name: str, arguments: Any) -> Any:
            import sys
            import types

            for relative, source in sources.items():
                if (full := f"{package}.{relative}") not in sys.modules:
                    parent = full.rpartition(".")[0]
                    for folder in (package, parent.rpartition(".")[0], parent):
                        sys.modules.setdefault(folder, types.ModuleType(folder)).__path__ = []
                    loaded = types.ModuleType(full)
                    loaded.__package__ = parent
                    exec(compile(source, f"<nbmemkit.{relative}>", "exec"), loaded.__dict__)
                    sys.modules[full] = loaded
            found = getattr(sys.modules[f"{package}.{module}"], name)
            return found if arguments is None else found(*arguments)

        return unpack, (*_package(), *self._target)


@functools.cache
def _package() -> tuple[str, dict[str, str]]:
    root = Path(__file__).parent.parent
    sources = {name: (root / f"{name.replace('.', '/')}.py").read_text("utf-8") for name in _MODULES}
    return "_nbmemkit_" + hashlib.sha256(repr(sources).encode()).hexdigest()[:12], sources


def register(client: Any, where: str, name: str, plugin: Shipped) -> None:
    """Add a plugin to every "worker" or "nanny", those to come too. `register_plugin` wants a real one."""
    request = getattr(client.scheduler, f"register_{where}_plugin")
    client.sync(request, plugin=cloudpickle.dumps(plugin), name=name, idempotent=True)
