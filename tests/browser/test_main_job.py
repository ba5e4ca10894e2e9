import nbformat
import pytest
from nbconvert import HTMLExporter
from support import wait_until
from support.datasets import climate, write_months
from support.lab import Notebook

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


@pytest.mark.parametrize("paths", ["era5/*.nc", "era5.zarr"])
def test_the_curve_moves_and_the_picture_outlives_the_kernel(page, server, paths):
    if paths.endswith(".nc"):
        write_months(climate(), server.folder / "era5")
    else:
        climate().to_zarr(server.folder / paths, consolidated=False)
    stop = server.folder / f"stop-{paths[-2:]}"
    setup = f'%load_ext nbmemkit\n%memcluster local --workers 2 --memory 1GiB\n%memopen "{paths}" --as ds'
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
    stop.touch()
    notebook.finish(1)
    assert "(60, 80)" in notebook.output(1).inner_text()
    notebook.save()
    notebook.close()
    assert all(url.startswith((server.url, "data:")) for url in requests)

    saved = nbformat.read(notebook.path, as_version=4)
    saved.cells[0].source += "  # edited elsewhere, and so no longer trusted"
    nbformat.write(saved, server.folder / f"untrusted-{notebook.name}")
    for name in (notebook.name, f"untrusted-{notebook.name}"):
        reopened = Notebook(page, server, name)
        assert shows_a_picture(reopened, 1)
        assert "kernel peak" in reopened.output(1).inner_text()
        reopened.close()
    assert "data:image/svg+xml" in HTMLExporter().from_notebook_node(saved)[0]
