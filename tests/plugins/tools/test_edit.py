import os
import stat

import nbformat
import pytest
from nbformat import v4

from notebook_agent import call

READ = call("read", path="a.py")


def edit(old, new, path="a.py"):
    return call("edit", path=path, old=old, new=new)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a\nb\nc\n", "a\nB\n+\nC\n"),
        ("\ufeffa\r\nb\r\nc", "\ufeffa\r\nB\r\n+\r\nC"),
        ("a\rb\rc\r", "a\rB\r+\rC\r"),
        ("a\nb\r\nc\r\nd\n", "a\nB\r\n+\r\nC\r\nd\n"),
    ],
)
def test_an_edit_keeps_line_ends_the_mark_and_the_mode(bench, folder, put, before, after):
    path = put("a.py", before)
    path.chmod(0o775)
    assert bench.edit("a.py", "b\nc", "B\n+\nC").changes == ("edited a.py (+3 -2)",)
    assert path.read_bytes() == after.encode()
    assert stat.S_IMODE(path.stat().st_mode) == 0o775
    assert list(folder.iterdir()) == [path]


def test_the_question_shows_a_diff_with_true_line_numbers(bench, put):
    path = put("a.py", before := "".join(f"n{number}\n" for number in range(1, 101)))
    bench.answer = False
    bench.edit("a.py", "n50\n", "half\n")
    assert bench.asked[0].preview.text == (
        "--- a.py\n+++ a.py\n@@ -47,7 +47,7 @@\n n47\n n48\n n49\n-n50\n+half\n n51\n n52\n n53"
    )
    assert path.read_text() == before


def test_two_edits_in_one_reply_both_survive(bench, put):
    path = put("a.py", "x = 1\ny = 2\n")
    bench.run(READ, [edit("x = 1", "x = 10"), edit("y = 2", "y = 20")])
    assert path.read_text() == "x = 10\ny = 20\n"


def test_a_read_counts_only_from_the_next_reply(bench, put):
    path = put("a.py", "x = 1\n")
    _, guessed, informed = bench.run([READ, edit("1", "2")], edit("1", "3"))
    assert "have not seen a.py" in guessed.text and informed.status == "ok"
    assert path.read_text() == "x = 3\n" and len(bench.asked) == 1


def test_reading_a_copy_does_not_count(bench, put):
    put("a.py", "x = 1\n"), put("b.py", "x = 1\n")
    assert "have not seen b.py" in bench.run(READ, edit("1", "2", "b.py"))[1].text


def test_a_change_while_the_question_is_open_is_not_overwritten(bench, put):
    path = put("a.py", "x = 1\n")
    bench.answer = lambda approval: bool(put("a.py", "x = 1  # mine\n"))
    assert "has changed since" in bench.edit("a.py", "1", "2").text
    assert path.read_text() == "x = 1  # mine\n"


def test_a_read_holds_after_a_restart_but_not_on_another_branch(make_bench, folder, put):
    path = put("a.py", "x = 1\n")
    first = make_bench(session=folder / "log.jsonl")
    first.run(READ)
    first.agent.close()
    second = make_bench(session=folder / "log.jsonl")
    second.run(edit("1", "2"))
    second.agent.branch(None)
    assert "have not seen" in second.run(edit("2", "3"))[0].text
    assert path.read_text() == "x = 2\n"


@pytest.mark.parametrize(
    ("content", "old", "cause"),
    [
        ("def f():\n    return totl\nf()\n", "def f():\n  return total", "is:\ndef f():\n    return totl"),
        ("x\nx\n", "x", "more than once"),
        ("aaa", "aa", "more than once"),
        ("x", "", "exists already"),
        ("new", "new", "are the same"),
        ('password = "correct-horse"', 'password = "[redacted]"', "stands for a secret"),
        ("x = 'é'".encode("cp1252"), "x", "not UTF-8"),
    ],
)
def test_an_edit_that_cannot_be_made_says_why_and_asks_nobody(bench, put, content, old, cause):
    path = put("a.py", content)
    before = path.read_bytes()
    assert cause in bench.edit("a.py", old, "new").text
    assert path.read_bytes() == before and not bench.asked


