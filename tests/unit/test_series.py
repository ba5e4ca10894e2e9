from hypothesis import given
from hypothesis import strategies as st

from nbmemkit.model.series import Series, thin
from nbmemkit.model.timeline import Header, Source, Timeline

points = st.lists(st.tuples(st.floats(0, 1e5), st.integers(0, 2**40)), min_size=1, max_size=700)


@given(points, st.integers(1, 50))
def test_thinning_keeps_the_extremes(found, stretches):
    kept = thin(found, stretches, 1e5)
    assert len(kept) <= 2 * stretches
    assert set(kept) <= set(found)
    assert [f(value for _, value in kept) for f in (min, max)] == [
        f(value for _, value in found) for f in (min, max)
    ]


@given(points)
def test_a_series_is_in_order_and_outlined_whatever_order_it_came_in(found):
    series = Series()
    for index, point in enumerate(found):
        series.add(*point)
        if index % 7 == 0:
            series.outline()
    assert list(series.times) == sorted(time for time, _ in found)
    assert max(value for _, value in series.outline()) == series.peak == max(value for _, value in found)


def test_a_long_timeline_is_shortened_and_keeps_each_peak():
    timeline = Timeline(Header(), most_points=1000)
    for name in "ab":
        timeline.add_source(Source(name, "worker", name))
    for tick in range(20_000):
        timeline.add_sample(tick / 10, "a", {"rss": 999 if tick == 123 else tick % 7})
        timeline.add_sample(tick / 10, "b", {"rss": 777 if tick == 15_000 else 5})
    assert sum(len(series) for _, series in timeline.sizes("worker")) <= 1500
    assert [max(series, key=lambda p: p[1]) for _, series in timeline.sizes("worker")] == [
        (12.3, 999),
        (1500, 777),
    ]
