"""Real sites' shapes, as they or their users have published them, beside what plain dask-jobqueue submits there."""

import os
import re
import shutil
import subprocess
from typing import NamedTuple

import dask
import pytest
from support import codes

import nbmemkit as mk
from nbmemkit.clusters.backends.jobqueue import dask_jobqueue
from nbmemkit.clusters.backends.systems import SYSTEMS

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
REQUEST = {"workers": 1, "threads": 8, "memory": "16GiB"}  # which needs 18151 MiB
ABOUT_SIZE = re.compile(r"[Mm]em|[Cc]pus|ppn|-pe |-M |-n \d+$|span|Cores|Disk")


class Site(NamedTuple):
    """`sized` are all the lines about cores and memory that REQUEST must give."""

    kind: str
    settings: dict
    sized: list
    note: str = "Each job asks for 17.7 GiB"


def shape(cores, processes, memory, **more):
    return {"cores": cores, "processes": processes, "memory": memory, **more}


SITES = {
    "NCAR Casper": Site(
        "pbs",
        shape(1, 1, "4GiB", queue="casper", resource_spec="select=1:ncpus=1:mem=4GB", job_extra=["-r n"]),
        ["-l select=1:ncpus=8:mem=18151MB"],
    ),
    "NCAR Izumi": Site(
        "pbs", shape(10, 10, "96GB", resource_spec="nodes=1:ppn=48"), ["-l nodes=1:ppn=8,mem=18151MB"]
    ),
    "NCAR Cheyenne's Geyser": Site(
        "slurm",
        shape(1, 1, "25GB", account="P1", job_extra={"-C geyser": None}),
        ["-n 1", "--cpus-per-task=8", "--mem=18151M"],
    ),
    "Ifremer DATARMOR": Site(
        "pbs",
        shape(
            28, 28, "120GB", queue="mpi_1", resource_spec="select=1:ncpus=28:mem=120GB", job_extra=["-m n"]
        ),
        ["-l select=1:ncpus=8:mem=18151MB"],
    ),
    "NCI Gadi": Site(
        "pbs",
        shape(
            48,
            48,
            "192GB",
            job_directives_skip=["select"],
            job_extra_directives=["-l ncpus=48", "-l mem=192GB", "-l jobfs=16GB"],
        ),
        ["-l ncpus=8", "-l mem=18151MB"],
    ),
    "NCI Gadi, with only the skip": Site(
        "pbs", shape(48, 48, "192GB", job_directives_skip=["select"]), ["-l ncpus=8", "-l mem=18151MB"]
    ),
    "SDSC Comet": Site(
        "slurm",
        shape(24, 1, "120GB", queue="compute", job_mem="120GB"),
        ["-n 1", "--cpus-per-task=8", "--mem=18151M"],
    ),
    "Slurm with memory for each CPU": Site(
        "slurm",
        shape(
            1,
            1,
            "1GB",
            job_directives_skip=["--mem"],
            job_extra_directives=["--mem-per-cpu=512MB", "--time=30"],
        ),
        ["-n 1", "--cpus-per-task=8", "--mem-per-cpu=2269M"],
    ),
    "DAS-6": Site(
        "slurm",
        shape(16, 1, "16GB", job_directives_skip=["--mem"]),
        ["-n 1", "--cpus-per-task=8"],
        "No memory is asked for",
    ),
    "ORNL Summit": Site(
        "lsf",
        shape(8, 1, "4GB", job_directives_skip=["-R", "-n ", "-M"], job_extra_directives=["-nnodes 1"]),
        [],
        "No memory is asked for",
    ),
    "Grid Engine with h_vmem": Site(
        "sge",
        shape(1, 1, "64GB", resource_spec="h_vmem=64G", job_extra_directives=["-V", "-pe shared 1"]),
        ["-l h_vmem=2269M", "-pe shared 8"],
    ),
    "CERN lxplus": Site(
        "htcondor",
        shape(1, 1, "3000MB", disk="1000MB", job_extra_directives={"+JobFlavour": '"longlunch"'}),
        ["RequestMemory = 18151", "MY.DaskWorkerCores = 8"],
    ),
}


def at(site):
    return dask.config.set(
        {f"jobqueue.{site.kind}.{name.replace('_', '-')}": v for name, v in site.settings.items()}
    )


