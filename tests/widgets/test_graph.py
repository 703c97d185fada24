import io
import re
import sys
from xml.etree import ElementTree

from notebook_agent import Usage
from notebook_agent.plugins.fanout import Progress
from notebook_agent.plugins.workflow.board import Board, Node
from notebook_agent.widgets.graph import graph_html
from notebook_agent.widgets.progress import ProgressBar


def drawn(after, **nodes):
    board = Board()
    board.after, board.nodes = after, nodes
    return graph_html(board)


def test_a_state_is_given_in_words_and_a_failure_with_its_cause():
    markup = drawn({"a": (), "b": ("a",)}, a=Node(name="a", state="failed", detail="no disk"))
    assert 'aria-label="2 tasks: 1 pending, 1 failed"' in markup
    assert "<li>b: ○ pending · after a</li>" in markup and ">a: no disk</div>" in markup


def test_names_and_causes_from_a_log_are_only_text():
    name = '<img src="x">$a$'
    markup = drawn({name: ("missing",)}, **{name: Node(name=name, state="failed", detail="</title><script>")})
    assert "<img" not in markup and "<script" not in markup and "$a$" not in markup


def test_an_edge_that_spans_columns_goes_around_the_tasks_between():
    markup = drawn({"a": (), "b": ("a",), "c": ("a", "b")})
    picture = ElementTree.fromstring(re.search("<svg.*</svg>", markup)[0])
    assert [box.get("transform") for box in picture.iter("g")] == [f"translate({x} 0)" for x in (0, 176, 352)]
    assert sum(" 82" in edge.get("d") for edge in picture.iter("path")) == 1


def test_a_terminal_gets_a_bar_and_a_pipe_only_the_last_line(monkeypatch):
    def written(is_terminal):
        monkeypatch.setattr(sys, "stderr", out := io.StringIO())
        out.isatty = lambda: is_terminal
        bar = ProgressBar()
        bar(Progress(4, 2, 1, 0, Usage()))
        bar(Progress(4, 3, 1, 0, Usage(), final=True))
        return out.getvalue()

    assert written(False) == "3 of 4 · 1 failed · stopped\n"
    assert written(True).startswith(f"\r{'█' * 12}{'░' * 12} 2 of 4 · 1 failed")
