import json
import os
import urllib.error

import pytest
from playwright.sync_api import expect
from support import wait_until
from support.lab import Notebook, serve

import nbmemkit as mk
from nbmemkit.journal import home, memrec
from nbmemkit.jupyter import server as extension

pytestmark = [pytest.mark.live, pytest.mark.browser]

LOAD = "%load_ext nbmemkit\nimport ctypes, os, time\nos.getpid()"
HOLD_THE_GIL = "%%memwatch\nheld = b'1' * 2**28\nctypes.PyDLL(None).sleep(600)"
REFUSE_OURS = """
from jupyter_server.auth import Authorizer
class Picky(Authorizer):
    def is_authorized(self, handler, user, action, resource):
        return resource != "nbmemkit" or not handler.get_argument("as-a-guest", None)
c.ServerApp.authorizer_class = Picky
"""


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    (folder / "config.py").write_text(REFUSE_OURS)
    with serve(folder, "--config=config.py", base_url="/user/someone/") as running:
        yield running


def moves(notebook, frames=5):
    seen, live = set(), notebook.output(1).locator(".nbmemkit-live")
    wait_until(lambda: seen.add(live.inner_html()) or len(seen) >= frames)
    return live.locator("svg[role=img]").count() == 1


@pytest.mark.parametrize("interface", ["lab", "notebook"])
def test_under_a_held_gil_after_a_reload_and_at_a_kill(page, server, interface):
    notebook = Notebook(page, server, [LOAD, HOLD_THE_GIL], interface)
    notebook.run(0)
    pid = int(notebook.output(0).inner_text().split()[-1])
    notebook.start(1)
    assert moves(notebook)
    notebook.save()
    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    assert moves(notebook)
    os.kill(pid, 9)
    expect(notebook.output(1)).to_contain_text("kernel-killed")
    expect(notebook.output(1)).to_contain_text("ctypes.PyDLL(None).sleep(600)")
    assert notebook.output(1).locator("img, svg[role=img]").count() == 1


@pytest.mark.parametrize("interface", ["lab", "notebook"])
def test_without_it_all_works_as_before(page, tmp_path, interface):
    cell = "%%memwatch\nctypes.PyDLL(None).sleep(2)\nwhile not os.path.exists('stop'): time.sleep(0.01)"
    with serve(tmp_path, "--ServerApp.jpserver_extensions=nbmemkit.jupyter.server=False") as server:
        notebook, trouble = Notebook(page, server, [LOAD, cell], interface), []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda request: "/nbmemkit/" in request.url and trouble.append(request.url))
        notebook.run(0)
        notebook.start(1)
        assert moves(notebook)
        (tmp_path / "stop").touch()
        expect(notebook.output(1)).to_contain_text("kernel peak")
    assert trouble == []


def test_only_this_users_recordings_by_id_to_those_who_may(server, tmp_path):
    def status(name, **token):
        try:
            return server.get(f"nbmemkit/recordings/{name}", **token).status
        except urllib.error.HTTPError as error:
            return error.code

    with mk.watch("<b>mine</b>") as recording:
        pass
    name, linked = recording._header.id, home.new_id("", "")
    home.path_of(linked).symlink_to(home.path_of(name))
    assert json.load(server.get(f"nbmemkit/recordings/{name}"))["finished"]
    assert [status(name, token=None), status(name, token="wrong"), status(f"{name}?as-a-guest=1")] == [
        403
    ] * 3
    others = [linked, home.new_id("", ""), f"{name}.memrec", f"..%2F{home.folder().name}%2F{name}"]
    assert list(map(status, others)) == [404] * 4
    if os.geteuid() == 0:
        os.chown(home.path_of(name), 1, 1)
        assert status(name) == 404


def test_a_finished_journal_is_read_once(monkeypatch):
    with mk.watch() as recording:
        pass
    readings, refresh = [], memrec.Reader.refresh
    monkeypatch.setattr(memrec.Reader, "refresh", lambda reader: readings.append(1) or refresh(reader))
    first, second = (extension._frame(recording._header.id) for _ in range(2))
    assert (first, "peak" in first["html"], readings) == (second, True, [1])
