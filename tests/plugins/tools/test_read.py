import json
import os

import pytest
from nbformat import v4

from notebook_agent import SettingError, file_tools
from notebook_agent.plugins.documents import MAX_BYTES
from notebook_agent.session.context import estimate


def body(result):
    return result.text.partition("\n")[2]


def test_the_three_tools_fit_a_small_models_prompt(bench):
    bench.run()
    specs = [(tool.name, tool.description, tool.parameters) for tool in bench.model.requests[0].tools]
    assert [spec[0] for spec in specs] == ["read", "edit", "shell"]
    assert estimate(json.dumps(specs)) < 380


def test_a_range_is_read_unasked_from_the_folder(bench, put):
    put("Übung 数据.txt", "\ufeffone\r\nŚrednia 🙂\r\nthree\r\nfour")
    result = bench.read("Übung 数据.txt", start=1, end=2)
    assert result.text.startswith("[Übung 数据.txt, 4 lines")
    assert body(result) == "one\nŚrednia 🙂"
    assert not bench.asked


def test_following_the_pages_gives_every_line_once(bench, put):
    lines = [f"line {number}" for number in range(6000)]
    put("long.txt", "\n".join(lines))
    seen, start = [], 1
    while (page := body(bench.read("long.txt", start=start)).split("\n"))[-1].startswith("[More"):
        seen += page[:-1]
        start = int(page[-1].split("=")[1].rstrip(".]"))
    assert start > 1 and seen + page == lines


def test_the_same_content_reads_the_same(bench, put):
    path = put("a.txt", "text\n")
    before = bench.read("a.txt").text, bench.read(".").text
    os.utime(path, (0, 0))
    for name in ("x.agent.jsonl", ".ipynb_checkpoints/x.ipynb", "__pycache__/a.pyc"):
        put(name)
    assert (bench.read("a.txt").text, bench.read(".").text) == before


def test_a_huge_file_is_read_and_searched_in_part(bench, put):
    path = put("huge.csv", "id,x\n1,2\n" + "y" * MAX_BYTES + "\nlast,needle\n")
    assert body(bench.read(path, end=2)) == "id,x\n1,2"
    assert body(bench.read(path, start=3)).endswith("y\n[Line 3 is cut. Any next one is start=4.]")
    assert bench.read(path, search="needle").text == "huge.csv:4: last,needle"
    assert "huge.csv is large and was left out" in bench.read(".", search="needle").text


@pytest.mark.parametrize(
    ("path", "options", "cause"),
    [
        ("pipe", {}, "pipe, socket or device"),
        ("pipe", {"search": "x"}, "pipe, socket or device"),
        ("wide.txt", {}, "not UTF-8"),
        ("note.txt", {}, "Did you mean notes.txt?"),
        ("loop", {}, "does not exist"),
        ("notes.txt", {"start": 5, "end": 2}, "end=2 is before start=5"),
    ],
)
def test_what_cannot_be_read_says_why(bench, folder, put, path, options, cause):
    os.mkfifo(folder / "pipe")
    (folder / "loop").symlink_to("loop")
    put("wide.txt", "text".encode("utf-16"))
    put("notes.txt", "text")
    result = bench.read(path, **options)
    assert result.status == "error" and cause in result.text


def test_bytes_of_another_encoding_are_pointed_out(bench, put):
    assert "not UTF-8" in bench.read(put("old.txt", "café".encode("cp1252"))).text


def test_a_picture_reaches_the_model_as_one(bench, put):
    data = b"\x89PNG\r\n\x1a\n\0\0pixels"
    [blob] = bench.read(put("plot.png", data)).blobs
    assert (blob.mime, bench.agent.session.store.get(blob.name)) == ("image/png", data)


def test_a_notebook_is_read_and_searched_as_cells(bench, put):
    outputs = [v4.new_output("stream", text="3\n"), v4.new_output("display_data", {"image/png": "QUJD"})]
    cells = [v4.new_markdown_cell("# Title"), v4.new_code_cell("x = 3\nprint(x)", outputs=outputs)]
    put("a.ipynb", v4.writes(v4.new_notebook(cells=cells)))
    assert body(bench.read("a.ipynb")) == (
        "--- cell 1, markdown\n# Title\n--- cell 2, code\nx = 3\nprint(x)\n"
        "--- output\n3\n--- output\nimage/png"
    )
    assert bench.read(".", search="print").text == "a.ipynb:cell 2:2: print(x)"


@pytest.mark.parametrize("text", ["<<<<<<< HEAD", "[]", "{}", '{"cells": [{"source": 1}], "metadata": {}}'])
def test_a_broken_notebook_is_read_as_text(bench, put, text):
    assert body(bench.read(put("a.ipynb", text))) == text


def test_a_search_is_for_plain_text_in_any_case_and_is_bounded(bench, put):
    put("src/a.py", "pass\nTotal(x)\n")
    put("data.bin", b"\0total(")
    put("env/pyvenv.cfg", "total(")
    put("many.txt", "row\n" * 500)
    assert bench.read(".", search="total(").text == "src/a.py:2: Total(x)"
    lines = bench.read(".", search="row").text.split("\n")
    assert len(lines) == 101 and lines[-1].startswith("[More lines match")


@pytest.mark.parametrize(
    "path", ["../outside.txt", "~/outside.txt", "link.txt", "up/outside.txt", ".env", "alias", ".aws/config"]
)
def test_reading_outside_the_folder_or_credentials_asks(bench, home, folder, put, path):
    for name in (home / "outside.txt", ".env", ".aws/config"):
        put(name, "private")
    (folder / "link.txt").symlink_to(home / "outside.txt")
    (folder / "up").symlink_to(home)
    (folder / "alias").symlink_to(".env")
    bench.answer = False
    assert bench.read(path).status == "denied"
    bench.answer = True
    assert body(bench.read(path)) == "private"


def test_a_template_and_an_environment_called_env_do_not_ask(bench, put):
    for name in (".env.example", ".env/pyvenv.cfg"):
        assert body(bench.read(put(name, "text"))) == "text"
    assert not bench.asked


def test_a_search_or_listing_leaks_no_credentials(make_bench, home, folder, put):
    for name in (".env", "deploy/server.pem", ".ssh/known", home / "outside.txt", "open.txt"):
        put(name, "hunter")
    (folder / "link.txt").symlink_to(home / "outside.txt")
    (folder / "up").symlink_to(home)
    bench = make_bench(session=folder / "log.jsonl")
    assert bench.read(".", search="hunter").text == "open.txt:1: hunter"
    assert body(bench.read(".")).split() == ["deploy/", "link.txt", "open.txt", "up/"]


def test_the_settings_in_a_home_folder_ask_even_when_it_is_the_folder(make_bench, home, put):
    put(home / ".config/gh/hosts.yml", "hunter")
    bench = make_bench(home)
    bench.answer = False
    assert bench.read(".config/gh/hosts.yml").status == "denied"
    assert bench.read(".", search="hunter").text.startswith("No line")


def test_a_missing_folder_fails_at_once(folder):
    with pytest.raises(SettingError, match="is not a folder"):
        file_tools(folder / "missing")
