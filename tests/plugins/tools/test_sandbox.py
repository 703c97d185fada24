"""The system's real sandbox, against files and servers that each test makes."""

import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import pytest

import notebook_agent
from notebook_agent.plugins.sandbox import seatbelt_options

pytestmark = pytest.mark.usefixtures("real_sandbox")


def python(code):
    return f"python -c {shlex.quote(code)}"


def test_it_writes_in_the_folder_and_nowhere_near_it(bench, home, folder, put):
    outside = put(home / "outside.txt", "mine")
    (folder / "link").symlink_to(outside)
    assert bench.shell("mkdir out && echo made >out/a && mv out done").status == "ok"
    assert (folder / "done/a").read_text() == "made\n"
    for target in ("../outside.txt", "link", "~/new.txt"):
        result = bench.shell(f"echo theirs >{target}")
        assert result.status == "error" and "The sandbox" in result.text
    assert outside.read_text() == "mine" and not (home / "new.txt").exists()


def test_the_rest_of_the_system_is_read_only(bench):
    check = "import os, sys; print([os.access(path, os.W_OK) for path in ('/usr', sys.prefix, '.')])"
    assert bench.shell(python(check)).text == "[False, False, True]"


def test_temporary_files_are_private_and_last_until_the_plugin_goes(bench, tmp_path, put, monkeypatch):
    theirs = put(tmp_path / "temp/theirs.txt", "private")
    monkeypatch.setattr(tempfile, "tempdir", str(theirs.parent))
    bench.shell("echo kept >$TMPDIR/note")
    assert bench.shell("cat $TMPDIR/note").text == "kept"
    assert bench.shell(f"cat {theirs}").status == "error"
    assert len(list(theirs.parent.iterdir())) == 2
    bench.agent.unload("shell")
    assert list(theirs.parent.iterdir()) == [theirs]


@pytest.mark.parametrize("place", ["loopback", "folder", "home"])
def test_a_server_outside_cannot_be_reached(make_bench, home, place):
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as short, pytest.MonkeyPatch.context() as patch:
        folder = Path(short, "folder")
        folder.mkdir()
        patch.setenv("HOME", short)
        addresses = {"loopback": ("127.0.0.1", 0), "folder": f"{folder}/s", "home": f"{short}/s"}
        with socket.socket(socket.AF_INET if place == "loopback" else socket.AF_UNIX) as server:
            server.bind(addresses[place])
            server.listen()
            connect = f"socket.socket({int(server.family)}).connect({server.getsockname()!r})"
            command = python(f"import socket; print('trying'); {connect}")
            assert make_bench(folder, sandbox="off").shell(command).status == "ok"
            confined = make_bench(folder).shell(command)
            assert confined.status == "error" and confined.text.startswith("trying")


def test_a_socket_that_was_bound_by_a_relative_name_cannot_be_reached(bench, folder, monkeypatch):
    monkeypatch.chdir(folder)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("s")
        server.listen()
        assert "Error" in bench.shell(python("import socket as s; s.socket(s.AF_UNIX).connect('s')")).text


def test_no_credential_can_be_read(make_bench, home, folder, put, monkeypatch):
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(folder / "runtime"))
    monkeypatch.setenv("WAREHOUSE", "hunter")
    names = [home / ".ssh/id_rsa", home / "notes.txt", ".env", "a/b/server.key", "runtime/kernel-1.json"]
    paths = [put(name, "hunter\n") for name in (*names, "settings/dev")]
    (folder / "dev.env").symlink_to("settings/dev")
    command = f"cat {shlex.join(map(str, paths))}; echo $WAREHOUSE"
    assert make_bench(sandbox="off").shell(command).text.count("hunter") == 7
    assert "hunter" not in make_bench().shell(command).text


def test_settings_stay_hidden_when_the_folder_is_the_home_folder(make_bench, home, put):
    profile, _ = put(home / ".bashrc", "hunter"), put(home / ".config/gh/hosts.yml", "hunter")
    result = make_bench(home).shell("cat .bashrc .config/gh/*; echo more >>.bashrc; echo made >new.txt")
    assert "hunter" not in result.text and profile.read_text() == "hunter"
    assert (home / "new.txt").exists()


