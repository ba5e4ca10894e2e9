import base64
import re
from xml.etree import ElementTree

import pytest
from support import MiB
from support.traces import Trace

from nbmemkit.render import svg
from nbmemkit.render.axes import size_axis, time_axis
from nbmemkit.render.compose import compose

HOSTILE = '<script>alert(1)</script> & "$x^$" \x00\x1b'


def labels(chart):
    return [curve.label for curve in chart.curves]


def test_axes_are_in_binary_units_and_units_of_time():
    assert [text for _, text in size_axis(2000 * MiB).ticks] == ["0", "0.5 GiB", "1 GiB", "1.5 GiB", "2 GiB"]
    assert [text for _, text in time_axis(0, 0.06).ticks][:2] == ["0", "10 ms"]
    assert [text for _, text in time_axis(0, 1500).ticks][:2] == ["0", "5 min"]
    assert [text for _, text in time_axis(0, 6 * 86400).ticks][:2] == ["0", "1 d"]


def test_beyond_eight_workers_there_is_a_band_and_the_worst_few():
    def with_workers(number):
        trace = Trace().source("kernel", "main", rss=[100] * 50)
        for index in range(number):
            trace.source(f"worker {index}", "worker", 1024, rss=[200] * 20 + [300 + index] + [200] * 29)
        return compose(trace.timeline)

    assert (len(with_workers(8).curves), with_workers(8).band) == (9, None)
    crowded = with_workers(40)
    assert labels(crowded) == ["kernel", "worker 39", "worker 38", "worker 37"]
    assert (crowded.band.label, max(row[2] for row in crowded.band.rows)) == ("all 40 workers", 339 * MiB)
    assert [limit.label for limit in crowded.limits] == ["worker limit 1 GiB"]


def test_a_single_sample_peak_survives_in_a_small_frame():
    values = [100 + tick % 9 for tick in range(100_000)]
    values[54_321] = 900
    chart = compose(Trace().source("kernel", "main", rss=values).timeline)
    assert max(value for _, value in chart.curves[0].pieces[0]) == 900 * MiB
    assert len(svg.paint(chart)) < 30_000


@pytest.mark.parametrize(("limit", "drawn"), [(1000, ["whole job", "job's page cache"]), (100_000, [])])
def test_the_job_is_drawn_where_it_matters(limit, drawn):
    trace = (
        Trace()
        .source("kernel", "main", rss=[200, 200])
        .source("job", "job", limit, usage=[800, 900], cache=[600, 700])
    )
    assert labels(compose(trace.timeline)) == ["kernel", *drawn]


def test_a_gap_is_drawn_as_a_gap():
    trace = Trace().source("kernel", "main", rss=[1, 2, 3])
    trace.timeline.add_sample(5, "kernel", {"rss": MiB})
    chart = compose(trace.event(5, "gap", since=4.8).timeline)
    assert [len(piece) for piece in chart.curves[0].pieces] == [3, 1]


def test_users_text_stays_text_and_nothing_is_fetched():
    trace = (
        Trace(HOSTILE).source("kernel", "main", rss=[1, 90, 3]).event(0, "statement", line=1, text=HOSTILE)
    )
    output = trace.event(0, "mark", label=HOSTILE, id=0).recording()._repr_mimebundle_()
    picture = base64.b64decode(re.search(r'base64,([^"]+)', output["text/html"])[1])
    assert (
        sum("<script>alert(1)</script> &" in (node.text or "") for node in ElementTree.fromstring(picture))
        == 3
    )
    assert "<script" not in output["text/html"]
    assert "http" not in re.sub(r'base64,[^"]+', "", output["text/html"])
    assert base64.b64decode(output["image/png"]).startswith(b"\x89PNG")


def test_the_figure_has_real_axes():
    axes = Trace().source("kernel", "main", rss=[1, 90, 3]).recording().plot().axes[0]
    assert list(axes.lines[0].get_ydata()) == [1, 90, 3]
