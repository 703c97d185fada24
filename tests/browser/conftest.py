import itertools

import pytest

from tests.support.lab import Notebook, chromium, jupyter_lab

numbers = itertools.count()


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with chromium() as browser, jupyter_lab(folder) as address:
        yield browser.new_context(viewport={"width": 1200, "height": 2400}), address, folder


@pytest.fixture
def open_notebook(lab, server):
    """Opens a notebook whose cell 0 loads the extension and points it at the scripted server."""
    context, address, folder = lab
    page = context.new_page()
    opened = []

    def start(*sources, approval="ask"):
        settings = (
            f'%config AgentMagics.model = "{server.model}"\n%config AgentMagics.approval = "{approval}"'
        )
        path = folder / f"n{next(numbers)}.ipynb"
        opened.append(Notebook(page, address, path, [f"%load_ext notebook_agent\n{settings}", *sources]))
        return opened[0]

    yield start
    for notebook in opened:
        notebook.shut_down()
    page.close()
