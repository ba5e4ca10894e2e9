import subprocess
import sys

import pytest
from support import MiB, other_peoples
from support.traces import Trace

import nbmemkit as mk
from nbmemkit.journal import mprof

CLEAN = """CMDLINE python café.py
MEM 0.500000 1700000000.0000
MEM 120.250000 1700000000.1000
CHLD 4242 60.000000 1700000000.1000
MEM 80.000000 1700000000.2000
FUNC load 0.5000 1700000000.0500 120.2500 1700000000.1500 0
"""


def load(tmp_path, content):
    (tmp_path / "mprofile.dat").write_bytes(content.encode() if isinstance(content, str) else content)
    return mk.load(tmp_path / "mprofile.dat")


@pytest.mark.parametrize(
    ("name", "peak"),
    [
        ("cfpb_2015", 41.43),
        ("cgb_tiny_zero_end", 35.65),
        ("frea_one_func", 2717.91),
        ("seqsharp_multirun_chld", 7647.50),
    ],
)
def test_real_files(name, peak):
    recording = mk.load(other_peoples("mprof") / f"{name}.dat")
    assert recording.peak() / MiB == pytest.approx(peak, abs=0.01)
    assert recording.to_dataframe().value.min() > 0
    assert recording._repr_mimebundle_()["image/png"]


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        "\n" + CLEAN.replace("\n", " \n\n"),
        CLEAN.rstrip(),
        CLEAN + "MEM 9",
        CLEAN + "MEM 999.0 17000",
        CLEAN + "MEM 0.000000 1700000000.3000\nMEM -1.000000 1700000000.4000\n",
        CLEAN.replace("1500 0", "1500"),
        CLEAN.replace("café.py\n", "café.py\nimport this\n  print(1)\n"),
        "".join([CLEAN.splitlines(keepends=True)[-1], *CLEAN.splitlines(keepends=True)[:-1]]),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, content):
    clean, saved = load(tmp_path, CLEAN), load(tmp_path, content)
    assert saved.to_dataframe().equals(clean.to_dataframe())
    assert (saved.events, saved.label, saved.peak(), saved.peak("child")) == (
        clean.events,
        "python café.py",
        120.25 * MiB,
        60 * MiB,
    )


def test_runs_are_laid_end_to_end(tmp_path):
    instant = "FUNC instant 1 1700086400.1 1 1700086400.1\n"
    recording = load(
        tmp_path, CLEAN + CLEAN.replace("1700000000", "1700086400").replace("120.25", "300.00") + instant
    )
    assert (recording.peak(), recording.duration) == (300 * MiB, pytest.approx(0.5, abs=1e-4))
    assert [round(event.time, 2) for event in recording.events if event.kind == "mark"] == [0.05, 0.35, 0.4]
    assert "may include the children" in repr(recording)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN.replace("120.250000", "120,250"), "line 3: .*comma"),
        (CLEAN.replace("80.000000", "nan"), "line 5: .*is not `MEM size time`"),
        (CLEAN + "something else\n", "line 7: .*none of MEM"),
        ("a,b\n1,2\n", "nor an mprof file"),
    ],
)
def test_an_ambiguous_file_is_refused_by_line(tmp_path, content, words):
    with pytest.raises(mk.NbmemkitError, match=words):
        load(tmp_path, content)


def test_a_huge_file_is_refused_at_once(tmp_path):
    with (tmp_path / "huge.dat").open("wb") as file:
        file.truncate(mprof.LARGEST_FILE + 1)
    with pytest.raises(mk.NbmemkitError, match="256 MiB at most"):
        mk.load(tmp_path / "huge.dat")


def test_mprof_plots_our_export(tmp_path):
    trace = (
        Trace("two\nlines")
        .source("kernel", "main", rss=[10, 50, 20])
        .source("worker 0", "worker", rss=[5, 70, 5])
    )
    trace.event(0, "mark", label="load data", id=0).event(0.1, "mark-end", label="load data", id=0)
    trace.recording().save(tmp_path / "ours.dat")
    command = [sys.executable, "-m", "mprof", "plot", "--backend", "svg", "-o", "theirs.svg", "ours.dat"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert all(text in (tmp_path / "theirs.svg").read_text() for text in ("child 0", "load_data"))
    again = mk.load(tmp_path / "ours.dat")
    assert (again.peak("main"), again.peak("child")) == (50 * MiB, 70 * MiB)
