"""Which part of a pasted line `%memcheck` evaluates."""

import ast

import pytest

from nbmemkit.jupyter.lazy_expression import lazy_part


def checked(line):
    return ast.unparse(lazy_part(ast.parse(line, mode="eval").body))


@pytest.mark.parametrize(
    "line",
    [
        "{}.compute().mean()",
        "{}.load().sel(time='2020').plot()",
        "{}.values[0].max()",
        "{}.persist().compute().to_numpy().T",
        "{}.compute().to_csv('means.csv')",
        "np.asarray({})",
        "np.asarray({}).mean()",
        "{}.plot()[0]",
        "{}.plot.line().axes",
        "float(numpy.array({}.values, dtype='f4'))",
    ],
)
def test_a_chain_is_cut_at_the_first_call_that_runs_the_work(line):
    assert checked(line.format("ds.t2m.max()")) == "ds.t2m.max()"


@pytest.mark.parametrize(
    "line",
    [
        "parts.values().mapping['a'].sum()",
        "np.load('grid.npz')['mask'] * x",
        "joblib.load('model.pkl').predict(x)",
        "x.persist().mean()",
        "ds.sel(time=ds.time.values[0]).mean()",
        "(x - x.mean().compute()).std()",
    ],
)
def test_a_line_that_needs_all_its_parts_stays_whole(line):
    assert checked(line) == line
