"""The features that work on a notebook's variables: summaries, checkpoints and undo."""

from .contenders.task import ANSWER
from .notebook import LOAD, opened
from .programs import Bench
from .server import Reply, Server, call, say
from .sizes import Times, compare

ROWS = 100_000
DATA = """
import numpy as np, pandas as pd
from notebook_agent import summary
chance = np.random.default_rng(0)
frame = pd.DataFrame(chance.random(({rows}, 8)), columns=list("abcdefgh"))
frame["city"] = chance.choice(["Oslo", "Lima", "Pune"], {rows})
frame["day"] = pd.date_range("2020", periods={rows}, freq="min")
array = chance.random(({rows}, 8))
records = frame[["a", "city"]].head({rows} // 10).to_dict("records")
parts = {{f"part_{{i}}": frame.head(i) for i in range({rows} // 2000)}}
globals().update(parts)
"""
# What is changed, the code that changes it, and an expression that is true once it has.
EDITS = {
    "a DataFrame": ("frame['a'] = -1.0", "frame['a'].max() < 0"),
    "an array": ("array[0] = -1", "array[0, 0] < 0"),
    "a list of dicts": ("records[0]['a'] = -1", "records[0]['a'] < 0"),
}


def variables(bench: Bench) -> None:
    codes = ["pass", *(code for code, _ in EDITS.values())]
    script: list[Reply] = [say(ANSWER)]
    script += [reply for i, code in enumerate(codes) for reply in (call("python", i, code=code), say(ANSWER))]

    def measure(rows: int) -> Times:
        times = {}
        with Server(script) as server, opened(bench.folder(), server) as notebook:
            clock = notebook.clock
            clock(LOAD, DATA.format(rows=rows), "%agent --status")
            times["Summarise the newest 60 variables", "magic"] = clock("%agent --context", shows="records")
            times["Summarise every variable", "Python"] = clock(
                "[summary(value) for value in (*parts.values(), records, array, frame)][-1]", shows="city"
            )
            times["Attach a DataFrame", "magic"] = clock("%agent --context See $`frame`.", shows="Lima")
            clock("%agent Hello.", shows=ANSWER)
            times["A Turn that names no variable", "magic"] = clock("%agent Do nothing.", shows=ANSWER)
            for what, (_, changed) in EDITS.items():
                times[f"A Turn that checkpoints {what}", "magic"] = clock(
                    f"%agent Edit {what}.", shows=ANSWER
                )
                clock(f"assert {changed}")
                times[f"Undo its change to {what}", "magic"] = clock("%agent --undo")
                clock(f"assert not {changed}")
        return times

    compare(bench, "Variables", ROWS, "rows", measure)
