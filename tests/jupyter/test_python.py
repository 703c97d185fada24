"""The agent's Python, and what the model is told about the notebook."""

import os
import time

import pytest

from tests.support.server import python, tool


@pytest.fixture
def result(allowed, server):
    def run(code):
        server.say(python(code), "Done.")
        run.cell = allowed.run(f"%agent run {len(server.requests)}")
        return server.requests[-1]["messages"][-1]["content"]

    return run


@pytest.mark.parametrize(
    ("code", "output"),
    [
        ("print('a'); 1 + 1", "a\n2"),
        ("import asyncio\nawait asyncio.sleep(0, 'slept')", "'slept'"),
        ("%env GREETING=hi", "env: GREETING=hi"),
        ("!echo shell", "shell"),
        ("import os; print('a'); os.system('echo b'); print('c')", "a\nb\nc"),
        ("x = 1\n1 / 0", "line 2: 1 / 0\nZeroDivisionError: division by zero"),
        ("raise SystemExit(3)", "line 1: raise SystemExit(3)\nSystemExit: 3"),
        ("exit()", "line 1: exit()\nSystemExit"),
        ("input()", "line 1: input()\nEOFError: Agent code cannot read input. Ask the user in your reply."),
        ("import threading; threading.current_thread().name", "'MainThread'"),
    ],
)
def test_code_runs_as_in_a_cell(result, code, output):
    assert result(code) == output
    assert not [o for o in result.cell.outputs if "text" in o]


def test_code_sees_the_cells_context_and_keeps_its_numbering(allowed, result):
    count = allowed.run("import decimal; decimal.getcontext().prec = 3").reply["execution_count"]
    assert result("print(decimal.Decimal(1) / 3)") == "0.333"
    assert allowed.run("1").reply["execution_count"] == count + 2


def test_a_plot_is_an_image_and_a_flood_of_text_is_capped(result, server):
    result("import matplotlib.pyplot as plt\nplt.plot([1, 2]); plt.show()\nprint('row\\n' * 10**6)")
    assert "characters cut" in server.sent(role="tool")
    assert result.cell.html.count("data:image/png") == 1
    assert len(str(result.cell.outputs)) < 100_000


def test_the_person_sees_what_changed_and_the_model_the_nearest_column(allowed, result):
    allowed.run("import pandas as pd; clean = pd.DataFrame({'body_mass': range(1204)})")
    result("clean = clean[17:]")
    assert "clean: 1,204 → 1,187 rows" in result.cell.html
    assert "nearest columns are 'body_mass'" in result("clean['mass']")


def test_a_guessed_value_is_pointed_out_unless_the_code_changed_the_table(allowed, result):
    allowed.run("import pandas as pd; df = pd.DataFrame({'sky': ['fog', 'sun']})")
    assert result("len(df[df.sky == 'Fog'])").startswith("0\nWarning: df['sky'] never equals 'Fog'.")
    assert result("df.loc[df.sky == 'fog', 'sky'] = 'mist'; 1") == "1"


def test_the_model_is_told_shapes_and_differences_but_no_values(kernel, server):
    server.say("One.", "Two.")
    kernel.run("import pandas as pd, polars as pl, numpy as np")
    kernel.run(
        "df = pd.DataFrame({'a': [7 * 1111]}); pf = pl.from_dict({'b': [1.5]}); array = np.ones((2, 3))"
    )
    kernel.run("%agent one")
    for fact in ("1 rows; columns: 'a' int64", "'b' Float64", "float64, shape (2, 3)"):
        assert fact in server.sent()
    assert "7777" not in server.sent()
    kernel.run("del pf; xs = [1]")
    kernel.run("%agent two")
    first, second = (request["messages"] for request in server.requests)
    assert second[: len(first)] == first
    added = str(second[len(first) :])
    assert "xs: list of length 1" in added and "No longer defined: pf" in added and "int64" not in added


