"""Reads the command line. Each command imports what it needs, so that all start fast."""

import argparse
import importlib
import io
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from ..errors import AgentError


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="notebook-agent", description="An agent that lives in a Jupyter kernel."
    )
    top.add_argument("--version", action="version", version=version("notebook-agent"))
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, module: str, text: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        sub.set_defaults(action=(module, name))
        if module == "logs":
            sub.add_argument("log", type=Path, help="a session log, or its notebook")
        elif name in ("lab", "run", "doctor"):
            sub.add_argument("-m", "--model", help="provider:name, local or demo")
        return sub

    lab = command("lab", "launch", "Prepare the model and open JupyterLab. Other options go to Jupyter.")
    lab.add_argument("--notebook", type=Path, help="open this in place of the quickstart")
    run = command(
        "run", "headless", "Run a notebook headless and save it. Exits with 1 if a cell or a Turn fails."
    )
    run.add_argument("notebook", type=Path)
    run.add_argument("-o", "--output", type=Path, help="save here, and leave the notebook as it is")
    run.add_argument("--approval", choices=["ask", "allow", "read-only"], help="allow runs calls unasked")
    fetch = command("fetch", "launch", "Download and convert a local model, once.")
    fetch.add_argument("model", nargs="?", default="local", help="local, or local:NAME")
    command("doctor", "doctor", "Check the Jupyter set-up, the sandbox and the model. Makes a few requests.")
    lessons = command("lessons", "notebooks", "Copy the course's notebooks into a folder.")
    lessons.add_argument("folder", nargs="?", type=Path, default=Path("notebooks"))
    show = command("show", "logs", "Print the conversation that leads to the head, or one Turn.")
    show.add_argument("label", nargs="?")
    command("tree", "logs", "Print the tree of Turns.")
    export = command("export", "logs", "Write the head's branch as .ipynb, .html, .json (a trace) or .jsonl.")
    export.add_argument("file", type=Path)
    export.add_argument("--force", action="store_true", help="overwrite the file")
    command("check", "logs", "Check a log, without changing it. Exits with 1 if anything is wrong.")
    return top


def main(arguments: Sequence[str] | None = None) -> int:
    top = parser()
    known, extra = top.parse_known_args(arguments)
    options = vars(known)
    module, name = options.pop("action")
    if name == "lab":
        options["jupyter"] = extra
    elif extra:
        top.error(f"unrecognized arguments: {' '.join(extra)}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return int(getattr(importlib.import_module(f".{module}", __package__), name)(**options) or 0)
    except AgentError as error:
        print(f"notebook-agent: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("notebook-agent: interrupted.", file=sys.stderr)
        return 130
