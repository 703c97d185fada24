"""Compares task success on the local model, and prints the result as Markdown."""

import argparse
import dataclasses
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from notebook_agent.models import local
from notebook_agent.models.local.source import locate

from ..measure import table
from ..programs import OURS, ROOT, VENV, Bench, isolate
from . import tables
from .attempts import PEERS, Attempt, attempt
from .tasks import REPORT, TUNE

HALVES = {"report": REPORT, "tune": TUNE}


def confined(scratch: Path, *readable: Path) -> list[str | Path]:
    """The model's code runs unasked: it may write in the scratch folder, and reach its own loopback."""
    home = [*("--tmpfs", Path.home()), *(part for path in readable for part in ("--ro-bind", path, path))]
    return [
        *("bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--ro-bind", "/", "/"),
        *("--dev", "/dev", "--proc", "/proc", "--tmpfs", "/run", "--tmpfs", "/tmp", *home),
        *("--bind", scratch, scratch, "--chdir", scratch, "--setenv", "TMPDIR", scratch),
    ]


def compare(options: argparse.Namespace) -> None:
    bench, model = Bench(1, options.peers, Path.cwd()), local.serve()
    done = json.load(sys.stdin)
    for contender in options.only:
        for task in HALVES[options.half]:
            if [contender, task.prompt] in done:
                continue
            print(
                json.dumps(dataclasses.asdict(attempt(contender, task, bench, model, options.seed))),
                flush=True,
            )


def summary(contender: str, attempts: list[Attempt]) -> list[object]:
    own = [one for one in attempts if one.contender == contender]
    means = [
        statistics.mean(getattr(one, name) for one in own)
        for name in ("requests", "prompt_tokens", "reply_tokens", "seconds")
    ]
    return [
        contender,
        f"{sum(one.right for one in own)} of {len(own)}",
        sum(bool(one.answer) and not one.right for one in own),
        sum(not one.answer for one in own),
        f"{means[0]:.1f}",
        *(f"{mean:,.0f}" for mean in means[1:]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.success", description=__doc__)
    parser.add_argument("--half", choices=HALVES, default="report", help="which 20 tasks")
    parser.add_argument("--only", nargs="+", choices=[OURS, *PEERS], default=[OURS, *PEERS])
    parser.add_argument("--seed", type=int, default=1, help="for the model's sampling")
    parser.add_argument(
        "--peers",
        type=lambda path: Path(path).absolute(),
        default=VENV,
        help="the peers' virtual environment",
    )
    parser.add_argument(
        "--keep",
        type=Path,
        default=Path(os.devnull),
        help="a JSONL file of the attempts; those already in it are not made again",
    )
    parser.add_argument("--confined", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.confined:
        return compare(options)
    if not shutil.which("bwrap"):
        parser.error("the model's code runs unasked, so this needs bubblewrap.")
    if not (source := locate("")).path.is_file():
        parser.error(str(source.missing()))

    options.keep.touch()
    prompts = {task.prompt for task in HALVES[options.half]}
    earlier = (Attempt(**json.loads(line)) for line in options.keep.read_text().splitlines())
    attempts = [one for one in earlier if one.prompt in prompts]
    with tempfile.TemporaryDirectory() as folder, options.keep.open("a", buffering=1) as kept:
        bench = Bench(1, options.peers, Path(folder))
        needed = [bench.peer_python.parents[1], ROOT, source.path, Path(sys.prefix), Path(sys.base_prefix)]
        tables.install(options.peers / "tables")
        cache = {name: value for name, value in os.environ.items() if name == "NOTEBOOK_AGENT_CACHE"}
        isolate(bench.scratch)
        os.environ.update(cache)
        inner = [sys.executable, "-m", __package__, *sys.argv[1:], "--peers", options.peers, "--confined"]
        with subprocess.Popen(
            [*confined(bench.scratch, *needed), *inner],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as run:
            with run.stdin:
                json.dump([[one.contender, one.prompt] for one in attempts], run.stdin)
            for line in run.stdout:
                kept.write(line)
                attempts.append(one := Attempt(**json.loads(line)))
                print(f"{one.contender}: {'right' if one.right else 'failed'}. {one.prompt}", file=sys.stderr)
    if run.returncode:
        sys.exit(run.returncode)
    header = [
        "Harness",
        "Right",
        "Wrong answer",
        "No answer",
        "Requests",
        "Prompt tokens",
        "Reply tokens",
        "Seconds",
    ]
    table("Task success", header, [summary(contender, attempts) for contender in options.only])


if __name__ == "__main__":
    main()