def test_a_read_only_file_is_left_alone(bench, put):
    put("a.py", "x").chmod(0o444)
    assert "read-only" in bench.edit("a.py", "x", "y").text


def test_a_link_stays_a_link_and_the_question_names_its_target(bench, home, folder, put):
    target = put(home / "shared.py", "x")
    (folder / "a.py").symlink_to(target)
    bench.edit("a.py", "x", "y")
    assert f"+++ {target}\n" in bench.asked[-1].preview.text
    assert (folder / "a.py").is_symlink() and target.read_text() == "y"


@pytest.mark.parametrize("path", ["log.jsonl", "alias", "log.d/new.txt", "other.agent.jsonl"])
def test_a_session_log_is_never_edited(make_bench, folder, path):
    (folder / "alias").symlink_to("log.jsonl")
    bench = make_bench(session=folder / "log.jsonl", approval="allow")
    assert "part of a session log" in bench.run(edit("", "x", path))[0].text


def test_a_failed_write_leaves_the_file_whole(bench, folder, put, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    path = put("a.py", "x")
    bench.answer = lambda approval: monkeypatch.setattr(os, "fsync", disk_full) or True
    assert "No space left" in bench.edit("a.py", "x", "y").text
    assert path.read_text() == "x" and list(folder.iterdir()) == [path]


def test_a_notebooks_cell_is_edited_as_it_was_shown(bench, put):
    cell = v4.new_code_cell('a = "é"\nprint(a)', outputs=[v4.new_output("stream", text='a = "é"')])
    notebook = v4.new_notebook(cells=[cell])
    path = put("a.ipynb", v4.writes(notebook) + "\n")
    bench.edit("a.ipynb", 'a = "é"', 'a = "b"\na *= 2')
    cell.source = 'a = "b"\na *= 2\nprint(a)'
    assert path.read_text() == nbformat.writes(notebook) + "\n"


def test_undo_restores_an_edit_and_removes_what_was_created(bench, folder, put):
    path = put("a.py", "x = 1\r\n")
    bench.run(READ, edit("1", "2"), [edit("", "y = 1", "new/b.py"), edit("1", "2", "new/b.py")])
    label = bench.turn.label
    assert not bench.agent.undo().skipped
    assert path.read_bytes() == b"x = 1\r\n" and list(folder.iterdir()) == [path]
    bench.agent.branch(label, restore=True)
    assert (path.read_bytes(), (folder / "new/b.py").read_text()) == (b"x = 2\r\n", "y = 2")


def test_undo_leaves_a_later_change_of_the_persons(bench, put):
    path = put("a.py", "x = 1\n")
    bench.edit("a.py", "1", "2")
    path.write_text("mine")
    assert "changed since" in str(bench.agent.undo()) and path.read_text() == "mine"


@pytest.mark.parametrize(
    ("old", "found", "status", "after"),
    [
        ("x", "x\n", "ok", "x + 1\n"),
        ("x", "x + 1\n", "ok", "x + 1\n"),
        ("x", "x + 1\nmine\n", "unknown", "x + 1\nmine\n"),
        ("", None, "ok", "x + 1"),
        ("", "x + 1", "ok", "x + 1"),
        ("", "mine", "unknown", "mine"),
    ],
)
def test_after_a_crash_an_edit_is_made_exactly_once(make_bench, folder, put, old, found, status, after):
    log, path = folder / "log.jsonl", put("a.py", "x\n") if old else folder / "a.py"
    first = make_bench(session=log)
    first.run(READ, edit(old, "x + 1"))
    first.agent.close()
    data = log.read_bytes()
    log.write_bytes(data[: data.index(b"\n", data.rindex(b'"intent"')) + 1])
    path.unlink()
    if found:
        path.write_text(found)
    turn = make_bench(session=log).agent.resume()
    assert (turn.steps[1].calls[0].result.status, path.read_text()) == (status, after)