def header(script):
    lines = (re.sub(r"^#(PBS|SBATCH|BSUB|\$) ", "", line) for line in script.splitlines())
    directives = [
        line for line in lines if re.match(r"-|[\w.+]+ = ", line) and not line.startswith("Arguments")
    ]
    return [line for line in directives if not re.match(r"-[eoS] |Log|Output|Error|Stream", line)]


def sized(plan):
    return [line for line in header(plan.job_script()) if ABOUT_SIZE.search(line)]


@pytest.mark.parametrize("site", SITES.values(), ids=SITES)
def test_the_size_is_ours_and_all_else_is_the_sites(site):
    with at(site):
        plan = mk.plan_cluster(site.kind, **REQUEST)
        plain = (
            getattr(dask_jobqueue, SYSTEMS[site.kind].cluster_class)
            .job_cls("tcp://x", name="NAME")
            .job_script()
        )
    assert set(sized(plan)) >= set(site.sized) if site.kind == "htcondor" else sized(plan) == site.sized
    ours, theirs = (
        [line for line in header(one) if not ABOUT_SIZE.search(line)] for one in (plan.job_script(), plain)
    )
    assert ours == theirs
    assert (codes(plan), site.note in repr(plan)) == ([], True)


@pytest.mark.parametrize(
    ("request_", "workers", "line"),
    [
        ({"workers": 28}, 28, "ncpus=28:mem=109468MB"),
        ({"workers": 30}, 30, "ncpus=15:"),
        ({"adapt": (0, 56)}, 0, "ncpus=28:"),
        ({"workers": 12, "memory": "16GiB"}, 12, "ncpus=6:"),
        ({"workers": 28, "workers_per_job": 1}, 28, "ncpus=1:"),
    ],
)
def test_workers_share_a_node_where_the_sites_do(request_, workers, line):
    with at(SITES["Ifremer DATARMOR"]):
        plan = mk.plan_cluster("pbs", **request_)
    assert (plan.workers, line in sized(plan)[0]) == (workers, True), sized(plan)


@pytest.mark.parametrize(
    ("name", "options", "lines"),
    [
        ("NCAR Casper", {"resource_spec": "select=1:ncpus=9:mem=19GB"}, ["-l select=1:ncpus=9:mem=19GB"]),
        ("NCI Gadi", {"job_extra_directives": ["-l mem=19GB"]}, ["-l ncpus=8", "-l mem=19GB"]),
        ("SDSC Comet", {"job_mem": "19G"}, ["-n 1", "--cpus-per-task=8", "--mem=19456M"]),
        (
            "SDSC Comet",
            {"job_extra": ["--mem-per-gpu=20G"]},
            ["-n 1", "--cpus-per-task=8", "--mem-per-gpu=20G"],
        ),
        (
            "SDSC Comet",
            {"job_extra": ["-c 16", "--mem-per-cpu=1200"]},
            ["-n 1", "--cpus-per-task=8", "--mem-per-cpu=1200"],
        ),
        (
            "Slurm with memory for each CPU",
            {"job_extra": ["--mem=19G"]},
            ["-n 1", "--cpus-per-task=8", "--mem=19G"],
        ),
        (
            "Grid Engine with h_vmem",
            {"job_extra": ["-l mem_free=2400M"]},
            ["-pe shared 8", "-l mem_free=2400M"],
        ),
    ],
)
def test_the_users_own_directives_win(name, options, lines):
    with at(SITES[name]):
        plan = mk.plan_cluster(SITES[name].kind, **REQUEST, **options)
    assert (sized(plan), codes(plan)) == (lines, [])


