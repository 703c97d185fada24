import pytest

from notebook_agent import SettingError, call, rules, tool
from notebook_agent.session.entries import Notice


@pytest.fixture
def verdict(make_bench, folder):
    """What becomes of a call under some rules. Questions are declined, and commands are not run."""
    bench = make_bench(sandbox="off")
    bench.answer = False

    @tool(code=("command", "bash"))
    def shell(command: str) -> None: ...

    @tool
    def send_mail() -> None: ...

    bench.agent.use(lambda scope: [scope.tool(shell), scope.tool(send_mail)], "harmless")

    def verdict(proposed, **given):
        bench.agent.use(rules(**given, folder=folder))
        bench.asked.clear()
        [result] = bench.run(call("shell", command=proposed) if isinstance(proposed, str) else proposed)
        return "ask" if bench.asked else {"denied": "deny", "ok": "allow"}[result.status]

    return verdict


@pytest.mark.parametrize(
    "command", ["git diff", " git  diff --stat *.py\n", "git diff 'a;b' \"c d\"", "git diff HEAD~1 数据.csv"]
)
def test_an_allowed_command_runs_unasked(verdict, command):
    assert verdict(command, allow="shell(git diff *)") == "allow"


@pytest.mark.parametrize(
    "rest",
    [
        *("; x", " && x", " || x", " | x", " & x", "\nx", "\rx", " $(x)", ' "$(x)"', " `x`", " >x", " <(x)"),
        *(" $X", " {a,b}", " \\'; x \\'", " #'\nx\n'", " 'open", "tool"),
    ],
)
def test_an_allow_rule_cannot_be_passed(verdict, rest):
    assert verdict(f"git diff{rest}", allow="shell(git diff *)") == "ask"


@pytest.mark.parametrize("command", ["make test install", "make", "X=1 make test", "./make test"])
def test_an_allow_rule_without_a_star_is_exact(verdict, command):
    assert verdict("make test", allow="shell(make test)") == "allow"
    assert verdict(command, allow="shell(make test)") == "ask"


@pytest.mark.parametrize(
    "command",
    [
        *("git push", "ls && git push origin", "ls\ngit push", "echo $(git push)", "/usr/bin/git -C . push"),
        *("X=1 sudo git 'push'", "bash -c 'ls; git push'", "git \\\npush", "git -c 'a;b' push>log"),
    ],
)
def test_a_deny_rule_applies_to_each_part(verdict, command):
    assert verdict(command, allow="shell", deny="shell(git push *)") == "deny"


def test_a_deny_rule_does_not_join_parts(verdict):
    assert verdict("git status; echo push", allow="shell", deny="shell(git push)") == "allow"


def test_deny_beats_ask_beats_allow(verdict):
    mail = call("send_mail")
    assert verdict(mail, allow="send_*") == "allow"
    assert verdict(mail, allow="send_mail", ask="*") == "ask"
    assert verdict(mail, allow="send_mail", ask="send_mail", deny=["read", "*mail"]) == "deny"


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("src/**", "src/a/b.py", "allow"),
        ("src/", "src/b.py", "allow"),
        ("src/*.py", "src/a/b.py", "ask"),
        ("*.md", "docs/a.md", "allow"),
        ("*.md", "../a.md", "ask"),
        ("src", "src2/a.py", "ask"),
        ("src/**", "src/../a.py", "ask"),
        ("src/**", "src/out/a.py", "ask"),
        ("~/notes/**", "../notes/a.md", "allow"),
    ],
)
def test_paths_are_matched_after_resolving_links(verdict, home, folder, put, pattern, path, expected):
    put("src/other.py")
    (folder / "src/out").symlink_to(home)
    assert verdict(call("edit", path=path, old="", new="x"), allow=f"edit({pattern})") == expected


def test_a_denied_path_cannot_be_read_by_link_or_search(verdict, folder, put):
    put("data/patients.csv", "name"), put("src/a.py", "name")
    (folder / "alias").symlink_to("data/patients.csv")
    for arguments in ({"path": "data/patients.csv"}, {"path": "alias"}, {"path": ".", "search": "name"}):
        assert verdict(call("read", **arguments), deny="*(*.CSV)") == "deny"
    assert verdict(call("read", path="src", search="name"), deny="*(*.CSV)") == "allow"


@pytest.mark.parametrize(
    "rule", ["", "shell rm", "shell(rm", "shell()", "shell(a; b)", "shell(a 'b)", "python(import os)", None]
)
def test_a_bad_rule_fails_at_once(rule):
    with pytest.raises(SettingError, match=r"Write|Give"):
        rules(deny=rule)


def test_a_pattern_for_a_tool_without_paths_denies(verdict):
    assert verdict(call("send_mail"), allow="send_mail", deny="send_mail(boss)") == "deny"


def test_a_rule_for_no_tool_is_pointed_out_once(bench):
    bench.agent.use(rules(deny=["shel(rm *)", "edit"]))
    bench.run(call("read", path="."))
    [notice] = [item for item in bench.turn.log.story.items if isinstance(item, Notice)]
    assert "'shel(rm *)' names none of the tools" in notice.text
