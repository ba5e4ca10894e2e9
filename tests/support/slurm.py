"""A real one-node Slurm on loopback. It polices memory by polling, and touches no cgroup."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from . import wait_until
from .lab import free_port

LOOPBACK = {"interface": "lo", "scheduler_options": {"dashboard_address": "127.0.0.1:0"}}


def _settings(folder, host):
    return {
        "ClusterName": "tests",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "SlurmctldPort": free_port(),
        "SlurmdPort": free_port(),
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "SlurmUser": getpass.getuser(),
        "SlurmdUser": getpass.getuser(),
        "AuthInfo": f"socket={folder}/munge.socket",
        "StateSaveLocation": folder,
        "SlurmdSpoolDir": folder,
        "SlurmctldPidFile": folder / "slurmctld.pid",
        "SlurmdPidFile": folder / "slurmd.pid",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "JobAcctGatherType": "jobacct_gather/linux",
        "JobAcctGatherFrequency": "task=1",
        "JobAcctGatherParams": "OverMemoryKill",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU_Memory",
        "SchedulerParameters": "batch_sched_delay=0,sched_min_interval=0,sched_interval=1",
        "SlurmdParameters": "config_overrides",
        "MailProg": "/bin/true",
        "ReturnToService": 2,
        "KillWait": 2,
        "NodeName": f"node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=16384",
        "PartitionName": "short Nodes=node Default=YES MaxTime=01:00:00\nPartitionName=closed Nodes=node State=DOWN",
    }


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


def queued_jobs():
    return output("squeue", "--noheader", "--format=%i").split()


@pytest.fixture(scope="module")
def slurm_daemons():
    search = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"
    programs = {name: shutil.which(name, path=search) for name in ("munged", "slurmctld", "slurmd", "sbatch")}
    if not all(programs.values()):
        pytest.skip("needs Debian's slurmctld, slurmd, slurm-client and munge")
    host = socket.gethostname().partition(".")[0]
    if not socket.gethostbyname(host).startswith("127."):
        pytest.skip("Slurm listens on the host name's address, which here is not loopback")
    with ExitStack() as stack:
        # munged insists that anyone can enter the folders above its socket, which pytest's forbid.
        folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True))
        )
        folder.chmod(0o755)
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        (folder / "empty").mkdir()
        (folder / "cgroup.conf").write_text(f"CgroupPlugin=cgroup/v1\nCgroupMountpoint={folder}/empty\n")
        (folder / "slurm.conf").write_text("".join(f"{k}={v}\n" for k, v in _settings(folder, host).items()))
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("SLURM_CONF", str(folder / "slurm.conf"))

        def launch(name, *arguments):
            log = stack.enter_context((folder / f"{name}.log").open("w"))
            process = subprocess.Popen([programs[name], *arguments], stdout=log, stderr=log, cwd=folder)
            stack.callback(process.wait, 30)
            stack.callback(process.terminate)

        files = {"key-file": "key", "socket": "socket", "pid-file": "pid", "seed-file": "seed"}
        launch(
            "munged",
            "--foreground",
            "--origin=127.0.0.1",
            *(f"--{k}={folder}/munge.{v}" for k, v in files.items()),
        )
        wait_until((folder / "munge.socket").exists)
        launch("slurmctld", "-D", "-c")
        launch("slurmd", "-D", "-c", "-N", "node")
        wait_until(lambda: "idle" in output("sinfo", "--noheader", "--format=%t"), step=0.2)
        yield


@pytest.fixture
def slurm(slurm_daemons):
    """Also fails the test if it leaves a job behind."""
    yield
    try:
        wait_until(lambda: not queued_jobs(), timeout=30, step=0.2)
    finally:
        if left := queued_jobs():
            output("scancel", *left)
