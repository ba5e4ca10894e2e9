"""A real dask-gateway-server on loopback. What options a user sees depends on the user's name."""

import os
import subprocess
import sys
import urllib.request

import pytest

from . import wait_until
from .lab import free_port

_CONFIG = """
from dask_gateway_server.options import Float, Integer, Mapping, Options, Select

def options(user):
    if user.name == "bare":
        return Options()
    if user.name in ("menu", "named-sizes"):
        labels = ["1CPU, 0.7Gi", "2CPU, 1.5Gi", "4CPU, 2.9Gi"] if user.name == "menu" else ["Small", "Medium", "Large"]
        names = "worker_cores", "worker_memory"
        sizes = dict(zip(labels, [(1, "700M"), (2, "1500M"), (4, "2900M")]))
        return Options(
            Select("instance_type", ["n2-highmem-16"]),
            Select("worker_resource_allocation", labels),
            handler=lambda chosen: dict(zip(names, sizes[chosen.worker_resource_allocation])),
        )
    return Options(
        Integer("worker_cores", 1, min=1, max=2),
        Float("worker_memory", 1.0, min=0.25, max=2.0),
        Mapping("environment_vars", {{"FROM_SITE": "yes"}}),
        handler=lambda chosen: {{
            "worker_cores": chosen.worker_cores,
            "worker_memory": int(chosen.worker_memory * 2**30),
            "environment": dict(chosen.environment_vars),
        }},
    )

c.DaskGateway.backend_class = "dask_gateway_server.backends.local.UnsafeLocalBackend"
c.DaskGateway.address = "127.0.0.1:{private}"
c.Proxy.address = "127.0.0.1:{public}"
c.Backend.cluster_options = options
c.UnsafeLocalBackend.clusters_directory = {folder!r}
c.ClusterConfig.scheduler_cmd = ["dask", "scheduler"]
c.ClusterConfig.worker_cmd = ["dask", "worker", "--host", "127.0.0.1"]
"""


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    """The server's address."""
    pytest.importorskip("dask_gateway_server")
    folder, port = tmp_path_factory.mktemp("gateway"), free_port()
    (folder / "config.py").write_text(_CONFIG.format(private=free_port(), public=port, folder=str(folder)))
    env = {**os.environ, "PATH": f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"}
    with (folder / "log").open("w") as log:
        command = [sys.executable, "-m", "dask_gateway_server", "--config", "config.py"]
        server = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)

    def is_up():
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return opener.open(f"http://127.0.0.1:{port}/api/health").status == 200
        except OSError:
            return False

    try:
        wait_until(is_up, step=0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait(60)
