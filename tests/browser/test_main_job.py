import nbformat
import pytest
from nbconvert import HTMLExporter
from playwright.sync_api import expect
from support import wait_until
from support.datasets import climate, write_months
from support.lab import Notebook, drag, point_at

pytestmark = pytest.mark.browser

WATCHED = """%%memwatch
import os
while not os.path.exists("{}"):
    mean = ds.t2m.mean("time").compute()
mean.shape"""


def shows_a_picture(notebook, index):
    image = notebook.output(index).locator("img")
    image.wait_for()
    return image.evaluate("async image => { await image.decode(); return image.naturalWidth }") > 500


def after_two_frames(live):
    for _ in range(2):
        live.evaluate("frame => new Promise(done => setInterval(() => frame.isConnected || done(), 50))")


def test_the_chart_answers_while_it_moves_and_outlives_the_kernel(page, server):
    write_months(climate(), server.folder / "era5")
    stop = server.folder / "stop"
    setup = '%load_ext nbmemkit\n%memcluster local --workers 2 --memory 1GiB\n%memopen "era5/*.nc" --as ds'
    notebook = Notebook(page, server, [setup, WATCHED.format(stop.name)])
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    notebook.run(0)
    assert "Read back from 2 workers" in notebook.output(0).inner_text()

    notebook.start(1)
    frames = set()
    live = notebook.output(1).locator(".nbmemkit-live")
    wait_until(lambda: frames.add(live.inner_html()) or len(frames) >= 4)
    wait_until(lambda: "worker 1" in live.inner_text())
    assert "[*]" in notebook.cell(1).locator(".jp-InputPrompt").inner_text()
    plot, readout = live.locator(".plot"), notebook.output(1).get_by_role("status")
    wait_until(lambda: point_at(page, plot, 0.5) or "tasks: " in readout.inner_text())
    assert "line 3: while not os.path.exists" in readout.inner_text()
    drag(page, plot, 0.1, 0.5)
    live.get_by_label("Parts of worker 1").press("Enter")
    after_two_frames(live)
    expect(page.locator(":focus")).to_have_text("Back to all curves")
    stop.touch()
    notebook.finish(1)
    assert "(60, 80)" in notebook.output(1).inner_text()
    expect(notebook.output(1)).to_contain_text("Show the whole time")  # what was chosen stays
    notebook.save()
    notebook.close()
    assert all(url.startswith((server.url, "data:")) for url in requests)

    saved = nbformat.read(notebook.path, as_version=4)
    saved.cells[0].source += "  # edited elsewhere, and so no longer trusted"
    nbformat.write(saved, server.folder / f"untrusted-{notebook.name}")
    untrusted = Notebook(page, server, f"untrusted-{notebook.name}")
    assert shows_a_picture(untrusted, 1)
    assert (
        "kernel peak" in untrusted.output(1).inner_text(),
        "customElements" in untrusted.output(1).inner_text(),
    ) == (True, False)
    untrusted.close()
    trusted = Notebook(page, server, notebook.name)
    trusted.close()
    trusted.output(1).locator(".plot").press("End")
    expect(trusted.output(1).get_by_role("status")).to_contain_text("worker 1")
    assert "data:image/svg+xml" in HTMLExporter().from_notebook_node(saved)[0]
