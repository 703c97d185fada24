import codecs
import json
import shutil
from pathlib import Path
from typing import get_args

import pytest

from notebook_agent import Session, SessionError, Usage
from notebook_agent.session.entries import AnyEntry
from tests.support import oracle
from tests.support.agents import Scripted, lines, rewrite

FIXTURE = Path(__file__).with_name("version1.jsonl")
SPECIFICATION = Path(__file__).parents[2] / "docs" / "log-format.md"


@pytest.fixture
def log(tmp_path):
    shutil.copytree(FIXTURE.with_suffix(".d"), tmp_path / "version1.d")
    return Path(shutil.copy(FIXTURE, tmp_path))


def test_the_version_1_log_always_opens_and_goes_on(log):
    """The fixture is never written again: it stands for the logs that users have."""
    with Scripted(["done"], session=log) as agent:
        session = agent.session
        assert {type(entry) for entry in session.entries.values()} == set(get_args(AnyEntry))
        assert [turn.stop_reason for turn in session.turns.values()] == ["completed", "budget", None]
        assert session.names["mean"].answer == "Średnia: 4.2 🙂"
        assert session.names["mean"].story.usage == Usage(250, 30, 100, 0.75)
        assert (session.warnings, [m.text for m in session.pending.values()]) == ([], ["Keep the ids."])
        assert agent.resume().answer == "done"
    summary = "It is 4.2.\nMy note 2, observation: The mean is 4.2. (evidence: 4.2)"
    assert agent.sent()[:5] == ["Use grams.", "Recall the work so far.", summary, "Go on.", "Save it."]
    assert oracle.as_sent(agent.requests[0].messages) == oracle.conversation(lines(log))[:-1]
    assert log.read_bytes().startswith(FIXTURE.read_bytes())


def test_the_specification_names_every_type_and_field():
    text = SPECIFICATION.read_text("utf-8")
    for kind in get_args(AnyEntry):
        section = text.partition(f"### `{kind.__dataclass_fields__['type'].default}`")[2].partition("\n#")[0]
        assert section, kind
        for name in kind.__dataclass_fields__.keys() - {"id", "parent", "time", "type"}:
            assert f"`{name}`" in section, (kind, name)


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: b"\n" + data.replace(b"\n", b"\n \n\n"),
        lambda data: data.rstrip(),
    ],
    ids=["crlf", "bom", "blank lines", "no final newline"],
)
def test_a_log_saved_another_way_reads_the_same_and_takes_more(log, saved):
    log.write_bytes(saved(log.read_bytes()))
    with Scripted(session=log) as agent:
        assert (agent.session.entries, agent.session.warnings) == (Session.read(FIXTURE).entries, [])
        agent.inject("more")
    assert Session.read(log).entries == agent.session.entries


def test_a_log_cut_at_any_byte_of_its_last_entry_keeps_every_whole_one(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    log = tmp_path / "a.jsonl"
    with Scripted(session=log) as agent:
        agent.inject('東京 🙂 "\x01\\', pinned=True)
    data, ids = log.read_bytes(), list(agent.session.entries)
    for cut in range(len(data)):
        log.write_bytes(data[:cut])
        whole = ids[: data[: cut + 1].count(b"\n")]
        with Scripted(session=log) as agent:
            assert list(agent.session.entries) == whole
            torn = bool(agent.session.warnings)
            agent.inject("more")
        assert Session.read(log).entries == agent.session.entries
        if torn:
            newest = max((tmp_path / "a.d").iterdir())
            assert newest.read_bytes() == data[:cut].rpartition(b"\n")[2]


def test_zeros_left_by_a_power_cut_are_a_torn_line(log):
    log.write_bytes(log.read_bytes() + b'{"type":"re\0\0\0')
    assert "never finished" in Session.read(log).warnings[0]


def changed(line, **fields):
    return lambda rows: [
        json.dumps(json.loads(row) | fields) if n == line else row for n, row in enumerate(rows, 1)
    ]


@pytest.mark.parametrize(
    ("damage", "why"),
    [
        (changed(1, version=2), "line 1: .*version 2, which needs a newer"),
        (changed(3, type="hologram"), "line 3: the entry type 'hologram' is unknown"),
        (changed(2, text=5), r"line 2: this is not a session entry \(queued.text"),
        (changed(5, parent="nowhere"), "line 5: its parent 'nowhere' is on no earlier line"),
        (changed(6, parent="e07"), "line 6: .* in a cycle"),
        (changed(4, message="nothing"), "line 4: .*'nothing'"),
        (changed(8, parent="e04"), "line 8: the entry cannot follow"),
        (changed(6, time=float("inf")), "line 6: .*time"),
        (lambda rows: [*rows[:3], "<<<<<<< HEAD", *rows[3:]], "line 4: this is a git conflict"),
        (lambda rows: [*rows[:3], rows[3][:20], *rows[4:]], "line 4: this is not one line of JSON"),
        (lambda rows: [*rows[:3], rows[2]], "line 4: .*an id of its own"),
        (lambda rows: rows[1:], "line 1: the session header is missing"),
        (lambda rows: ["\r".join(rows)], "line 1: this is not one line of JSON"),
        (lambda rows: [*rows[:2], rows[2] + rows[3]], "line 3: this is not one line of JSON"),
        (lambda rows: ["a,b"], "line 1: this is not one line of JSON"),
    ],
)
def test_damage_is_reported_by_line_and_the_file_is_left_as_it_is(log, damage, why):
    log.write_bytes(data := "\n".join(damage(log.read_text("utf-8").splitlines())).encode())
    for _ in range(2):
        with pytest.raises(SessionError, match=why):
            Scripted(session=log)
    assert log.read_bytes() == data


@pytest.mark.parametrize(
    "name", ["gone.png", "../private.png", "{folder}/private.png", "link.png", "x" * 300]
)
def test_a_blob_that_is_missing_or_outside_is_reported_and_never_read(log, name):
    (log.parent / "private.png").write_bytes(b"private")
    (log.parent / "version1.d" / "link.png").symlink_to(log.parent / "private.png")
    blobs = {"blobs": [{"mime": "image/png", "name": name.format(folder=log.parent)}]}
    rewrite(log, [entry | blobs if "blobs" in entry else entry for entry in lines(log)])
    session = Session.read(log)
    assert "line 14: the output" in session.warnings[0]
    assert session.entries["e14"].blobs == ()


def test_a_value_that_could_not_be_read_back_is_never_written(tmp_path):
    with Scripted(["done"], session=tmp_path / "log") as agent:
        agent.hook("before_step", lambda turn: turn.tell("plugin", "text", data=["not a dict"]))
        assert "The log cannot hold this entry (told.data" in agent.run("go").status.why
    assert Session.read(tmp_path / "log").last_turn.stop_reason == "error"