@pytest.mark.parametrize(
    ("kind", "settings", "options", "lines"),
    [
        (
            "slurm",
            {"job_extra": ["-p a --mem=4G -A b --time=3"]},
            {"job_mem": "19G", "account": "c"},
            "-A c|--mem=19456M|-p a|--time=3",
        ),
        (
            "slurm",
            {"job_extra": ['--mem  "64G"', "--ntasks-per-node=28"]},
            {},
            '--mem  "18151M"|--ntasks-per-node=1',
        ),
        (
            "slurm",
            {"job_extra": ["--mem-per-cpu=2G"], "job_directives_skip": ["--cpus"]},
            {},
            "-n 1|--mem-per-cpu=18151M",
        ),
        (
            "slurm",
            {"job_extra": ["--mem-per-cpu=2G"]},
            {"job_cpu": 16},
            "--cpus-per-task=16|--mem-per-cpu=1135M",
        ),
        ("slurm", {"job_directives_skip": ["--mem"]}, {"job_mem": "19G"}, "--mem=19456M"),
        (
            "pbs",
            {"resource_spec": "select=2:mem=4gb:vmem=4gw"},
            {},
            "-l select=1:mem=18151MB:vmem=18151MB:ncpus=8",
        ),
        ("pbs", {"resource_spec": "nodes=1,walltime=1:00"}, {}, "-l nodes=1:ppn=8,walltime=1:00,mem=18151MB"),
        (
            "pbs",
            {"resource_spec": "select=1:ncpus=1:mem=4GB"},
            {"job_extra": ["-l mem=19GB"]},
            "-l select=1:ncpus=8:mem=19GB",
        ),
        (
            "pbs",
            {"job_extra": ["-l select=1:ncpus=1:model=ivy"]},
            {},
            "-l select=1:ncpus=8:model=ivy:mem=18151MB",
        ),
        ("sge", {"job_extra": ["-l s_vmem=4G -pe smp 1-4"]}, {}, "-l s_vmem=2269M|-pe smp 8"),
        (
            "lsf",
            {"job_extra": ["-M 4000", "-R rusage[mem=4GB/task]"], "lsf_units": "mb"},
            {},
            "-M 18151|-R rusage[mem=2269MB/task]",
        ),
        (
            "lsf",
            {"job_extra": ['-R "select[gpu] rusage[mem=9]"']},
            {"mem": "19GiB"},
            '-R "select[gpu] "|-R "rusage[mem=19456]"',
        ),
    ],
)
def test_other_spellings(kind, settings, options, lines):
    with at(Site(kind, settings, [])):
        plan = mk.plan_cluster(kind, **REQUEST, **options)
    found = header(plan.job_script())
    assert [line for line in found if line in lines.split("|")] == lines.split("|"), found
    assert (codes(plan), "-A b" in found, sum("select=" in line for line in found) <= 1) == ([], False, True)


@pytest.mark.parametrize(
    ("setting", "limit", "reserved"), [("", 18586010, 18151), ("KB", 18586010, 18586010), ("GB", 18, 18)]
)
def test_lsfs_units(setting, limit, reserved, tmp_path, monkeypatch):
    (tmp_path / "lsf.conf").write_text(f"LSF_UNIT_FOR_LIMITS={setting}" if setting else "")
    monkeypatch.setenv("LSF_ENVDIR", str(tmp_path))
    assert {f"-M {limit}", f'-R "rusage[mem={reserved}]"'} <= {*sized(mk.plan_cluster("lsf", **REQUEST))}


@pytest.mark.skipif(not shutil.which("condor_submit"), reason="needs conda-forge's htcondor-utils")
def test_htcondor_accepts_the_submit_file(tmp_path):
    with at(SITES["CERN lxplus"]):
        plan = mk.plan_cluster("htcondor", **REQUEST, env={"A": 'it\'s "quoted" $(id) # é'})
    (tmp_path / "job").write_text(plan.job_script())
    command, env = ["condor_submit", "-dry-run", "ad", "job"], {**os.environ, "CONDOR_CONFIG": "ONLY_ENV"}
    subprocess.run(command, cwd=tmp_path, env=env, check=True)
    ad = dict(line.split("=", 1) for line in (tmp_path / "ad").read_text().splitlines() if "=" in line)
    assert (ad["RequestMemory"], ad["DaskWorkerCores"], ad["JobFlavour"]) == ("18151", "8", '"longlunch"')
    quoted = re.sub(
        r'\\(["\\])', r"\1", ad["Arguments"][4:-1]
    )  # the words after -c, in HTCondor's own quoting
    script = re.sub(r"'((?:[^']|'')*)'", lambda word: word[1].replace("''", "'"), quoted)
    shown = subprocess.check_output(
        ["sh", "-c", script.partition("; for SPILL")[0] + '; printf %s "$A"'], text=True
    )
    assert shown == 'it\'s "quoted" $(id) # é'
