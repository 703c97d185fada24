"""Runs lessons and saves their outputs: `python -m tests.lessons.refresh [NOTEBOOK ...]`."""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

LESSONS = sorted((Path(__file__).parents[2] / "notebooks").glob("[0-9][0-9]-*.ipynb"))


class Client(NotebookClient):
    """Keeps each output as it was when its cell ended, which is what nbval compares."""

    def process_message(self, msg, cell, cell_index):
        if msg["msg_type"] == "update_display_data":
            return None
        return super().process_message(msg, cell, cell_index)


def refresh(path):
    notebook = nbformat.read(path, 4)
    folder = {"metadata": {"path": path.parent}}
    Client(notebook, timeout=90, record_timing=False, coalesce_streams=True, resources=folder).execute()
    notebook.metadata.language_info = {"name": "python"}
    notebook.metadata.pop("widgets", None)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or LESSONS):
        refresh(path)
