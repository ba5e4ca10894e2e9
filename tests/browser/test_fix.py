"""One story and one fix, which reaches the user's hands in two ways."""

import pytest
from support.lab import Notebook

pytestmark = pytest.mark.browser

SETUP = """%load_ext nbmemkit
%memcluster local --workers 1 --threads 1 --memory 500MiB
import dask.array as da, xarray as xr
sst = xr.DataArray(da.arange(1200.0, chunks=20)[:, None, None] + da.zeros((1, 256, 256)), dims=["time", "y", "x"])"""
CELL = """normal = sst.mean("time"){}  # <b>all</b> years
answer = abs(sst - normal).max("time").compute()"""


def test_the_fix_is_copied_and_put_in_a_new_cell(page, server, tmp_path):
    page.context.grant_permissions(["clipboard-read"])
    notebook = Notebook(page, server, [SETUP, "%%memwatch\n" + CELL.format(""), "%memfix"])
    notebook.run(0, 1)
    output, fix = notebook.output(1), CELL.format(".compute()")
    assert ("inputs-held" in output.inner_text(), "to disk, which is slow" in output.inner_text()) == (
        True,
        False,
    )
    assert "What happened (spilling" in output.inner_text()
    notebook.cell(1).screenshot(path=tmp_path / "story.png")
    assert '+ normal = sst.mean("time").compute()  # <b>all</b> years' in output.inner_text()
    assert "answer = " not in output.inner_text()  # only the changed lines are shown
    output.get_by_role("button", name="Copy the whole cell").click()
    assert page.evaluate("navigator.clipboard.readText()").strip() == fix
    notebook.run(2)
    notebook.cell(3).get_by_text("normal").first.wait_for()
    assert page.evaluate("jupyterapp.shell.currentWidget.content.widgets[3].model.sharedModel.source") == fix
    assert notebook.cell(3).locator(".jp-InputPrompt").inner_text() == "[ ]:"
    notebook.close()