def test_the_last_error_is_attached_with_its_source(kernel, server):
    server.say("Because.")
    kernel.send("def ratio(n):\n    return 1 / n\nratio(0)").wait()
    kernel.run("%agent why did that fail?")
    assert "ratio(0)" in server.sent() and "in ratio: return 1 / n\nZeroDivisionError" in server.sent()


def test_many_and_hostile_variables_cost_little(kernel, server):
    server.say([tool("inspect", name="slow"), tool("inspect", name="broken")], "Ok.")
    kernel.run(
        "class Slow:\n    def __repr__(self):\n        while True: pass\n"
        "class Broken:\n    def __getattribute__(self, name): raise RuntimeError\n"
        "wanted, slow, broken = [1], Slow(), Broken()\n"
        "globals().update({f'v{n}': n for n in range(10_000)})\n"
        "import numpy as np; huge = np.broadcast_to(0.0, (10**9, 10))"
    )
    kernel.run("%agent look at wanted and huge")
    assert len(server.sent(0)) < 3000
    assert "wanted: list" in server.sent(0) and "(1000000000, 10)" in server.sent(0)
    assert "took over" in server.sent(role="tool")
    kernel.run("import sys")
    spinning = "[f for f in sys._current_frames().values() if f.f_code.co_name == '__repr__']"
    kernel.until(lambda: kernel.value(spinning) == "[]")


def test_summaries_are_extensible_and_credentials_are_withheld(kernel, server):
    server.say("Ok.")
    kernel.run(
        "from notebook_agent import summary\nclass Grid: pass\n"
        "summary.register(Grid, lambda g: 'a ' + 'mesh')"
    )
    kernel.run("grid = Grid(); password = 'hunter2-hunter2'; url = 'postgresql://me:opensesame@db/x'")
    kernel.run("%agent see $`password` and $`url`")
    assert "grid: a mesh" in server.sent()
    assert "hunter2" not in server.sent() + kernel.log.read_text()
    assert "opensesame" not in server.sent() + kernel.log.read_text()


def test_a_long_turn_sends_a_bounded_amount_and_closes_its_widgets(allowed, server):
    server.say(*[python(f"print({n}, 'x' * 200)") for n in range(500)], "Done.")
    allowed.run("%config AgentMagics.max_steps = 600\n%config AgentMagics.max_total_tokens = 10**8")
    cell = allowed.send("%agent go")
    allowed.until(lambda: cell.reply and cell.idle, seconds=120)
    assert "501 Steps" in cell.text
    assert sum(len(str(message["content"])) + 500 for message in allowed.received) < 2_500_000
    assert not allowed.widgets
    assert "widget-view" not in str(cell.outputs)


def test_a_key_that_a_table_cuts_short_is_still_redacted(allowed, result):
    allowed.run("import os, pandas as pd; os.environ['MY_API_KEY'] = 'q7' * 40")
    assert "q7q7" not in result("pd.DataFrame({'k': [os.environ['MY_API_KEY']]})") + result.cell.html


def test_autoreload_applies_to_agent_code(allowed, result):
    (allowed.folder / "mine.py").write_text("def f(): return 1")
    allowed.run(
        "%load_ext autoreload\n%autoreload 2\nimport sys; sys.path_importer_cache.clear()\nimport mine"
    )
    (allowed.folder / "mine.py").write_text("def f(): return 22")
    os.utime(allowed.folder / "mine.py", (time.time() + 5,) * 2)
    try:
        assert result("mine.f()") == "22"
    finally:
        allowed.run("%autoreload 0")


def test_a_figure_shows_whatever_the_format_and_the_model_hears_of_cd(allowed, result, server):
    allowed.run("%matplotlib inline\n%config InlineBackend.figure_formats = ['svg']\n%mkdir sub\n%cd sub")
    try:
        result("import matplotlib.pyplot as plt; plt.plot([1]);")
    finally:
        allowed.run("%config InlineBackend.figure_formats = ['png']")
    assert "data:image/png" in result.cell.html
    assert "Python now runs in sub." in server.sent()
