"""A lesson in real JupyterLab."""

import shutil
from pathlib import Path

import nbformat
from playwright.sync_api import expect

from tests.support.lab import Notebook

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


def test_run_all_waits_at_the_approval_and_follows_the_click(lab):
    context, address, folder = lab
    shutil.copy(NOTEBOOKS / "course.py", folder)
    path = Path(shutil.copy(NOTEBOOKS / "05-approvals.ipynb", folder))
    cells = nbformat.read(path, 4).cells
    places = {tag: index for index, cell in enumerate(cells) for tag in cell.metadata.get("tags", ())}
    asks, check = places["approval"], places["check"]
    page = context.new_page()
    # JupyterLab draws only the cells that are in view.
    page.set_viewport_size({"width": 1200, "height": 9000})
    book = Notebook(page, address, path)

    for button, told, files in (
        ("Deny", "The user declined this call", "['note', 'thesis', 'draft']"),
        ("Approve", "draft is deleted", "['note', 'thesis']"),
    ):
        book.run_all()
        expect(book.output(asks).locator(".na-card")).to_contain_text('"draft"')
        expect(book.output(check)).not_to_contain_text("Not yet")
        book.click(button)
        expect(book.output(asks)).to_contain_text(f"I was told: {told}")
        expect(book.output(asks + 1)).to_contain_text(files)
        expect(book.output(check)).to_contain_text("Not yet")

    assert not list(folder.glob("*.agent.*"))
    book.shut_down()
    page.close()
