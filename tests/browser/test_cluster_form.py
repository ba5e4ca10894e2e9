import pytest
from playwright.sync_api import expect
from support.lab import Notebook

pytestmark = pytest.mark.browser


def test_planning_starting_scaling_and_closing(page, server):
    notebook = Notebook(page, server, ["%load_ext nbmemkit\n%memcluster", "len(client.nthreads())"])
    notebook.run(0)
    form = notebook.output(0)
    form.get_by_label("Back end").select_option("local")
    form.get_by_label("Memory").fill("4")
    expect(form).to_contain_text('did you mean "4GiB"')
    expect(form.get_by_role("button", name="Start")).to_be_disabled()
    form.get_by_label("Memory").fill("500MiB")
    form.get_by_label("Workers").fill("1")
    form.get_by_label("Environment").fill("GREETING=<b>hi</b>")
    expect(form).to_contain_text("%memcluster local --workers 1 --memory 500MiB --env 'GREETING=<b>hi</b>'")
    expect(form).to_contain_text("The limits here are")

    form.get_by_role("button", name="Start").click()
    expect(form).to_contain_text("Read back from 1 worker")
    form.get_by_label("Workers").fill("2")
    expect(form).to_contain_text("--workers 2")
    form.get_by_role("button", name="Scale").click()
    expect(form).to_contain_text("Read back from 2 workers")
    notebook.run(1)
    expect(notebook.output(1)).to_contain_text("2")
    form.get_by_role("button", name="Close").click()
    expect(form).to_contain_text("The cluster is closed")
    notebook.close()
