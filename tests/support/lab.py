"""A real JupyterLab in a real Chromium."""

import contextlib
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from urllib.parse import quote

from playwright.sync_api import expect, sync_playwright

from .kernel import write_notebook
from .needs import lacking

expect.set_options(timeout=40_000)

LAB_OPTIONS = [
    "--no-browser",
    "--ip=127.0.0.1",
    "--port=0",
    "--expose-app-in-browser",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextlib.contextmanager
def chromium():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not path:
        lacking("Chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield browser
        browser.close()


@contextlib.contextmanager
def jupyter_lab(
    folder, command=(sys.executable, "-m", "notebook_agent", "lab", "-m", "demo", "--notebook", "."), wait=90
):
    """Yields the server's address and token."""
    runtime, token = folder / ".runtime", secrets.token_hex(8)
    environment = {**os.environ, "JUPYTER_RUNTIME_DIR": str(runtime), "JUPYTER_TOKEN": token}
    with (folder / ".lab.log").open("w") as log:
        process = subprocess.Popen(
            [*command, *LAB_OPTIONS], cwd=folder, env=environment, stdout=log, stderr=log
        )
    try:
        deadline = time.time() + wait
        while not (found := [file for file in runtime.glob("jpserver-*.json") if file.stat().st_size]):
            assert process.poll() is None and time.time() < deadline, (folder / ".lab.log").read_text()
            time.sleep(0.1)
        yield json.loads(found[0].read_text())["url"], token
    finally:
        process.terminate()
        process.wait(30)


class Notebook:
    """One notebook, open in a page."""

    def __init__(self, page, address, path, sources=None):
        self.page, self.path = page, path
        if sources is not None:
            write_notebook(path, sources)
        url, token = address
        page.goto(f"{url}lab/workspaces/{secrets.token_hex(4)}/tree/{quote(path.name)}?token={token}")
        self.ready()

    def ready(self):
        self.page.wait_for_function(
            """() => { const kernel = window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel;
                       return kernel?.status === 'idle' && kernel.connectionStatus === 'connected' }""",
            timeout=90_000,
        )

    def script(self, body):
        return self.page.evaluate(f"async () => {{ const panel = jupyterapp.shell.currentWidget; {body} }}")

    def command(self, name, **arguments):
        self.script(f"jupyterapp.commands.execute({name!r}, {json.dumps(arguments)})")

    def cell(self, index):
        return self.page.locator(f'.jp-Notebook .jp-Cell[data-windowed-list-index="{index}"]')

    def output(self, index):
        return self.cell(index).locator(".jp-OutputArea")

    def prompt(self, index):
        return self.cell(index).locator(".jp-InputPrompt")

    def select(self, index):
        self.script(f"panel.content.deselectAll(); panel.content.activeCellIndex = {index}")

    def run(self, index):
        """By hand, so clear of the half second in which requests count as one burst."""
        self.page.wait_for_timeout(600)
        self.select(index)
        self.command("notebook:run-cell")

    def finish(self, index):
        expect(self.prompt(index)).to_have_text(re.compile(r"\[\d+\]"))

    def run_all(self):
        self.page.wait_for_timeout(600)
        self.command("notebook:clear-all-cell-outputs")
        self.command("notebook:run-all-cells")

    def edit(self, index, source):
        self.script(f"panel.content.model.cells.get({index}).sharedModel.setSource({json.dumps(source)})")

    def insert(self, index, source):
        cell = json.dumps({"cell_type": "code", "source": source, "metadata": {"trusted": True}})
        self.script(f"panel.content.model.sharedModel.insertCell({index}, {cell})")

    def delete(self, index):
        self.script(f"panel.content.model.sharedModel.deleteCell({index})")

    def move(self, index, to):
        self.script(f"panel.content.moveCell({index}, {to})")

    def click(self, label):
        self.page.locator(".jp-Notebook").get_by_role("button", name=label, exact=True).click()

    def restart(self):
        self.script("await panel.sessionContext.restartKernel()")
        self.ready()

    def save(self):
        self.script("await panel.context.save()")

    def shut_down(self):
        self.script("await jupyterapp.serviceManager.sessions.shutdownAll()")
