"""`agent.map`, which has no magic and no command."""

from notebook_agent import Agent, ScriptedModel

from .contenders.task import ANSWER
from .measure import check, timed
from .programs import Bench
from .sizes import Times, compare

PROMPTS = 100


def fan_out(bench: Bench) -> None:
    def measure(count: int) -> Times:
        log = bench.folder() / "work.agent.jsonl"
        prompts = [f"Classify review {number}." for number in range(count)]

        def run(reused: bool) -> None:
            with Agent(ScriptedModel(lambda request: ANSWER), session=log) as agent:
                batch = agent.map(prompts, watch=lambda progress: None)
            check([(one.ok, one.reused) for one in batch] == [(True, reused)] * count, "each has its answer")

        return {
            ("Map", "Python"): timed(lambda: run(reused=False)),
            ("Map again, skipping all", "Python"): timed(lambda: run(reused=True)),
        }

    compare(bench, "Map", PROMPTS, "prompts", measure)