@pytest.mark.parametrize(
    "command",
    [
        "echo x >>logs/log.jsonl",
        "rm logs/log.jsonl",
        "mv logs old",
        "echo x >logs/log.d/a",
        "rm b.agent.jsonl",
    ],
)
def test_session_logs_cannot_be_changed(make_bench, folder, put, command):
    put("logs/other.txt"), put("b.agent.jsonl")
    bench = make_bench(session=folder / "logs/log.jsonl")
    assert bench.shell(command).status == "error"
    assert bench.shell("echo x >logs/other.txt").status == "ok"


def test_git_can_be_looked_at_and_not_changed(bench, folder, put):
    subprocess.run(["git", "init", "-q", folder], check=True)
    put("a.py")
    assert bench.shell("git status --short").text == "?? a.py"
    for command in ("echo x >.git/hooks/pre-commit", "git config core.pager x", "mv .git old"):
        assert bench.shell(command).status == "error"


def test_a_folder_on_the_path_that_becomes_a_link_opens_nothing(bench, home, folder, put, monkeypatch):
    put(home / "private/notes.txt", "hunter")
    (folder / "bin").symlink_to(home / "private")
    monkeypatch.setenv("PATH", f"{folder}/bin{os.pathsep}{os.environ['PATH']}")
    assert "hunter" not in bench.shell("cat bin/notes.txt").text


def test_matplotlib_finds_a_place_for_its_settings(bench):
    assert bench.shell(python("import matplotlib; print('no warning')")).text == "no warning"


def test_multiprocessing_works(bench):
    code = "import multiprocessing as m; print(m.Pool(1).map(abs, [-1]), m.Manager().list([2])[0])"
    assert bench.shell(python(code)).text == "[1] 2"


@pytest.mark.parametrize("layout", ["in home", "in the folder", "home is the folder"])
def test_a_python_environment_under_the_home_folder_works(home, folder, put, layout):
    folder = home if layout == "home is the folder" else folder
    prefix = folder / ".venv" if layout == "in the folder" else home / ".virtualenvs/work"
    venv.create(prefix, symlinks=True)
    [packages] = prefix.glob("lib/*/site-packages")
    put(packages / "installed.py", "print('installed')")
    project = put(home / "code/editable/own.py", "print('editable')").parent
    put(project / ".env", "hunter")
    put(packages / "own.pth", f"import sys; sys.path.append('{project}')")
    put(home / ".pyenv/libexec/run", "echo shimmed")
    shim = put(home / ".pyenv/shims/tool", f"#!/bin/sh\n. {home}/.pyenv/libexec/run")
    shim.chmod(0o755)
    command = f"python -c 'import installed, own'; tool; cat {project}/.env; echo >>'{packages}/installed.py'"
    program = f"""
import sys
sys.path += {json.dumps([str(Path(notebook_agent.__file__).parents[1]), *sys.path])}
from notebook_agent import Agent, ScriptedModel, call, shell_tool
with Agent(ScriptedModel([call("shell", command={command!r}), "Done."]), approval="allow") as agent:
    agent.use(shell_tool({str(folder)!r}))
    print(agent.run("Go.").steps[0].calls[0].result.text)
"""
    env = {**os.environ, "PATH": f"{shim.parent}{os.pathsep}{os.environ['PATH']}"}
    text = subprocess.check_output([prefix / "bin/python", "-c", program], env=env, text=True)
    assert text.startswith("installed\neditable\nshimmed\n") and "hunter" not in text
    assert (packages / "installed.py").read_text() == "print('installed')"


def test_the_macos_profile_takes_paths_as_parameters_in_order():
    *parameters, _, profile = seatbelt_options({Path("/h"): "none", Path('/h/a"b'): "write"})
    assert parameters == ["-D", "P0=/h", "-D", 'P2=/h/a"b']
    assert profile.split("\n")[-2:] == [
        '(deny file-read-data file-write* (subpath (param "P0")))',
        '(allow file-read-data file-write* (subpath (param "P2")))',
    ]
